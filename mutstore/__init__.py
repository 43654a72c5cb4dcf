"""A store of DNA mutations over time."""
