"""Opens the engine that the user asked for."""

from importlib.util import find_spec

from mutstore.engine.pool import Engine
from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import UsageError


def open_engine(workers: int | None, engine: str | None, progress: Progress = SILENT) -> Engine:
    """Use it in a `with` block. "spark" means the active session, or the master that spark-submit was given."""
    if engine is None or engine == "local":
        return Engine(workers)
    return open_spark(workers, engine, progress)


def open_spark(workers: int | None, master: str, progress: Progress) -> Engine:
    if not master.startswith(("spark://", "local[", "local-cluster[", "k8s://")) and master not in ("spark", "yarn"):
        raise UsageError(f"`engine=` must be local, spark or a Spark master such as spark://host:7077, not {master!r}")
    if not find_spec("pyspark"):
        raise UsageError("`engine=` needs Spark. In mutstore's clone, run: pip install '.[spark]'")
    from mutstore.engine.spark import SparkEngine

    return SparkEngine(workers, master, progress)
