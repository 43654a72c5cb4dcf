"""Reads and stores as SQL tables, for DuckDB and Spark."""
