"""Alignment files and stores as SQL tables, for two engines.

- Shared by both: reads_table.py, store_tables.py and coverage_table.py give the rows. scan.py says what such a table
  is, and works out from a WHERE clause which samples and regions are worth reading. Start there.
- DuckDB, behind `mutstore sql` and `mutstore.sql`: duckdb_session.py runs statements, duckdb_statements.py adjusts
  their text, and duckdb_tables.py hands it the tables.
- Spark, behind `mutstore.spark.register`: spark_tables.py and spark_coverage.py cut the tables into tasks.
"""
