"""Moves an embedded store of real genomes into Cassandra, and opens the explorer on it."""

import csv
import gzip
import json
import lzma
import re
from urllib.request import urlopen

import pytest

from tests.builders import parsed, run
from tests.needs import real_data
from tests.web.serving import serving

pytestmark = pytest.mark.long

ROUTES = [
    "frequency?mutation=S:D614G&mutation=C241T&by=month",
    "frequency?mutation=S:N501Y&group_by=country&as_of=1",
    "mutations?amino_acids=true&gene=S&min_frequency=0.01",
    "samples?where=country%3DAustralia&limit=1000",
    "sample?name=MT973478",
    "explain?mutation=A23403G",
    "search?q=N501",
    "fields",
    "versions",
    "diff?v1=1&v2=2",
    "files",
]
PAGES = ["", "frequency?mutation=S:D614G", "genome", "samples", "sample?name=MT973478", "versions", "subsets"]


def fetched(url):
    with urlopen(url, timeout=300) as reply:
        return reply.read().decode()


def test_a_store_moves_to_cassandra_and_the_explorer_answers_alike(new_keyspace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, keyspace = real_data("sars2-genbank"), new_keyspace()
    run("init", "--reference", data / "reference.fasta", "--annotation", data / "annotation.ncbi.gff3")
    run("load", data / "sequences.fasta.xz", "--metadata", data / "metadata.tsv.gz")
    assert "whole copy" in run("copy", "mutstore.db", keyspace).stderr

    # The old store stays in use, and the same command adds what came since.
    run("withdraw", "OU393427", "--reason", "half of it is unread")
    run("files", "upload", data / "reference_proteins.fasta")
    assert (
        "Versions added: 1. Sample records written: 1. Blobs written: 1." in run("copy", "mutstore.db", keyspace).stderr
    )
    assert "No fault found, up to version 2." in run("verify", "--store", keyspace).stderr

    with serving("mutstore.db", "--no-worker") as old, serving(keyspace, "--no-worker") as new:
        for route in ROUTES:
            assert json.loads(fetched(f"{new}/api/{route}")) == json.loads(fetched(f"{old}/api/{route}")), route
        for page in PAGES:
            assert "</html>" in fetched(f"{new}/{page}"), page
        (row,) = parsed(fetched(f"{new}/api/frequency?mutation=A23403G&where=country%3DAustralia&format=tsv"))

    with (
        gzip.open(data / "metadata.tsv.gz", "rt") as sheet,
        lzma.open(data / "expected/mutations.tsv.xz", "rt") as lists,
    ):
        rows = csv.DictReader(sheet, delimiter="\t")
        australian = {metadata["genbankAccession"] for metadata in rows if metadata["country"] == "Australia"}
        carriers = {line.split("\t")[0] for line in lists if re.search(r"\bA23403G\b", line)}
    assert (int(row["count"]), int(row["total"])) == (len(carriers & australian), len(australian))
