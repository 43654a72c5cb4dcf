"""What each Spark task would do, done here with no Spark session."""

import gzip
import pickle
import random
import subprocess
import sys
from array import array
from functools import partial

import pysam
import pytest

import mutstore
from mutstore.errors import InputError, StoreError
from mutstore.sql_tables import spark_coverage
from mutstore.sql_tables.coverage_table import coverage_for_call, coverage_rows
from mutstore.sql_tables.reads_table import ReadsTable
from mutstore.sql_tables.spark_coverage import coverage_shares
from mutstore.sql_tables.spark_tables import SparkReadsTable, SparkStoreTable, StoreVersion
from mutstore.store.config import choose_store
from tests.builders import mutated, new_store, write_fasta, write_sheet
from tests.query.test_sql_store import filled
from tests.reads.building import Read, random_bases, write_bam, write_blocks, write_cram
from tests.reads.depth.judges import LENGTHS, samtools_depth, simulated_bam

SAM_COLUMNS = ["name", "flags", "mapq", "cigar", "sequence"]


def rows(batches):
    return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]


def done(tasks, columns):
    return [row for task in tasks for row in rows(pickle.loads(pickle.dumps(task))(list(columns)))]


def viewed(path, *words):
    lines = (line.split("\t") for line in pysam.view(str(path), *map(str, words)).splitlines())
    return [(f[0], int(f[1]), int(f[4]), *(None if text == "*" else text for text in (f[5], f[9]))) for f in lines]


def table_of(path, size, reference=None):
    return SparkReadsTable(ReadsTable([path], reference, 1), size)


def reblocked(path, block_size):
    return write_blocks(path.with_name("bare.bam"), gzip.decompress(path.read_bytes()), block_size)


@pytest.fixture(scope="module")
def bam(tmp_path_factory):
    return simulated_bam(tmp_path_factory.mktemp("reads") / "a.bam", 0, all_bases=True)


@pytest.mark.parametrize("block_size", [53, 300])
def test_a_bam_without_an_index_is_split(bam, block_size):
    tasks = table_of(reblocked(bam, block_size), 2500).tasks(None, None)
    assert len(tasks) > 3
    assert done(tasks, SAM_COLUMNS) == viewed(bam)


def test_a_region_is_that_of_samtools(bam):
    table = table_of(bam, 1000)
    for region in ["c:16300-16400", "HLA-A*01:01", "empty"]:
        assert done(table.tasks("a", region), SAM_COLUMNS) == viewed(bam, region)
    assert len(table.tasks("a", "empty")) == 0 < len(table.tasks("a", "HLA-A*01:01")) < len(table.tasks("a", None))


@pytest.mark.long
@pytest.mark.parametrize("block_size", [53, 500, 4000])
def test_records_inside_a_tag_never_become_rows(bam, tmp_path, block_size):
    content = gzip.decompress(bam.read_bytes())
    decoys = content[content.rindex(b"last\0") + 9 :][:600]
    with pysam.AlignmentFile(bam) as reads, pysam.AlignmentFile(tmp_path / "b.bam", "wb", template=reads) as copy:
        for read in reads:
            read.set_tag("XX", array("B", decoys))
            copy.write(read)
    tasks = table_of(reblocked(tmp_path / "b.bam", block_size), 5000).tasks(None, None)
    assert len(tasks) > 1
    assert done(tasks, SAM_COLUMNS) == viewed(bam)


def test_a_damaged_or_changed_bam_fails(bam):
    table = table_of(path := reblocked(bam, 300), 2500)
    tasks, content = table.tasks(None, None), path.read_bytes()
    path.write_bytes(content[:9000] + bytes(40) + content[9040:])
    with pytest.raises(InputError, match="truncated or damaged"):
        done(table.tasks(None, None), ["name"])
    reblocked(bam, 400)
    with pytest.raises(InputError, match="has changed"):
        done(tasks, ["name"])


