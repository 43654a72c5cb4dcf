"""SQL over alignment files, judged by samtools and `mutstore coverage`."""

import os
import pty
import random
import shutil
import signal
import subprocess
import time

import pysam
import pytest

import mutstore
from mutstore.reads.bam.bgzf import FileSlice
from mutstore.sql_tables.duckdb_session import Session
from mutstore.sql_tables.duckdb_statements import split_statements
from tests.builders import MUTSTORE, new_store, parsed, random_bases, run, write_fasta
from tests.reads.building import Read, write_bam, write_cram
from tests.reads.depth.judges import LENGTHS, indexed_copy, ours, samtools_depth, simulated_bam


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sql")
    for seed, name in enumerate(["p0", "p07", "it's; --"]):
        simulated_bam(folder / "made.bam", seed, tidy=name == "p07")  # a CRAM cannot hold untidy reads
        indexed_copy(folder / "made.bam", folder / f"{name}.bam")
    (folder / "made.bam").unlink()
    write_cram(folder / "p07.cram", folder / "p07.bam", {name: random_bases(size) for name, size in LENGTHS.items()})
    pysam.index(str(folder / "p07.cram"))
    pysam.view("-h", "-o", str(folder / "p07.sam"), str(folder / "p07.bam"), catch_stdout=False)
    return folder


@pytest.fixture
def ask(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def ask(script, files="*.bam", **options):
        options.setdefault("reference", folder / "p07.fa")
        return list(mutstore.sql(script, reads={"reads": folder / files}, **options).rows())

    return ask


def printed(rows):
    return "".join("\t".join(f"{v:.10g}" if isinstance(v, float) else str(v) for v in row) + "\n" for row in rows)


def conditions(count):
    chance = random.Random(5)
    yield from ["contigName = 'empty'", "contigName IN ('c', 'filtered')", "contigName = 'x'", "contigName IS NULL"]
    yield from ["start <= 100 AND end >= 16000", "start < 30 OR contigName = 'c'", "start > 100000", "end < 0"]
    for _ in range(count):
        low = chance.choice([1, 120, 380, 16_300, 20_000, 32_700, 50_000]) + chance.randrange(100)
        high = low + chance.choice([0, 5, 80, 20_000])
        span = chance.choice([f"end >= {low} AND start <= {high}", f"start BETWEEN {low} AND {high}", f"end < {high}"])
        yield chance.choice(["", "contigName = 'c' AND ", "contigName = 'HLA-A*01:01' AND "]) + span


@pytest.mark.parametrize("name", ["p0.bam", "p07.cram", "p07.sam"])
def test_reads_are_those_of_samtools_view(folder, ask, name):
    options = ["-T", str(folder / "p07.fa")] if name.endswith("cram") else []
    expected = [line.split("\t")[:11] for line in pysam.view(*options, str(folder / name)).splitlines()]
    rows = ask(
        "SELECT name, flags, ifnull(contigName, '*'), ifnull(start, 0), mapq, ifnull(cigar, '*'),"
        " if(mateContigName = contigName, '=', ifnull(mateContigName, '*')), ifnull(mateStart, 0), templateLength,"
        " ifnull(sequence, '*'), ifnull(baseq, '*') FROM reads",
        name,
    )
    assert [list(map(str, row)) for row in rows] == expected


def test_the_reads_of_a_region_are_those_of_samtools_view(folder, ask):
    for start, stop in [(1, 20), (16_340, 16_345), (25_000, 25_000), (32_760, 70_000)]:
        where = f"sample = 'p0' AND contigName = 'c' AND end >= {start} AND start <= {stop}"
        count = int(pysam.view("-c", str(folder / "p0.bam"), f"c:{start}-{stop}"))
        assert ask(f"SELECT count(*) FROM reads WHERE {where}") == [(count,)]


def test_a_table_is_scanned_twice_or_in_part(folder, ask):
    counts = [(path.stem, int(pysam.view("-c", str(path)))) for path in sorted(folder.glob("*.bam"))]
    each = "SELECT sample, count(*) AS n FROM reads GROUP BY ALL"
    assert ask(f"SELECT sample, a.n FROM ({each}) a JOIN (FROM reads) USING (sample) GROUP BY ALL ORDER BY 1") == counts
    assert len(ask("FROM reads LIMIT 2; FROM reads LIMIT 3")) == 3


@pytest.mark.parametrize("files", ["*.bam", "p07.cram"])
def test_bases_are_those_of_samtools_depth(folder, ask, files):
    rows = ask("SELECT contigName, end, coverage FROM coverage('reads', 'p07', 'bases') WHERE start = end", files)
    assert printed(rows) == samtools_depth(folder / "p07.bam")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("FROM coverage('reads', 'p0')", "--type blocks"),
        ("FROM BDG_COVERAGE('Reads', 'p' || 0, 'bases', '250')", "--window 250"),
        ("SET coverage_all_positions = true; FROM coverage('reads', 'p0', 'blocks', 7)", "--window 7 -a"),
        ("SET VARIABLE coverage_all_positions = 2; FROM coverage('reads', 'p0')", "--type blocks -aa"),
        ("SET coverage_flag_mask = 20; FROM coverage('reads', 'p0')", "--type blocks -g 1796 -G 20"),
        ("SET coverage_flag_mask = 0; RESET coverage_flag_mask; FROM coverage('reads', 'p0')", "--type blocks"),
        ("SET coverage_split_size = 300; FROM coverage('reads', 'p0')", "--type blocks"),
        ("BEGIN; CREATE TABLE t AS FROM coverage('reads', 'p0'); END; FROM t", "--type blocks"),
        (
            "CREATE TABLE t AS FROM coverage('reads', 'p07') LIMIT 0; INSERT INTO t FROM coverage('reads', 'p0');"
            "COPY t TO 't.parquet'; FROM 't.parquet'",
            "--type blocks",
        ),
    ],
)
def test_coverage_is_that_of_the_command(folder, ask, script, words):
    assert printed(ask(script)) == ours(folder / "p0.bam", *words.split())


