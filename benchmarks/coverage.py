"""How fast `mutstore coverage` is beside mosdepth and samtools, each as a whole process on two cores."""

import os
from functools import partial
from pathlib import Path

from benchmarks.measure import MUTSTORE, compare, genome, run

_POLARS_BIO = "import sys, polars_bio as pb; pb.set_option('datafusion.execution.target_partitions', '2'); "
_POLARS_BIO += "pb.depth(sys.argv[1]).collect()"


def _race(rounds: int, ours: list[object], **peers: list[object]) -> None:
    commands = {"mutstore": [MUTSTORE, "coverage", "--workers", 2, *ours], **peers}
    costs = compare(rounds, {name: partial(run, *words) for name, words in commands.items()})
    for name in peers:
        print(f"  {costs[name].seconds / costs['mutstore'].seconds:.2f} times as fast as {name}")


def blocks(data: Path, scratch: Path, rounds: int) -> None:
    """Blocks to .bed.gz for 60 Mb at depth 30, against mosdepth -x -t2, polars-bio, and one worker."""
    bam = genome(data)
    words = ["--type", "blocks", "-o", scratch / "a.bed.gz", bam]
    peers = {"mosdepth": ["mosdepth", "-x", "-t2", scratch / "m", bam]}
    peers["one worker"] = [MUTSTORE, "coverage", "--workers", 1, *words]
    if python := os.environ.get("POLARS_BIO_PYTHON"):
        peers["polars-bio"] = [python, "-c", _POLARS_BIO, bam]
    else:
        print("  polars-bio is left out: set POLARS_BIO_PYTHON to a Python that has it")
    _race(rounds, words, **peers)


def windows(data: Path, scratch: Path, rounds: int) -> None:
    """Windows of 500, against mosdepth -x -n -t2 --by 500, and samtools view -c -@2 as the floor."""
    bam = genome(data)
    mosdepth = ["mosdepth", "-x", "-n", "-t2", "--by", 500, scratch / "m", bam]
    ours = ["--type", "windows", "--window", 500, "-o", scratch / "a.bed.gz", bam]
    _race(rounds, ours, mosdepth=mosdepth, floor=["samtools", "view", "-c", "-@2", bam])


def bases(data: Path, scratch: Path, rounds: int) -> None:
    """Every base to a text file, against samtools depth -@2."""
    bam = genome(data)
    _race(rounds, ["-o", scratch / "a.tsv", bam], samtools=["samtools", "depth", "-@2", "-o", scratch / "b.tsv", bam])


def preset(data: Path, scratch: Path, rounds: int) -> None:
    """mosdepth's own files with overlapping mates counted once, against mosdepth -t2 --by 500."""
    bam = genome(data)
    ours = ["--preset", "mosdepth", "--by", 500, "-o", scratch / "a", bam]
    _race(rounds, ours, mosdepth=["mosdepth", "-t2", "--by", 500, scratch / "m", bam])


def cram(data: Path, scratch: Path, rounds: int) -> None:
    """Blocks to .bed.gz from a CRAM, against mosdepth -x -t2."""
    bam = genome(data)
    fasta, packed = bam.with_suffix(".fa"), bam.with_suffix(".cram")
    if not Path(f"{packed}.crai").exists():
        run("samtools", "view", "-@2", "-C", "-T", fasta, "--write-index", "-o", packed, bam)
    ours = ["--type", "blocks", "--reference", fasta, "-o", scratch / "a.bed.gz", packed]
    _race(rounds, ours, mosdepth=["mosdepth", "-x", "-t2", "-f", fasta, scratch / "m", packed])


def memory(data: Path, scratch: Path, rounds: int) -> None:
    """Peak memory on genomes of 6 and 60 Mb."""
    kinds = {
        "a.tsv": [],
        "a.bed.gz": ["--type", "blocks"],
        "a.parquet": ["--type", "blocks"],
        "a": ["--preset", "mosdepth"],
    }
    for output, words in kinds.items():
        command = [MUTSTORE, "coverage", "--workers", 2, *words, "-o", scratch / output]
        small, large = (run(*command, genome(data, megabases)).megabytes for megabases in (6, 60))
        print(f"  {' '.join(words) or 'bases'} to {output}: {small:.0f} MB, then {large:.0f} MB", flush=True)
