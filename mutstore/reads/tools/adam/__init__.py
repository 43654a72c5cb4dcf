"""Reads and writes ADAM Parquet, the format of the ADAM genomics tools for Spark.

Start with dataset.py, which handles the folder. header.py converts the header, and rows.py the records.
"""
