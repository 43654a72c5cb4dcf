"""The tables and coverage() in a real SparkSession. MUTSTORE_TEST_SPARK names a master to use."""

import os
import re
from pathlib import Path

import pysam
import pytest
from pyspark.sql import SparkSession

import mutstore
import mutstore.spark
from tests.builders import mutated, substitution, write_fasta
from tests.query.test_sql_store import filled
from tests.reads.building import random_bases, write_cram
from tests.reads.depth.judges import LENGTHS, samtools_depth, simulated_bam
from tests.spark.test_tasks import SAM_COLUMNS, reblocked, viewed
from tests.spark_cluster import spark_settings  # noqa: F401

pytestmark = pytest.mark.long

GUIDE = (Path(__file__).parents[2] / "docs" / "spark.md").read_text()


@pytest.fixture(scope="module")
def spark(spark_settings):  # noqa: F811
    builder = SparkSession.builder.master(os.environ.get("MUTSTORE_TEST_SPARK") or "local[2]")
    settings = {"spark.sql.shuffle.partitions": 2, "spark.sql.python.filterPushdown.enabled": True}
    with builder.config(map=settings).getOrCreate() as session:
        session.sparkContext.setLogLevel("OFF")
        yield session


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    bam = simulated_bam(tmp_path_factory.mktemp("reads") / "a.bam", 0, all_bases=True)
    genome = {name: random_bases(length) for name, length in LENGTHS.items()}
    cram = write_cram(bam.with_name("packed.cram"), bam, genome, "--output-fmt-option", "seqs_per_slice=60")
    pysam.index(str(cram))
    paths = [bam, reblocked(bam, 300), cram, bam.with_name("plain.sam")]
    return {"reads": {"reads": paths}, "reference": cram.with_suffix(".fa")}


@pytest.fixture
def registered(spark, files):
    assert mutstore.spark.register(spark, **files, partition_bytes=7000) is None


def ordered(rows):
    return sorted(map(tuple, rows), key=lambda row: [(value is None, value) for value in row])


def same(spark, statement, **options):
    expected, from_spark = mutstore.sql(statement, **options), spark.sql(statement)
    assert from_spark.columns == list(expected.columns)
    assert ordered(from_spark.collect()) == ordered(expected.rows()) != []


def test_reads_are_those_of_samtools(spark, files, registered):
    same(spark, "SELECT * FROM reads", **files)
    bare = spark.sql(f"SELECT {', '.join(SAM_COLUMNS)} FROM reads WHERE sample = 'bare'")
    assert ordered(bare.collect()) == ordered(viewed(files["reads"]["reads"][0]))
    assert 1 < bare.rdd.getNumPartitions() < spark.table("reads").rdd.getNumPartitions() - 2


def test_a_filtered_scan_leaves_other_scans_whole(spark, files, registered):
    reads, count = (
        spark.read.format("mutstore").load("reads", columns="sample"),
        len(viewed(files["reads"]["reads"][0])),
    )
    assert reads.where("sample = 'a'").union(reads.where("sample = 'bare'")).count() == 2 * count
    assert reads.count() == 4 * count


def test_coverage_is_that_of_samtools_and_of_mutstore_sql(spark, files, registered):
    lines = (line.split("\t") for line in samtools_depth(files["reads"]["reads"][0]).splitlines())
    from_spark = spark.sql("SELECT *, spark_partition_id() AS task FROM coverage('reads', 'a', 'bases')").collect()
    assert ordered(row[:4] for row in from_spark) == ordered(
        (c, int(at), int(at), int(depth)) for c, at, depth in lines
    )
    assert len({row.task for row in from_spark}) > 1
    same(spark, "SELECT * FROM coverage('reads', 'packed') WHERE coverage < 20", **files)
    same(spark, "SELECT * FROM bdg_coverage('READS', 'plain', 'blocks', 250)", **files)


def test_settings_regions_and_columns_as_arguments(spark, files, registered):
    settings = ["SET VARIABLE coverage_all_positions = true", "SET VARIABLE coverage_flag_mask = 'UNMAP'"]
    for setting in settings:
        spark.sql(setting)
    mutstore.spark.register(spark, **files, partition_bytes=9000)  # which keeps the settings
    near = "FROM coverage('reads', 'a') WHERE contigName = 'c' AND start <= 16400 AND end >= 100"
    expected = list(mutstore.sql(";".join([*settings, near]), **files).rows())
    both = "SELECT c.* FROM VALUES ('a'), ('bare') AS t(id), LATERAL coverage('reads', id, region => 'c:100-16400') c"
    assert ordered(spark.sql(both).collect()) == ordered(expected * 2)
    assert any(row[3] == 0 for row in expected)
    spark.sql("SET VARIABLE (coverage_all_positions, coverage_flag_mask) = (SELECT NULL, NULL)")
    same(spark, "SELECT * FROM coverage('reads', 'a')", **files)


def test_mistakes_come_with_our_message(spark, registered):
    for statement, words in [
        ("SELECT * FROM coverage('reads', 'nobody')", "the table has no sample 'nobody'"),
        ("SELECT * FROM coverage('other', 'a')", "no table of reads is named 'other'. There are: reads"),
        ("SELECT * FROM coverage('reads', 'a', 'blocks', 0)", "the window of coverage() must be a whole number"),
        ("CREATE TEMP VIEW v USING mutstore OPTIONS (path 'reads', regoin 'c')", "there is no option regoin"),
    ]:
        with pytest.raises(Exception, match=re.escape(words)):
            spark.sql(statement).collect()


def test_a_fault_on_an_executor_comes_with_our_message(spark, files):
    mutstore.spark.register(spark, reads=files["reads"])
    for source in ["reads WHERE sample = 'packed'", "coverage('reads', 'packed')"]:
        with pytest.raises(Exception, match="a CRAM cannot be read without its reference"):
            spark.sql(f"SELECT * FROM {source}").collect()


def test_the_store_is_read_at_one_version(spark, new_address, tmp_path):
    address = filled(new_address(), tmp_path)
    assert mutstore.spark.register(spark, store=address) == 2
    with mutstore.open(address) as store:
        store.load(write_fasta(tmp_path / "more.fasta", {"d": mutated(9)}), workers=1)
        store.withdraw("b", reason="mislabelled")
        calls = spark.sql("SELECT sample, date, mutation, key, fraction, depth FROM mutations")
        assert ordered(calls.collect()) == ordered(row[:6] for row in store.export(as_of=2).rows())
    assert calls.rdd.getNumPartitions() > 1
    for name in ("samples", "mutations", "depth", "unread"):
        same(spark, f"SELECT * FROM {name}", store=address, as_of=2)


def test_the_guide(spark, tmp_path, monkeypatch):
    filled(tmp_path / "mutstore.db", tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1], made := {})
    low = mutstore.sql("FROM coverage('reads', 'p07') WHERE coverage < 20", reads={"reads": "run/*.bam"})
    assert ordered(made["low"].collect()) == ordered(low.rows())
    with mutstore.open() as store:
        (frequency,) = store.frequency(substitution(100))
    assert ordered(made["site"].collect()) == [(frequency["count"], frequency["covered"])]
    pysam.index("run/p08.bam")
    assert ordered(made["near"].collect()) == ordered(
        (row[0], row[2]) for row in viewed("run/p08.bam", "virus:300-400")
    )
    spark.sql(re.search(r"`(CREATE TEMP VIEW.*?)`", GUIDE)[1])
    assert ordered(spark.sql("SELECT sample, position FROM near").collect()) == [("p07", 300), ("p08", 300)]
