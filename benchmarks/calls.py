"""How well calls from simulated reads match a planted truth, beside iVar and bcftools. Nothing here is timed."""

import csv
import random
import subprocess
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import mutstore
from benchmarks.sequencer import long_reads, paired_reads

_SHALLOWEST, _DEEPEST = 15, 5000
_MACHINES = {"Illumina-like": (paired_reads, "sr"), "Nanopore-like": (long_reads, "map-ont")}


class Trial(NamedTuple):
    """One sample: a genome of its own, and substitutions planted in a share of it."""

    machine: str
    depth: float
    seed: int
    planted: int = 0
    share: float = 0.0
    length: int = 3000


def pure_samples(machine: str, count: int, deepest: int = _DEEPEST) -> list[Trial]:
    """Depths are spread evenly on a log scale."""
    return [Trial(machine, _SHALLOWEST * (deepest / _SHALLOWEST) ** (n / (count - 1)), n) for n in range(count)]


def minorities(machine: str, count: int, share: float = 0.05, depth: int = 500) -> list[Trial]:
    return [Trial(machine, depth, 1000 + n, 20, share) for n in range(count)]


def scored(trial: Trial, with_peers: bool = False) -> dict[str, Counter[str]]:
    """Each caller's true, false and missed calls. No indel is planted, so each that is called is false."""
    chance = random.Random(trial.seed)
    genome = "".join(chance.choices("ACGT", (36, 18, 24, 22), k=trial.length))  # as rich in A as HIV
    # Each lies on molecules of its own kind, so that its sampling error is its own.
    positions = chance.sample(range(1, trial.length + 1), trial.planted)
    truth = {(position, chance.choice("ACGT".replace(genome[position - 1], ""))) for position in positions}
    strains = [sorted(truth)[first :: int(1 / trial.share)] for first in range(int(1 / trial.share))] if truth else []
    mixture = Counter({genome: 1 - trial.share * len(strains)})
    for changes in map(dict, strains):
        mixture["".join(changes.get(position, base) for position, base in enumerate(genome, 1))] += trial.share
    sequence, preset = _MACHINES[trial.machine]
    with TemporaryDirectory() as scratch:
        (reference := Path(scratch, "reference.fa")).write_text(f">simulated\n{genome}\n")
        files = sequence(Path(scratch, "sample"), +mixture, trial.depth, trial.seed)
        called = {"mutstore": _ours(reference, files)} | (_peers(reference, files, preset) if with_peers else {})
    return {
        caller: Counter(true=len(calls & truth), false=len(calls - truth), missed=len(truth - calls))
        for caller, calls in called.items()
    }


def _ours(reference: Path, files: list[Path]) -> set[tuple[int, str]]:
    with mutstore.init(reference.with_name("store.db"), reference=reference) as store:
        store.load(files, workers=1)
        keys = [call["key"].split("-") for call in store.show("sample")["mutations"]]
    return {(int(position), bases if kind == "MUT" else kind + bases) for position, kind, bases in keys}


def _peers(reference: Path, files: list[Path], preset: str) -> dict[str, set[tuple[int, str]]]:
    """As their manuals run them, with mutstore's least depth and no cap on depth."""
    script = f"""
        minimap2 -t1 -ax {preset} reference.fa {" ".join(file.name for file in files)} | samtools sort -u -o peer.bam
        samtools mpileup -aa -A -d 0 -B -Q 0 -f reference.fa peer.bam | ivar variants -p ivar -r reference.fa -m 10
        bcftools mpileup -Ou -d 100000 {"-X ont" if preset == "map-ont" else ""} -f reference.fa peer.bam |
            bcftools call -mv -Ou | bcftools query -f '%POS\\t%REF\\t%ALT\\n' > bcftools.tsv
    """
    subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=reference.parent, check=True, capture_output=True)
    with reference.with_name("ivar.tsv").open() as table:
        ivar = {(int(row["POS"]), row["ALT"]) for row in csv.DictReader(table, delimiter="\t") if row["PASS"] == "TRUE"}
    records = map(str.split, reference.with_name("bcftools.tsv").read_text().splitlines())
    bcftools = {
        (int(at), alt if len(ref) == len(alt) else f"{ref}>{alt}")
        for at, ref, alts in records
        for alt in alts.split(",")
    }
    return {"ivar variants": ivar, "bcftools call": bcftools}


def totals(scores: Iterable[dict[str, Counter[str]]]) -> dict[str, Counter[str]]:
    summed: dict[str, Counter[str]] = {}
    for score in scores:
        for caller, counts in score.items():
            summed.setdefault(caller, Counter()).update(counts)
    return summed


def calls(data: Path, scratch: Path, rounds: int) -> None:
    """False calls in pure samples, and planted minorities found, against ivar variants and bcftools call."""
    sets = {}
    for machine in _MACHINES:
        sets[f"200 pure samples at 15 to 5,000x, {machine}"] = pure_samples(machine, 200)
        for share, count in ((0.05, 50), (0.2, 20), (0.5, 20)):
            sets[f"{20 * count:,} variants of {share:.0%} at 500x, {machine}"] = minorities(machine, count, share)
    with ProcessPoolExecutor() as pool:
        for name, trials in sets.items():
            print(f"  {name}", flush=True)
            for caller, counts in totals(pool.map(partial(scored, with_peers=True), trials)).items():
                true, false, missed = counts["true"], counts["false"], counts["missed"]
                shares = (
                    f"; recall {true / (true + missed):.3f}, precision {true / max(true + false, 1):.3f}"
                    if true + missed
                    else ""
                )
                print(f"    {caller}: {false:,} false calls{shares}", flush=True)
