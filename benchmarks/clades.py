"""What clades and quality cost, on simulated genomes with a simulated tree."""

import os
import time
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import mutstore
from benchmarks.measure import MUTSTORE, Cost, compare, run, simulated
from mutstore.engine.pool import Engine
from mutstore.query.assessed import assessed_after_load


def clades(data: Path, scratch: Path, rounds: int) -> None:
    """Loading 100,000 genomes with a data set against loading without, and giving them a new tree."""
    _compare(data, scratch, rounds, 100_000)


def clades_of_fewer(data: Path, scratch: Path, rounds: int) -> None:
    """The same for 10,000 genomes."""
    _compare(data, scratch, rounds, 10_000)


def _compare(data: Path, scratch: Path, rounds: int, samples: int) -> None:
    cohort = simulated(data, f"clades{samples}", "make_cohort.py", "--samples", samples, "--fasta", "--datasets")
    genes = ["--reference", cohort / "reference.fasta", "--annotation", cohort / "annotation.gff3"]
    stores: list[Path] = []

    def load(*init: object) -> Cost:
        if stores:
            stores[-1].unlink()
        stores.append(Path(mkdtemp(dir=scratch), "store.db"))
        run(MUTSTORE, "--store", stores[-1], "init", *init)
        files = [cohort / "sequences.fasta", "--metadata", cohort / "metadata.tsv"]
        return run(MUTSTORE, "--store", stores[-1], "load", *files, "--workers", 2)

    def assess_again() -> Cost:
        """The part of the last load that went to assessing, by workers that have started, as a load's have."""
        with mutstore.open(stores[-1]) as store, Engine(2) as engine:
            snapshot = store._snapshot(None)
            list(engine.map(type, [snapshot] * 8))
            start = time.perf_counter()
            assessed_after_load(snapshot, snapshot.version, engine)
            return Cost(time.perf_counter() - start, 0)

    contenders = {
        "load with no data set": lambda: load(*genes),
        "of which quality": assess_again,
        "load with a data set": lambda: load("--dataset", cohort / "older-dataset"),
        "a new tree": lambda: run(MUTSTORE, "--store", stores[-1], "init", "--dataset", cohort / "dataset"),
    }
    with patch.dict(os.environ, MUTSTORE_CACHE=str(scratch / "cache")):
        plain, quality, labelled, new_tree = (cost.seconds for cost in compare(rounds, contenders).values())
    print(f"  with a data set, a load takes {labelled / plain:.2f} times as long as with none")
    print(f"  and {labelled / (plain - quality):.2f} times as long as that load less its quality")
    print(f"  a new tree takes {new_tree / plain:.2f} of the time of the load with none")
    with mutstore.open(stores[-1]) as store, patch.dict(os.environ, MUTSTORE_CACHE=str(scratch / "cache")):
        right = sum(row["pango"] == row["lineage"] for row in store.samples())
    print(f"  {right:,} of {samples:,} samples get the lineage that they were simulated from")