@pytest.mark.parametrize(
    ("table", "everywhere", "files"),
    [
        ("reads", 0, "*.bam"),
        ("reads", 0, "p07.cram"),
        ("coverage('reads', 'p0')", 0, "*.bam"),
        ("coverage('reads', 'p0')", 1, "*.bam"),
        ("coverage('reads', 'p0')", 2, "*.bam"),
        ("coverage('reads', 'p0', 'bases')", 1, "*.bam"),
        ("coverage('reads', 'p07', 'bases', 70)", 0, "p07.cram"),
        ("coverage('reads', 'p0', 'bases', 70)", 2, "*.bam"),
    ],
)
@pytest.mark.long_after(1)
def test_conditions_change_no_row(folder, table, everywhere, files):
    with Session(reads={"reads": folder / files}, reference=folder / "p07.fa", workers=1) as session:
        session.run(f"SET coverage_all_positions = {everywhere}")
        session.run(f"CREATE TABLE whole AS FROM {table}")
        for where in list(conditions(8))[:: 5 if "cram" in files else 1]:
            expected = session.run(f"FROM whole WHERE {where}").to_arrow()
            assert session.run(f"FROM {table} WHERE {where}").to_arrow() == expected, where


@pytest.fixture(scope="module")
def long_bam(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.bam"
    reads = [Read(1 + 500 * number, "500M", random_bases(500, number)) for number in range(4000)]
    write_bam(path, {"c": 2_000_000}, [*reads, *(read._replace(position=read.position + 9) for read in reads[::2])])
    pysam.index(str(path))
    return path


@pytest.mark.parametrize("table", ["reads", "coverage('reads', 'long')", "coverage('reads', 'long', 'bases', 100)"])
def test_a_region_limits_what_is_read(long_bam, ask, monkeypatch, table):
    sizes, inflated = [], FileSlice.inflated
    monkeypatch.setattr(FileSlice, "inflated", lambda piece: sizes.append(piece.size) or inflated(piece))
    assert ask(f"FROM {table} WHERE contigName = 'c' AND start BETWEEN 1000000 AND 1001000", long_bam)
    assert 0 < sum(sizes) < long_bam.stat().st_size / 3


@pytest.mark.long
def test_a_damaged_file_fails_the_statement_and_leaves_no_export(long_bam, folder, tmp_path):
    content = bytearray(long_bam.read_bytes())
    content[-5000:-4000] = bytes(1000)
    (tmp_path / "z.bam").write_bytes(content)
    shutil.copy(long_bam, tmp_path / "a.bam")
    for words in (
        ["COPY (FROM reads) TO 'out.csv'"],
        ["SET coverage_split_size = 50000; COPY (FROM coverage('reads', 'z', 'bases')) TO 'out.parquet'"],
        ["FROM reads", "-o", "out.tsv"],
    ):
        failed = run("sql", "--reads", "*.bam", *words, status=1, cwd=tmp_path)
        assert failed.stderr.startswith("Error: z.bam: the file is truncated or damaged")
        assert sorted(path.name for path in tmp_path.iterdir()) == ["a.bam", "z.bam"]
    others = mutstore.sql("SELECT count(*) FROM reads WHERE sample IN ('a', 'b')", reads={"reads": tmp_path / "*.bam"})
    assert list(others.rows()) == [(6000,)]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("FROM coverage('other', 'p07')", "no table of reads is named 'other'"),
        ("FROM coverage('reads', 'p')", "no sample 'p'"),
        ("FROM coverage('reads', 'P07')", "no sample 'P07'"),
        ("FROM coverage('reads', 'p07', 'runs')", "no type 'runs'"),
        *((f"FROM coverage('reads', 'p07', 'bases', {size})", "whole number from 1") for size in (0, -5, 2.5, "'x'")),
        ("SET coverage_mask = 4", "no setting coverage_mask"),
        ("SET coverage_flag_mask = 'x'; FROM coverage('reads', 'p07')", "cannot read the flags"),
        ("CREATE TABLE reads USING BAM OPTIONS(path 'x.bam')", "declared already"),
        ("CREATE TABLE t USING BAM OPTIONS(path 'x.bam')", "x.bam: no BAM"),
        ("CREATE TABLE t USING BAM OPTIONS(file 'x.bam')", "declare reads like this"),
        ("DROP TABLE reads; FROM reads", "reads does not exist"),
        ("FROM read", "read does not exist. There are: reads$"),
        ("CREATE TABLE reads AS FROM reads WHERE mapq > 9; FROM coverage('reads', 'p07')", "ignore your own table"),
        ("FROM (VALUES ('p07')) t(s), coverage('reads', s)", "constants, not columns"),
        ("SELECT coverage.start FROM coverage('reads', 'p07')", "Give the call an alias"),
        ("FROM coverage('reads')", "'TABLE', 'SAMPLE'"),
        ("COPY reads TO 'x.orc'", "CSV into x.orc. For ORC"),
        ("COPY (SELECT 1 AS format) /* to */ TO 'x.tsv.gz' (HEADER)", "CSV into x.tsv.gz. Add"),
        ("COPY (FROM coverage('reads', 'p07')) TO 'x.bed'", "BED is 0-based"),
        ("FROM mutations", "there is no store"),
        ("SELEC 1", "syntax error"),
        ("SELECT 'a'::INT FROM reads", "Conversion Error"),
        (" ; -- nothing", "no statement"),
    ],
)
def test_mistakes_are_named(ask, script, message):
    with pytest.raises(mutstore.MutstoreError, match=message):
        ask(script)


