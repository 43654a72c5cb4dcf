"""ADAM Parquet datasets."""
