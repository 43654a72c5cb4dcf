"""Whole loads of real data, counted against Nextclade's alignment."""

import csv
import gzip
import random
from collections import Counter
from datetime import date

import numpy as np
import pytest

import mutstore
from tests.loading import read_sequences
from tests.needs import real_data
from tests.query import brute_force
from tests.query.paths import counts_by_both


@pytest.fixture(scope="module")
def rsv_truth():
    rows = read_sequences(real_data("rsv-a/expected/aligned.fasta.xz"))
    with gzip.open(real_data("rsv-a/metadata.tsv.gz"), "rt") as sheet:
        table = csv.DictReader(sheet, delimiter="\t")
        dates = {row["insdc_accession_full"]: row["sample_collection_date"] for row in table}
    (reference,) = read_sequences(real_data("rsv-a/reference.fasta")).values()
    return reference, rows, dates


@pytest.fixture(scope="module", params=["embedded", pytest.param("cassandra", marks=pytest.mark.long)])
def rsv(request, tmp_path_factory):
    on_cassandra = request.param == "cassandra"
    address = request.getfixturevalue("new_keyspace")() if on_cassandra else tmp_path_factory.mktemp("rsv") / "rsv.db"
    with mutstore.init(address, reference=real_data("rsv-a/reference.fasta")) as store:
        aligned, sheet = real_data("rsv-a/expected/aligned.fasta.xz"), real_data("rsv-a/metadata.tsv.gz")
        assert store.load(aligned, metadata=sheet, aligned=True, strict=True).added == 13_221
        yield store


@pytest.mark.long
def test_rsv_frequencies_over_time_equal_brute_force(rsv, rsv_truth):
    reference, rows, dates = rsv_truth
    chance = random.Random(3)
    common = [row["key"] for row in rsv.mutations(min_frequency=0.02) if "MUT" in row["key"]]
    for key in chance.sample(common, 12):
        position, _, base = key.split("-")
        by, first = chance.choice([None, "week", "month", "year"]), chance.choice([None, date(2012, 3, 4)])
        mixed = chance.random() < 0.5
        expected = brute_force.tally(rows, dates, brute_force.has_letter(int(position), base), by, first, None, mixed)
        name = f"{reference[int(position) - 1]}{position}{base}"
        assert counts_by_both(rsv, name, by=by, date_from=first, include_mixed=mixed) == expected


@pytest.mark.long
def test_every_rsv_substitution_has_the_alignments_count_and_coverage(rsv, rsv_truth):
    reference, rows, _ = rsv_truth
    letters = np.frombuffer("".join(rows.values()).encode(), np.uint8).reshape(len(rows), -1)
    seen = {letter: (letters == ord(letter)).sum(axis=0) for letter in "ACGT-"}
    covered = sum(seen.values())
    expected = {
        f"{own}{index + 1}{base}": (seen[base][index], covered[index])
        for index, own in enumerate(reference)
        for base in "ACGT".replace(own, "")
        if seen[base][index]
    }
    listed = [row for row in rsv.mutations(min_frequency=0) if "MUT" in row["key"]]
    assert {row["mutation"]: (row["count"], row["covered"]) for row in listed} == expected


def test_genomes_are_exported_as_they_came(tmp_path):
    given = real_data("sars2-genbank/sequences.fasta.xz")
    with mutstore.init(tmp_path / "sars2.db", reference=real_data("sars2-genbank/reference.fasta")) as store:
        store.load(given, metadata=real_data("sars2-genbank/metadata.tsv.gz"), strict=True)
        store.export_fasta(tmp_path / "back.fasta.gz")
        assert read_sequences(tmp_path / "back.fasta.gz") == read_sequences(given)
        assert (store.info()["samples"], store.info()["undated"]) == (1000, 31)


@pytest.mark.long
def test_flu_segments_of_one_strain_are_one_sample(tmp_path):
    files = {segment: real_data(f"flu-swine-h1/{segment}.aligned.fasta.xz") for segment in ("HA", "NA")}
    segments = {segment: read_sequences(path) for segment, path in files.items()}
    strain = next(iter(segments["HA"]))
    reference = tmp_path / "strain.fasta"
    reference.write_text("".join(f">{name}\n{own[strain].replace('-', '')}\n" for name, own in segments.items()))
    with mutstore.init(tmp_path / "flu.db", reference=reference) as store:
        report = store.load(files.values())
        rejections = Counter(rejection.sample for rejection in report.rejected)
        assert report.added == sum(rejections[name] < 2 for name in segments["HA"]) > 1700
        shown = store.show(strain)
        assert (shown["mutations"], shown["share_read"], len(shown["sources"])) == ([], 1, 2)
