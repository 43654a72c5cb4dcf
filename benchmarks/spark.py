"""What Spark costs beside the local pool: a standalone master with two workers of one core."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

from benchmarks.measure import MUTSTORE, Cost, compare, genome, run, simulated
from mutstore.admin.node.local import PERIODIC_SYNC, LocalNode, free_port
from mutstore.reads.tools.convert import write_reads
from mutstore.reads.tools.inputs import open_stage
from mutstore.reads.tools.stage import new_run
from tests.spark_cluster import settings_in, standalone

_SETTINGS = """
spark.driver.extraJavaOptions
spark.executor.extraJavaOptions
spark.eventLog.enabled true
spark.eventLog.compress false
spark.eventLog.rolling.enabled false
spark.eventLog.dir {}
"""
_Job = Callable[..., Cost]  # takes the options that choose the engine


@contextmanager
def _master(scratch: Path) -> Iterator[str]:
    (events := scratch / "events").mkdir()
    with (
        standalone(scratch / "spark") as cluster,
        patch.dict(os.environ, settings_in(scratch / "settings", _SETTINGS.format(events))),
    ):
        yield cluster.url


def _race(rounds: int, master: str, job: _Job, start_up: _Job) -> None:
    """Start-up is the same command on a tiny input. Memory is that of the command's own process."""
    contenders = {
        f"{name}{what}": partial(own, *engine)
        for name, engine in {"local": ["--workers", 2], "Spark": ["--engine", master]}.items()
        for what, own in {", start-up": start_up, "": job}.items()
    }
    local_start, local, spark_start, spark = (cost.seconds for cost in compare(rounds, contenders).values())
    net = (spark - spark_start) / (local - local_start)
    print(f"  {net:.2f} times as long without start-up, and {spark / local:.2f} with it", flush=True)


def _bytes_moved(scratch: Path) -> tuple[int, int]:
    """By the latest application's own log: through the shuffle, and to the driver as results."""
    log = max((scratch / "events").glob("app-*"))
    tasks = [
        event["Task Metrics"] for event in map(json.loads, log.read_text().splitlines()) if "Task Metrics" in event
    ]
    shuffled = sum(task["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks)
    return shuffled, sum(task["Result Size"] for task in tasks)


def _renamed(bam: Path, old: str, new: str, copy: Path) -> Path:
    run(f"samtools reheader -P -c 'sed s/{old}/{new}/' '{bam}' > '{copy}'")
    return copy


def _long_genome(data: Path, scratch: Path, copies: int = 18) -> Path:
    """The simulated 60 Mb over and over, as further contigs."""
    if not (bam := data / f"g60x{copies}.bam").exists():
        parts = [_renamed(genome(data), "SN:chr", f"SN:copy{n}.", scratch / f"{n}.bam") for n in range(copies)]
        with new_run() as own:
            write_reads(open_stage(own, parts, in_any_order=True), bam)
        for part in parts:
            part.unlink()
    return bam


def coverage(data: Path, scratch: Path, rounds: int) -> None:
    """Blocks to .bed.gz for 1,080 Mb at depth 30, with no index."""
    bam = _long_genome(data, scratch)
    tiny = simulated(data, "tiny", "make_reads.py", "--length", 10_000).with_suffix(".bam")

    def blocks(path: Path, *engine: object) -> Cost:
        output = scratch / f"{path.stem}{engine[0]}.bed.gz"
        return run(MUTSTORE, "coverage", path, "--type", "blocks", "-o", output, *engine, alone=True)

    with _master(scratch) as master:
        _race(rounds, master, partial(blocks, bam), partial(blocks, tiny))
    shuffled, results = _bytes_moved(scratch)
    share = (shuffled + results) / bam.stat().st_size
    print(f"  {shuffled:,} bytes shuffled and {results:,} sent to the driver: {share:.3%} of {bam.stat().st_size:,}")
    run("cmp " + " ".join(f"<(bgzip -dc '{path}')" for path in scratch.glob(f"{bam.stem}--*.bed.gz")))


@contextmanager
def _loader(scratch: Path) -> Iterator[Callable[..., Cost]]:
    node, numbers = LocalNode(scratch / "node"), count()

    def load(init: list[object], inputs: list[object], *engine: object) -> Cost:
        store = f"cassandra://127.0.0.1:{port}/load{next(numbers)}"
        run(MUTSTORE, "--store", store, "init", *init)
        return run(MUTSTORE, "--store", store, "load", *inputs, *engine, alone=True)

    try:
        port = node.start(free_port(), settings=PERIODIC_SYNC).port
        yield load
    finally:
        node.stop()


def genomes(data: Path, scratch: Path, rounds: int) -> None:
    """50,000 consensus genomes with a sheet, into a local Cassandra node."""
    sizes = {"c50k": 50_000, "c20": 20, "c3k": 3000}
    cohorts = [simulated(data, name, "make_cohort.py", "--samples", size, "--fasta") for name, size in sizes.items()]
    with _loader(scratch) as load, _master(scratch) as master:
        large, tiny, warm_up = (
            partial(
                load, ["--reference", c / "reference.fasta"], [c / "sequences.fasta", "--metadata", c / "metadata.tsv"]
            )
            for c in cohorts
        )
        print(f"  3,000 on Spark, which also warms the node: {warm_up('--engine', master)}", flush=True)
        _race(rounds, master, large, tiny)


def bams(data: Path, scratch: Path, rounds: int, samples: int = 80) -> None:
    """80 BAMs of 30 kb at depth 5,000, into a local Cassandra node."""
    deep = simulated(data, "deep", "make_reads.py", "--length", 30_000, "--depth", 5000)
    files = [_renamed(deep.with_suffix(".bam"), "SM:sim", f"SM:s{n}", scratch / f"s{n}.bam") for n in range(samples)]
    run("samtools", "view", "-s", 0.001, "-o", scratch / "tiny.bam", files[0])
    with _loader(scratch) as load, _master(scratch) as master:
        load = partial(load, ["--reference", deep.with_suffix(".fa")])
        _race(rounds, master, partial(load, files), partial(load, [scratch / "tiny.bam"]))