def test_unusable_files_are_refused(folder, ask, tmp_path):
    with pytest.raises(mutstore.UsageError, match="would both be sample p07"):
        ask("SELECT 1", "p07.*am")
    with pytest.raises(mutstore.InputError, match="without its reference"):
        ask("FROM reads", "p07.cram", reference=None)
    other = write_fasta(tmp_path / "other.fa", {name: random_bases(size, seed=2) for name, size in LENGTHS.items()})
    with pytest.raises(mutstore.InputError, match="another sequence"):
        ask("FROM reads", "p07.cram", reference=other)
    with pytest.raises(mutstore.InputError, match="not a DuckDB database"):
        ask("SELECT 1", database=folder / "p07.sam")
    with pytest.raises(mutstore.StoreError, match="no store"):
        ask("SELECT 1", store=tmp_path / "absent.db")
    assert "also an input" in run("sql", "--reads", "p07.sam", "SELECT 1", "-o", "p07.sam", status=2, cwd=folder).stderr


def test_an_export_spares_databases_and_reads(folder, ask, tmp_path):
    new_store(tmp_path / "mutstore.db", tmp_path).close()
    ask("CREATE TABLE t (n INT)", database="kept.duckdb")
    bam = shutil.copy(folder / "p07.bam", tmp_path / "p07.bam")
    for path in (tmp_path / "mutstore.db", tmp_path / "kept.duckdb", bam):
        before = path.read_bytes()
        with pytest.raises(mutstore.UsageError, match="would be overwritten"):
            ask(f"COPY (SELECT 1) TO '{path.name}'", bam)
        assert path.read_bytes() == before


def test_bed_is_written_only_as_bed(folder, ask, tmp_path):
    assert "BED is 0-based" in run("sql", "SELECT 1", "-o", "x.bed", status=2, cwd=tmp_path).stderr
    blocks = "SELECT contigName, start - 1, end, coverage FROM coverage('reads', 'p07')"
    ask(rf"COPY ({blocks}) TO 'x.bed' (DELIMITER '\t', HEADER 0)")
    assert (tmp_path / "x.bed").read_text() == ours(folder / "p07.bam", "--type", "blocks", "--format", "bed")


