"""Every query command takes the same simulated samples under --where, --one-per and --as-of."""

import re

import pyarrow.parquet
import pysam
import pytest
from click.testing import CliRunner

from mutstore.cli.commands import mutstore
from tests.builders import parsed, write_fasta, write_sheet
from tests.query.test_resistance import COLUMNS, annotated, genome
from tests.reads.building import read_of, write_bam

pytestmark = pytest.mark.long_on_cassandra

FIELDS = ("sample", "date", "country", "patient")
FIRST = ["a 2021-02 KE p1", "b 2021-03 KE p1", "c 2021-01 UG p2", "d 2021-04 KE p2", "e 2021 KE p3", "f 2020 UG p3"]
SECOND = ["c 2021-01 KE p2", "g 2020-06 KE p1"]
FROM_READS = set("ef")

# Each sample has an alanine of its own, by which a table of mutations gives it away.
OWN_CODON = dict(zip("abcdefg", range(95, 102), strict=True))


def load(store, folder, lines):
    rows = [line.split() for line in lines]
    genomes = {name: genome({OWN_CODON[name]: "GCG"}) for name, *_ in rows}
    files = [write_fasta(folder / "a.fasta", {name: genomes[name] for name in genomes.keys() - FROM_READS})]
    for name in genomes.keys() & FROM_READS:
        reads = [read_of(genomes[name], 1, "600M", contig="virus")] * 10
        files.append(write_bam(folder / f"{name}.bam", {"virus": 600}, reads))
        pysam.index(str(files[-1]))
    store.load(files, metadata=write_sheet(folder / "a.tsv", rows, FIELDS), replace=True, workers=1)


@pytest.fixture(scope="module")
def ask(new_address, tmp_path_factory):
    address, folder = new_address(), tmp_path_factory.mktemp("selection")
    with annotated(address, folder) as store:
        store.add_catalog(write_sheet(folder / "list.tsv", [("A", "pol:K20N")], COLUMNS))
        load(store, folder, FIRST)
        load(store, folder, SECOND)

    def run(words, status=0):
        done = CliRunner().invoke(mutstore, ["--store", address, *(words.split() if isinstance(words, str) else words)])
        assert done.exit_code == status, done.stderr
        return done

    return run


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--where country=KE", "abcdeg"),
        ("--one-per patient --no-index", "cfg"),
        ("--as-of 2", "abcdef"),
        ("--where country=KE --one-per patient --as-of 2", "ade"),
    ],
)
def test_every_command_takes_the_same_samples(ask, tmp_path, options, expected):
    chosen = set(expected)

    def out(command):
        done = ask(f"{command} {options}")
        notes = done.stderr.splitlines()
        assert len(set(notes)) == len(notes), command
        assert f"Version {2 if '--as-of' in options else 3}: {len(chosen)} samples" in done.stderr, command
        assert ("earliest sample of each patient" in done.stderr) == ("--one-per" in options), command
        return done.stdout

    listing = ["samples", "export", "export --amino-acids --format tsv", "trajectory", "resistance --per-sample"]
    for command in listing:
        assert {row["sample"] for row in parsed(out(command))} == chosen, command
    for command in ["samples --group-by country", "depth 5 --by all", "resistance --group-by country", "frequency 5"]:
        assert sum(int(row["total"]) for row in parsed(out(command))) == len(chosen), command
    alanines = re.findall(r"pol:\w?(\d+)A", out("mutations --amino-acids"))
    assert set(map(int, alanines)) == {OWN_CODON[name] for name in chosen}
    assert f"pol:20: {len(chosen)} read" in out("explain pol:K20N")
    assert {row["sample"] for row in parsed(out("depth 1-9"))} == chosen & FROM_READS
    assert set(re.findall(r">(\w)", out("export --format fasta"))) == chosen - FROM_READS
    assert set(re.search(r"#CHROM.*FORMAT(.*)", out("export --format vcf"))[1].split()) == chosen
    out(f"export -o {tmp_path / 'calls.parquet'}")
    assert set(pyarrow.parquet.read_table(tmp_path / "calls.parquet")["sample"].to_pylist()) == chosen


def test_one_per_holds_in_each_period(ask):
    for command in ("samples", "depth 5", "resistance", "frequency 5"):
        rows = parsed(ask(f"{command} --by year --one-per patient").stdout)
        assert [(row["period"], row["total"]) for row in rows] == [("2020", "2"), ("2021", "3")], command


@pytest.mark.parametrize("command", ["depth 5", "depth 5 --by all", "trajectory"])
def test_a_named_sample_that_is_left_out_gets_its_reason(ask, command):
    named = "--sample a --sample b --sample c --sample f"
    done = ask(f"{command} {named} --from 2021 --where country=KE --one-per patient --as-of 2")
    assert [note for note in done.stderr.splitlines() if note.startswith("Named")] == [
        "Named, but not placed in the dates or periods asked for: f.",
        "Named, but left out by --where: c.",
        "Named, but left out by --one-per: b.",
    ]
    assert "no sample is named 'g'" in ask(f"{command} --sample g --as-of 2", status=1).stderr


def test_sql_reads_an_earlier_version(ask):
    query = "SELECT DISTINCT sample FROM samples JOIN mutations USING (sample) WHERE country = 'KE' ORDER BY 1"
    assert ask(["sql", query]).stdout.split()[1:] == list("abcdeg")
    earlier = ask(["sql", query, "--as-of", "2"])
    assert (earlier.stdout.split()[1:], earlier.stderr) == (list("abde"), "Version 2 of the store.\n")
    assert "no version 4" in ask(["sql", "SELECT 1", "--as-of", "4"], status=2).stderr
