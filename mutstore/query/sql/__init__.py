"""The store as SQL tables."""