def test_flags_may_be_hexadecimal(folder, ask):
    marked = [row for row in ask("SELECT flags & 0x400 FROM reads WHERE sample = 'p0'") if row != (0,)]
    assert marked
    assert marked == [(1024,)] * int(pysam.view("-c", "-f", "0x400", str(folder / "p0.bam")))
    script = "SET coverage_flag_mask = 0XF04; SELECT getvariable('coverage_flag_mask'), 0b101+0xe1, '0x4', 0 x4"
    assert ask(script) == [(3844, 230, "0x4", 0)]


def test_reads_and_their_coverage_share_a_statement(ask):
    assert ask("SELECT (SELECT 1 FROM reads LIMIT 1) FROM reads, coverage('reads', 'p07') LIMIT 1") == [(1,)]


def test_names_stay_text(folder, ask):
    assert printed(ask("FROM coverage('reads', 'it''s; --')")) == ours(folder / "it's; --.bam", "--type", "blocks")


def test_end_needs_no_quotes(ask):
    script = """CREATE TABLE t (start INT, end INT); INSERT INTO t VALUES (1, 5);
        SELECT 'é end', end, t.end, CASE WHEN end > 1 THEN end - start ELSE end END AS end, CASE end WHEN 5 THEN
        CASE WHEN (end) IS NULL THEN 0 ELSE [end][1] /* end */ END END, 7 // 2 FROM t ORDER BY t.end -- end"""
    assert ask(script) == [("é end", 5, 5, 4, 5, 3)]


def test_a_semicolon_in_text_or_a_comment_ends_nothing():
    assert split_statements("SELECT 'é;', $$;$$ /*;*/; -- ;\n") == (["SELECT 'é;', $$;$$ /*;*/"], "")
    assert split_statements("SELECT 1; /* ;\n") == (["SELECT 1"], "/* ;\n")


def test_any_type_can_be_printed(ask):
    rows = ask("SELECT sum(1) AS a, 1.5 AS a, DATE '2021-03-15', [1, 2], NULL, true")
    assert rows == [(1, 1.5, "2021-03-15", "[1, 2]", None, True)]
    assert ask("SELECT 0.1::FLOAT, 5::UBIGINT") == [(0.1, 5)]


def test_duckdb_keeps_to_itself(ask, tmp_path):
    settings = dict(ask("SELECT name, value FROM duckdb_settings()"))
    assert settings["autoinstall_known_extensions"] == settings["autoload_known_extensions"] == "false"
    assert os.path.isabs(settings["temp_directory"])
    assert not os.path.exists(settings["temp_directory"])


def test_a_database_keeps_tables_and_views(folder, ask):
    expected = ask("FROM coverage('reads', 'p07')")
    ask("CREATE VIEW v AS FROM coverage('reads', 'p07'); CREATE TABLE depth AS FROM v", database="kept.db")
    assert ask("FROM v", database="kept.db") == list(mutstore.sql("FROM depth", database="kept.db").rows()) == expected
    assert ask("SHOW TABLES", database="kept.db") == [("depth",), ("reads",), ("v",)]


@pytest.mark.long
def test_statements_come_from_a_file_a_pipe_or_a_prompt(tmp_path):
    (tmp_path / "q.sql").write_bytes(b"\xef\xbb\xbfBEGIN; CREATE TABLE t AS SELECT 7 AS n;\r\nFROM t;\r\n")
    assert parsed(run("sql", "-f", "q.sql", cwd=tmp_path).stdout) == [{"n": "7"}]
    run("sql", "-o", "n.csv", input="CREATE TABLE t AS SELECT 7 AS n; FROM t", cwd=tmp_path)
    assert (tmp_path / "n.csv").read_text() == "n\n7\n"
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"FROM absent;\nSELECT 6 *\n7 AS n;\nexit\n")
    done = subprocess.run([MUTSTORE, "sql"], stdin=terminal, capture_output=True, text=True, cwd=tmp_path, timeout=60)
    os.close(keyboard), os.close(terminal)
    assert (done.returncode, "absent does not exist" in done.stderr, "n\n42\n" in done.stdout) == (0, True, True)


def test_an_interrupted_export_leaves_no_file(long_bam, tmp_path):
    endless = "COPY (FROM reads, range(1000000000)) TO 'out.parquet'"
    with subprocess.Popen([MUTSTORE, "sql", "--reads", long_bam, endless], cwd=tmp_path) as process:
        try:
            while process.poll() is None and not any(tmp_path.iterdir()):
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 1
        finally:
            process.kill()
    assert not any(tmp_path.iterdir())
