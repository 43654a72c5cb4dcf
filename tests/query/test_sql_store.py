"""The store's tables in SQL, and the examples in docs/sql.md."""

import re
import shlex
from pathlib import Path

import pysam
import pytest

import mutstore
from mutstore.genome.reference import REGION_SIZE
from mutstore.sql_tables import store_tables as sql_store
from mutstore.sql_tables.duckdb_session import Session, statements_of
from tests.builders import GENOME, mutated, new_store, other_base, run, substitution, write_fasta, write_sheet
from tests.reads.building import read_of, write_bam, write_cram
from tests.reads.depth.judges import samtools_depth

pytestmark = pytest.mark.long_on_cassandra

GUIDE = (Path(__file__).parents[2] / "docs" / "sql.md").read_text()


def filled(address, folder):
    (folder / "run").mkdir()
    for name, step in [("p07", 4), ("p08", 7)]:
        changes = {300: mutated(300)[299]}
        reads = [read_of(GENOME, start, "100M", changes=changes, contig="virus") for start in range(1, 900, step)]
        write_bam(folder / "run" / f"{name}.bam", {"virus": len(GENOME)}, reads)
    genomes = {"a": mutated(100, 2000), "b": mutated(100, letters=dict.fromkeys(range(500, 600), "N"))}
    genomes["c"] = mutated(letters=dict.fromkeys(range(700, 706), ""))
    rows = [("a", "2021-03", "Kenya"), ("b", "2021-04-02", "Peru")]
    sheet = write_sheet(folder / "sheet.tsv", rows, ("sample", "date", "country"))
    with new_store(address, folder) as store:
        store.load(write_fasta(folder / "genomes.fasta", genomes), metadata=sheet, workers=1)
        store.load(sorted((folder / "run").glob("*.bam")), workers=1)
    return address


@pytest.fixture(scope="module")
def stored(new_address, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with mutstore.open(address := filled(new_address(), folder)) as store, Session(store=address) as session:
        yield store, lambda statement: list(session.run(statement).rows()), folder


def test_the_tables_agree_with_the_commands(stored):
    store, ask, _ = stored
    assert ask("FROM samples") == list(store.samples().rows())
    calls = ask("SELECT sample, date, mutation, key, fraction, depth FROM mutations")
    assert sorted(calls) == sorted(row[:6] for row in store.export().rows())
    for (name,) in ask("SELECT sample FROM samples"):
        unread = ask(f"SELECT start, end FROM unread WHERE sample = '{name}'")
        assert list(map(list, unread)) == store.show(name)["unread"]["virus"]
    assert ask("SELECT end - position + 1 FROM mutations WHERE kind = 'DEL'") == [(6,)]
    joined = "SELECT country, mutation FROM mutations JOIN samples USING (sample) WHERE position = 100 ORDER BY 1"
    assert ask(joined) == [("Kenya", substitution(100)), ("Peru", substitution(100))]


def test_depth_is_that_of_samtools(stored):
    _, ask, folder = stored
    rows = ask("SELECT contig, unnest(range(start, end + 1)), depth FROM depth WHERE sample = 'p08'")
    assert "".join("\t".join(map(str, row)) + "\n" for row in rows) == samtools_depth(folder / "run" / "p08.bam")


@pytest.mark.parametrize(("table", "start"), [("mutations", "position"), ("depth", "start"), ("unread", "start")])
def test_conditions_change_no_row(stored, table, start):
    _, ask, _ = stored
    ask(f"CREATE TABLE all_{table} AS FROM {table}")
    spans = [f"{start} <= 302 AND end >= 300", "end >= 705", f"{start} > 5000", f"{start} = 100"]
    for where in [*spans, "sample IN ('b', 'p07', 'x')", "sample > 'b' OR end = 100", "contig = 'other'"]:
        assert ask(f"FROM {table} WHERE {where}") == ask(f"FROM all_{table} WHERE {where}"), where


def test_a_sample_limits_what_is_read(stored, monkeypatch):
    names, read_parts = [], sql_store.read_parts
    monkeypatch.setattr(sql_store, "read_parts", lambda *args: names.append(args[1].name) or read_parts(*args))
    assert len(stored[1]("FROM mutations WHERE sample = 'a'")) == 2
    assert names == ["a"]


def test_a_session_stays_with_one_version(tmp_path):
    with (
        mutstore.open(address := filled(tmp_path / "mutstore.db", tmp_path)) as store,
        Session(store=address) as session,
    ):
        before = list(session.run("FROM mutations").rows())
        store.load(write_fasta(tmp_path / "new.fasta", {"a": mutated(7), "d": mutated(8)}), replace=True, workers=1)
        after = session.run("FROM mutations")
        assert (list(after.rows()), after.version) == (before, 2)


def test_the_examples_in_the_guide_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    filled(tmp_path / "mutstore.db", tmp_path)
    write_cram(tmp_path / "run" / "p07.cram", tmp_path / "run" / "p07.bam", {"virus": GENOME})
    pysam.index("run/p07.bam")
    (tmp_path / "targets.bed").write_text("virus\t99\t300\tfirst\nvirus\t1000\t2500\tsecond\n")
    examples = {
        kind: "".join(re.findall(rf"```{kind}\n(.*?)```", GUIDE, re.DOTALL)) for kind in ("sh", "sql", "python")
    }
    assert [run(*shlex.split(line)[1:]).stdout for line in examples["sh"].splitlines()][-1] == "max(coverage)\n25\n"
    with Session() as session:
        for statement in statements_of(examples["sql"]):
            assert bool(list(session.run(statement).rows())) == statement.startswith("SELECT"), statement
    exec(examples["python"], names := {})
    assert names["low"]["coverage"].max() == 19


def test_a_region_of_a_large_genome_limits_what_is_read(tmp_path, monkeypatch):
    contigs = {"small": GENOME, "large": GENOME * 400}
    reads = [
        read_of(contigs[name], start, "100M", changes={start + 9: other_base(start + 9, contigs[name])}, contig=name)
        for name, start in [("small", 1), ("large", 1), ("large", REGION_SIZE - 8)] * 12
    ]
    with new_store(address := tmp_path / "mutstore.db", tmp_path, contigs) as store:
        store.load(write_bam(tmp_path / "s.bam", {name: len(contigs[name]) for name in contigs}, reads), workers=1)
    seen, changes_in = [], sql_store.changes_in
    monkeypatch.setattr(sql_store, "changes_in", lambda *args: seen.append(args[1].region) or changes_in(*args))
    calls = mutstore.sql(
        f"SELECT position FROM mutations WHERE contig = 'large' AND position > {REGION_SIZE}", store=address
    )
    assert (list(calls.rows()), seen) == ([(REGION_SIZE + 1,)], [1])
    blocks = mutstore.sql(f"FROM depth WHERE end > {REGION_SIZE + 50}", store=address)
    assert list(blocks.rows()) == [("s", "large", REGION_SIZE - 8, REGION_SIZE + 91, 12)]
