"""The SQL tables as Spark data sources."""
