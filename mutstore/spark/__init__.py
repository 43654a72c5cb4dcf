"""mutstore's SQL tables in your own SparkSession. docs/spark-sql.md describes them."""

from importlib.util import find_spec

if not find_spec("pyspark"):
    raise ModuleNotFoundError("mutstore.spark needs Spark. In mutstore's clone, run: pip install '.[spark]'")

from mutstore.spark.registering import register

__all__ = ["register"]
