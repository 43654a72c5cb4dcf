"""Compare the substitutions that mutstore finds in real genomes, of bases and of residues, with Nextclade's.

    python -m benchmarks.accuracy DATA_FOLDER

The folder holds sars2-genbank/ and rsv-a/, each with reference.fasta, sequences.fasta.xz, an annotation and
expected/mutations.tsv.xz.
"""

import argparse
import csv
import re
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import mutstore
from mutstore.formats.input_files import open_text

ANNOTATIONS = {"sars2-genbank": "annotation.nextstrain.gff", "rsv-a": "annotation.gff3"}

Substitutions = dict[str, set[str]]


def outside_rsv_duplication(change: str) -> bool:
    """The G gene holds two copies of 72 bases at 5414-5617, and a sequence with one copy fits either."""
    gene, _, rest = change.rpartition(":")
    return not (gene == "G" and int(rest[1:-1]) >= 255 if gene else 5414 <= int(rest[1:-1]) <= 5617)


class Agreement(NamedTuple):
    """A rejected record counts as one that differs, with all its substitutions missed."""

    records: int
    rejected: int
    identical: int
    precision: float
    recall: float


@cache
def found_substitutions(folder: Path) -> dict[str, Substitutions]:
    """Under the names of Nextclade's two columns."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        mutstore.init(
            Path(scratch, "store.db"),
            reference=folder / "reference.fasta",
            annotation=folder / ANNOTATIONS[folder.name],
        ) as store,
    ):
        store.load(folder / "sequences.fasta.xz")
        found = {}
        for column in ("substitutions", "aaSubstitutions"):
            found[column] = {row["sample"]: set() for row in store.samples()}
            for sample, _, change, key, fraction, *_ in store.export(amino_acids=column != "substitutions").rows():
                if "-MUT-" in key and fraction == 1:
                    found[column][sample].add(change)
        return found


def expected_substitutions(folder: Path, column: str) -> Substitutions:
    with open_text(folder / "expected" / "mutations.tsv.xz") as text:
        return {row["id"]: set(re.findall("[^,]+", row[column])) for row in csv.DictReader(text, delimiter="\t")}


def with_nextclade(folder: Path, column: str, counts: Callable[[str], bool] = bool) -> Agreement:
    return agreement(found_substitutions(folder)[column], expected_substitutions(folder, column), counts)


def agreement(found: Substitutions, expected: Substitutions, counts: Callable[[str], bool] = bool) -> Agreement:
    identical = shared = ours = theirs = 0
    for name in expected:
        mine, judged = (set(filter(counts, side.get(name, ()))) for side in (found, expected))
        identical += name in found and mine == judged
        shared, ours, theirs = shared + len(mine & judged), ours + len(mine), theirs + len(judged)
    return Agreement(len(expected), len(expected.keys() - found.keys()), identical, shared / ours, shared / theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    cases = [("sars2-genbank", "all", bool), ("rsv-a", "all", bool)]
    cases += [("rsv-a", "outside the duplication", outside_rsv_duplication)]
    cases += [("rsv-a", "inside it", lambda change: not outside_rsv_duplication(change))]
    print("set", "column", "positions", *Agreement._fields, sep="\t")
    for column in ("substitutions", "aaSubstitutions"):
        for name, positions, counts in cases:
            *numbers, precision, recall = with_nextclade(data / name, column, counts)
            print(name, column, positions, *numbers, f"{precision:.4f}", f"{recall:.4f}", sep="\t")


if __name__ == "__main__":
    main()
