#!/usr/bin/env python3
"""Compare the substitutions that mutstore finds in real genomes with those in Nextclade's alignments.

    python -m benchmarks.accuracy DATA_FOLDER

The folder holds sars2-genbank/ and rsv-a/, each with reference.fasta, sequences.fasta.xz and
expected/mutations.tsv.xz.
"""

import argparse
import csv
import tempfile
from pathlib import Path
from typing import NamedTuple

from mutstore.engine.pool import Engine
from mutstore.formats.fasta import read_fasta
from mutstore.formats.files import open_text
from mutstore.genome.annotation import Annotation
from mutstore.genome.mutation import Kind
from mutstore.genome.pieces import Layer, unpack_part
from mutstore.genome.reference import Reference
from mutstore.loaders import consensus
from mutstore.loaders.contract import Found, Job, LoadOptions

# The G gene holds two copies of 72 bases here, and a sequence with one copy fits either.
RSV_DUPLICATION = range(5414, 5618)

Substitutions = dict[str, set[tuple[int, str]]]


class Agreement(NamedTuple):
    """A rejected record counts as one that differs, with all its substitutions missed."""

    records: int
    rejected: int
    identical: int
    precision: float
    recall: float


def found_substitutions(folder: Path) -> Substitutions:
    (record,) = read_fasta(folder / "reference.fasta")
    reference = Reference.from_sequences({"reference": record.letters.decode()})
    with tempfile.TemporaryDirectory() as scratch, Engine() as engine:
        job = Job(
            folder / "sequences.fasta.xz",
            reference,
            0,
            LoadOptions(),
            engine,
            Path(scratch),
            lambda share: None,
            Annotation(reference, ()),
        )
        return {sample.name: substitutions_in(sample) for sample in consensus.read(job) if isinstance(sample, Found)}


def substitutions_in(sample: Found) -> set[tuple[int, str]]:
    (table,) = (unpack_part(piece).calls.table for piece in sample.pieces if piece.layer is Layer.CALLS)
    table = table[(table["kind"] == Kind.MUT) & (table["fraction"] == 1)]
    return {(position, chr(base)) for position, base in table[["position", "allele"]].tolist()}


def expected_substitutions(folder: Path) -> Substitutions:
    with open_text(folder / "expected" / "mutations.tsv.xz") as text:
        return {
            row["id"]: {(int(change[1:-1]), change[-1]) for change in row["substitutions"].split(",") if change}
            for row in csv.DictReader(text, delimiter="\t")
        }


def agreement(found: Substitutions, expected: Substitutions, outside: range = range(0)) -> Agreement:
    identical = shared = ours = theirs = 0
    for name in expected:
        mine, judged = ({s for s in side.get(name, ()) if s[0] not in outside} for side in (found, expected))
        identical += name in found and mine == judged
        shared, ours, theirs = shared + len(mine & judged), ours + len(mine), theirs + len(judged)
    return Agreement(len(expected), len(expected.keys() - found.keys()), identical, shared / ours, shared / theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print("set", "positions", *Agreement._fields, sep="\t")
    for name, left_out in (("sars2-genbank", [range(0)]), ("rsv-a", [RSV_DUPLICATION, range(0)])):
        found, expected = found_substitutions(data / name), expected_substitutions(data / name)
        for outside in left_out:
            *counts, precision, recall = agreement(found, expected, outside)
            positions = f"outside {outside[0]}-{outside[-1]}" if outside else "all"
            print(name, positions, *counts, f"{precision:.4f}", f"{recall:.4f}", sep="\t")


if __name__ == "__main__":
    main()
