"""Counts and coverage on real alignments, against RhyDB's."""

import csv
import gzip
import json
import random
import re
from collections import Counter
from importlib.util import find_spec

import pytest

import mutstore
from tests.loading import read_sequences
from tests.needs import missing, real_data
from tests.query.brute_force import cleaned
from tests.query.paths import by_index, by_slices

COLUMNS = {"rsv-a": ("insdc_accession_full", "geo_loc_country"), "sars2-genbank": ("genbankAccession", "country")}


def peer_of(reference, rows, countries, folder):
    if not find_spec("rhydb"):
        missing("the Python package rhydb is not installed")
    import rhydb

    with (folder / "rows.ndjson").open("w") as out:
        for name, row in rows.items():
            print(
                json.dumps({"id": name, "country": countries[name], "main": {"sequence": row, "insertions": []}}),
                file=out,
            )
    peer, genome = rhydb.Database(), {"name": "main", "type": "nucleotide", "sequence": reference}
    peer.append_data_from_string("reference_genomes", json.dumps(genome))
    peer.query("createTable(s,{id:=string,country:=string,main:=nucleotideSequence(reference:=main)},primaryKey:=id)")
    peer.append_data_from_file("s", str(folder / "rows.ndjson"))
    return peer


def listed_by(peer, table="s"):
    """Its substitutions, and its deletions a position at a time, under mutstore's names."""
    substitutions, deletions = {}, {}
    for row in peer.query(f"{table}.mutations(minProportion:=0.0)").to_pylist():
        position, numbers = row["position"], (row["count"], row["coverage"])
        if row["mutationTo"] == "-":
            deletions[f"{position}-"] = numbers
        else:
            substitutions[f"{row['mutationFrom']}{position}{row['mutationTo']}"] = numbers
    return substitutions, deletions


def moved_by_left_alignment(reference, rows):
    """The positions that some gap leaves or enters on its way to the left."""
    moved = set()
    for start, stop in {gap.span() for row in rows.values() if "-" in row for gap in re.finditer("--*", row)}:
        while start and reference[start - 1] == reference[stop - 1]:
            moved |= {f"{start}-", f"{stop}-"}
            start, stop = start - 1, stop - 1
    return moved


def numbers(rows):
    return {row["mutation"]: (row["count"], row["covered"]) for row in rows}


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.long
def test_counts_and_coverage_equal_rhydbs(name, tmp_path):
    fasta, aligned, sheet = (
        real_data(f"{name}/{file}") for file in ("reference.fasta", "expected/aligned.fasta.xz", "metadata.tsv.gz")
    )
    (reference,), (id_column, field) = read_sequences(fasta).values(), COLUMNS[name]
    rows = {sample: cleaned(row) for sample, row in read_sequences(aligned).items()}
    with gzip.open(sheet, "rt") as text:
        countries = {row[id_column]: row[field] for row in csv.DictReader(text, delimiter="\t")}
    peer, chance = peer_of(reference, rows, countries, tmp_path), random.Random(1)
    substitutions, deletions = listed_by(peer)
    with mutstore.init(tmp_path / "s.db", reference=fasta) as store:
        assert store.load(aligned, metadata=sheet, aligned=True, strict=True).added == len(rows)

        every = list(store.mutations(min_frequency=0))
        assert numbers(row for row in every if "MUT" in row["key"]) == substitutions
        some = chance.sample(sorted(substitutions), 10)
        assert numbers(by_slices(store, some)) == {text: substitutions[text] for text in some}

        country, _ = Counter(filter(None, countries.values())).most_common(1)[0]
        listed = store.mutations(min_frequency=0, where=f"{field}='{country}'")
        of_country, _ = listed_by(peer, f"s.filter(country='{country}')")
        assert numbers(row for row in listed if "MUT" in row["key"]) == of_country != {}

        sites = chance.sample(sorted(deletions), min(len(deletions), 200))
        at_sites = numbers(by_index(store, sites))

    # RhyDB lists a deletion a position at a time, and where the aligner put it.
    moved, deleted = moved_by_left_alignment(reference, rows), Counter()
    for row in (row for row in every if "DEL" in row["key"]):
        start, stop = map(int, re.findall(r"\d+", row["mutation"]))
        deleted.update({f"{position}-": row["count"] for position in range(start, stop + 1)})
    differing = {text for text in {*deleted, *deletions} if deleted[text] != deletions.get(text, (0,))[0]}
    assert differing <= moved
    assert len(deletions.keys() - moved) > len(deletions) / 2
    for text, (count, covered) in at_sites.items():
        assert covered == deletions[text][1]
        assert count == deletions[text][0] or text in moved
    print(
        f"{name}: {len(rows):,} samples; {len(substitutions):,} substitutions equal, and {len(of_country):,} in "
        f"{country}; {len(deletions):,} deleted positions, and {len(differing):,} counts changed by left-alignment"
    )