@pytest.mark.long
def test_a_cram_is_split_and_a_sam_is_not(bam, tmp_path):
    genome = {name: random_bases(length) for name, length in LENGTHS.items()}
    cram = write_cram(tmp_path / "a.cram", bam, genome, "--output-fmt-option", "seqs_per_slice=40")
    table, fasta = table_of(cram, cram.stat().st_size // 3, cram.with_suffix(".fa")), cram.with_suffix(".fa")
    assert len(tasks := table.tasks(None, None)) > 2
    assert done(tasks, SAM_COLUMNS) == viewed(cram, "-T", fasta, "--input-fmt-option", "decode_md=0")
    assert done(table.tasks(None, "c:32000-33000"), ["name"]) == [row[:1] for row in viewed(bam, "c:32000-33000")]
    assert len(tasks := table_of(bam.with_name("plain.sam"), 100).tasks(None, None)) == 1
    assert done(tasks, SAM_COLUMNS) == viewed(bam)


def call_of(path, kind="blocks", window=None, everywhere=None, reference=None):
    return coverage_for_call(ReadsTable([path], reference, 1), path.stem, kind, window, None, everywhere, None)


def shared(whole, size, region=None):
    shares = coverage_shares(whole, region, size)
    return sorted(row for share in shares for row in rows(pickle.loads(pickle.dumps(share)).batches())), len(shares)


@pytest.mark.long_after(4)
@pytest.mark.parametrize("everywhere", ["true", "false", "2"])
@pytest.mark.parametrize(("kind", "window"), [("blocks", None), ("blocks", "37"), ("bases", None), ("bases", "40000")])
@pytest.mark.parametrize("seed", range(4))
def test_the_shares_of_coverage_hold_each_row_once(tmp_path, seed, kind, window, everywhere):
    chance = random.Random(seed)
    lengths = {"a": 30, "empty": 20, "b": 600, "bare": 500, "c": 25, "d": 300}
    cigars = ["20M", "90M", "5M200N5M", "4M3D4M", "7S", "2D9M"]
    places = [(name, chance.randint(1, lengths[name])) for name in chance.choices("abbbcdd", k=25)]
    reads = [Read(place, chance.choice(cigars), "*", contig=name) for name, place in places]
    pysam.index(str(path := write_bam(tmp_path / "a.bam", lengths, reads)))
    whole, size = call_of(path, kind, window, everywhere), path.stat().st_size // chance.randint(6, 14)
    expected = sorted(rows(coverage_rows(whole)))
    shared_rows, count = shared(whole, size)
    assert count > 5
    assert shared_rows == expected
    start = chance.randint(1, 400)
    touching = [row for row in expected if row[0] == "b" and row[1] <= start + 250 and row[2] >= start]
    assert shared(whole, size, f"b:{start}-{start + 250}")[0] == touching


def test_shared_bases_are_those_of_samtools(bam):
    lines = (line.split("\t") for line in samtools_depth(bam).splitlines())
    expected = sorted((contig, int(at), int(at), int(depth)) for contig, at, depth in lines)
    assert shared(call_of(bam, "bases"), bam.stat().st_size // 4)[0] == expected
    assert shared(call_of(reblocked(bam, 5000), "bases"), 100) == (expected, 1)


def test_a_share_that_is_too_large_is_refused(bam, monkeypatch):
    monkeypatch.setattr(spark_coverage, "MOST_PACKED", 1000)
    (share,) = coverage_shares(call_of(reblocked(bam, 5000), "bases"), None, 100)
    with pytest.raises(InputError, match="Index the file"):
        list(spark_coverage.packed_batches(share))


def read_whole(version, name, sample=None, region=None):
    table = SparkStoreTable(version, name, cores=2)
    return list(table.columns), done(table.tasks(sample, region), table.columns)


@pytest.mark.long_on_cassandra
def test_the_store_stays_at_one_version_until_a_purge(new_address, tmp_path):
    address = filled(new_address(), tmp_path)
    with mutstore.open(address) as store:
        version = StoreVersion(choose_store(address, None), None)
        table = partial(mutstore.sql, store=address, as_of=2)
        planned = SparkStoreTable(version, "mutations", cores=2).tasks(None, None)
        sheet = write_sheet(tmp_path / "more.tsv", [("d", "x", "y")], ("sample", "Country", "SOURCE"))
        store.load(write_fasta(tmp_path / "more.fasta", {"d": mutated(9)}), metadata=sheet, workers=1)
        store.withdraw("b", reason="mislabelled")
        for name in ("samples", "mutations", "depth", "unread"):
            expected = table(f"FROM {name}")
            assert read_whole(version, name) == (list(expected.columns), list(expected.rows()))
        assert read_whole(version, "mutations", "c", "virus:704")[1] == list(
            table("FROM mutations WHERE kind = 'DEL'").rows()
        )
        newest = mutstore.sql("FROM samples", store=address)
        assert read_whole(StoreVersion(choose_store(address, None), None), "samples") == (
            list(newest.columns),
            list(newest.rows()),
        )
        store.purge("c", reason="no consent")
    with pytest.raises(StoreError, match=r"purged after it was registered\. Call"):
        done(planned, ["sample"])


def test_an_empty_store_stays_empty_and_a_replaced_one_is_refused(tmp_path):
    genomes = write_fasta(tmp_path / "genomes.fasta", {"a": mutated(9)})
    for name in ("one.db", "two.db"):
        with new_store(tmp_path / name, tmp_path) as store:
            empty = StoreVersion(tmp_path / name, None)
            store.load(genomes, workers=1)
        assert read_whole(empty, "samples")[1] == []
    version = StoreVersion(tmp_path / "one.db", None)
    (tmp_path / "two.db").replace(tmp_path / "one.db")
    with pytest.raises(StoreError, match="was replaced"):
        read_whole(version, "unread")


def test_without_pyspark_the_import_says_what_to_install():
    script = "import sys; sys.modules['pyspark'] = None; import mutstore.spark"
    stderr = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert stderr.endswith("mutstore.spark needs Spark. In mutstore's clone, run: pip install '.[spark]'\n")
