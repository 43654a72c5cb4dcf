"""ADAM Parquet, judged by a twin that works from samtools' text, by DuckDB and by the Avro library."""

import gzip
import random
import shutil
import struct

import duckdb
import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pysam
import pytest

import mutstore
from mutstore.errors import InputError
from tests.needs import real_data
from tests.reads.building import operations, write_blocks
from tests.reads.tools.converting import HEADER, TAGS, bam_of, convert, header_seen, samtools, seen, simulated_lines

OLDER = {
    "referenceName": "contigName", "originalStart": "oldPosition", "mappingQuality": "mapq", "qualityScores": "qual",
    "originalCigar": "oldCigar", "originalQualityScores": "origQual", "readGroupId": "recordGroupName",
    "readGroupSampleId": "recordGroupSample", "mateReferenceName": "mateContigName", "insertSize": "inferredInsertSize",
}  # fmt: skip
ROW = {"referenceName": "one", "start": 9, "cigar": "4M", "readName": "r", "sequence": "ACGT", "readMapped": True}
ROW |= {"primaryAlignment": True}


@pytest.fixture(scope="module")
def bam(tmp_path_factory):
    return bam_of(tmp_path_factory.mktemp("reads") / "in.bam", simulated_lines(2, 600))


@pytest.fixture(scope="module")
def adam(bam):
    return convert(bam, bam.with_suffix(".adam"), "--split-size", 1, "--workers", 2)


def naive_row(line):
    name, flag, contig, position, quality, cigar, mate, mate_position, length, bases, qualities, *tags = line.split(
        "\t"
    )
    flag, placed, steps = int(flag), contig != "*", operations(cigar)
    values = {tag[:2]: tag[5:] for tag in tags}
    inner = [n for n, (_, kind) in enumerate(steps) if kind != "H"] or [0]
    bits = {"readPaired": 1, "properPair": 2, "readNegativeStrand": 16, "mateNegativeStrand": 32}
    bits |= {"secondaryAlignment": 256, "failedVendorQualityChecks": 512, "duplicateRead": 1024}
    return {name: bool(flag & bit) for name, bit in (bits | {"supplementaryAlignment": 2048}).items()} | {
        "referenceName": contig if placed else None,
        "start": int(position) - 1 if placed else None,
        "end": int(position) - 1 + sum(n for n, kind in steps if kind in "MDN=X") if placed else None,
        "originalStart": int(values["OP"]) - 1 if "OP" in values else None,
        "mappingQuality": int(quality) if placed and quality != "255" else None,
        "readName": name,
        "sequence": bases,
        "cigar": cigar,
        "qualityScores": None if qualities == "*" else qualities,
        "originalCigar": values.get("OC"),
        "originalQualityScores": values.get("OQ"),
        "mismatchingPositions": values.get("MD"),
        "basesTrimmedFromStart": sum(n for n, _ in steps[: inner[0]]),
        "basesTrimmedFromEnd": sum(n for n, _ in steps[inner[-1] + 1 :]),
        "readMapped": not flag & 4,
        "mateMapped": flag & 9 == 1,
        "primaryAlignment": not flag & 256,
        "readGroupId": values.get("RG"),
        "readGroupSampleId": "Zoë" if values.get("RG") == "a" else None,
        "mateReferenceName": {"*": None, "=": contig}.get(mate, mate),
        "mateAlignmentStart": int(mate_position) - 1 if int(mate_position) else None,
        "insertSize": int(length) or None,
        "readInFragment": flag >> 7 & 1,
        "attributes": "\t".join(tag for tag in tags if tag[:2] not in ("OP", "OC", "OQ", "MD")) or None,
    }


def avro(path):
    with path.open("rb") as file:
        return [{key: value for key, value in row.items() if value not in (None, [])} for row in fastavro.reader(file)]


def write_avro(path, rows):
    fields = [{"name": name, "type": ["null", "string", "long"]} for name in rows[0]]
    with path.open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "Other", "fields": fields}, rows)


def rewritten(adam, folder, table, **options):
    """The dataset as another program leaves it, with these rows."""
    shutil.copytree(adam, folder, ignore=shutil.ignore_patterns("part-*"), dirs_exist_ok=True)
    pq.write_table(table, folder / "rows.parquet", **options)
    return folder


def test_rows_are_those_of_the_twin(bam, adam):
    assert len(list(adam.glob("part-*"))) > 1
    cursor = duckdb.connect().execute("select * from read_parquet(?)", [f"{adam}/*.parquet"])
    names = [column[0] for column in cursor.description]
    rows = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
    assert rows == list(map(naive_row, samtools("view", bam).splitlines()))
    schema = pq.read_schema(next(adam.glob("part-*")))
    assert [str(schema.field(name).type) for name in ("start", "mappingQuality", "cigar")] == [
        "int64",
        "int32",
        "string",
    ]


def test_the_header_is_in_avro_files(adam):
    assert avro(adam / "_references.avro") == [
        {"name": "one", "length": 3000, "assembly": "made-up", "species": "Nessie", "index": 0},
        {"name": "two", "length": 2000, "index": 1},
    ]
    group = {"id": "a", "sampleId": "Zoë", "library": "l1", "platform": "ILLUMINA", "predictedMedianInsertSize": 300}
    assert avro(adam / "_readGroups.avro") == [group | {"runDateEpoch": 1577930645000}, {"id": "b"}]
    step = {"id": "p", "programName": "simulator", "commandLine": "simulate --all", "version": "1"}
    assert avro(adam / "_processingSteps.avro") == [step]


@pytest.mark.parametrize(("size", "workers"), [pytest.param(1, 2, marks=pytest.mark.long), ("16M", 1)])
def test_the_round_trip_keeps_header_and_records(bam, adam, tmp_path, size, workers):
    back = convert(adam, tmp_path / "back.bam", "--split-size", size, "--workers", workers)
    assert (header_seen(back), seen(back)) == (HEADER, seen(bam))
    with pysam.AlignmentFile(back) as converted, pysam.AlignmentFile(bam) as by_htslib:
        assert [read.bin for read in converted] == [read.bin for read in by_htslib]


def test_rare_records_come_back_byte_for_byte(tmp_path):
    lines = [
        f"long\t0\tone\t1\t9\t{'1M1I' * 33000}\t*\t0\t0\t{'AC' * 33000}\t*\tXa:i:1",
        "floats\t4\t*\t0\t0\t*\t*\t0\t0\t*\t*\tXa:f:0.123456789\tXb:B:f,16777215,1e-45,inf\tXc:d:0.1",
        "unmapped\t4\tone\t5\t0\t9M\t*\t0\t0\tACG\tIII",
        "other-types\t4\t*\t0\t0\t*\t*\t0\t0\tAC\t**\tOP:Z:x\tMD:i:1\tRG:Z:absent",
        "empty\t4\t*\t0\t0\t*\t*\t0\t0\t*\t*\tMD:Z:",
    ]
    source = bam_of(tmp_path / "in.bam", [line.replace("9M", "3M") for line in lines])
    content = gzip.decompress(source.read_bytes()).replace(b"unmapped\0\x30", b"unmapped\0\x90")
    write_blocks(source, content, 60_000)
    back = convert(convert(source, tmp_path / "x.adam"), tmp_path / "back.bam")
    assert gzip.decompress(back.read_bytes()) == content
    assert pq.read_table(tmp_path / "x.adam")["attributes"][0].as_py() == "Xa:i:1"


def test_no_reads_and_no_contigs(tmp_path):
    source = bam_of(tmp_path / "in.bam", [], "@HD\tVN:1.6\n")
    back = convert(convert(source, tmp_path / "x.parquet"), tmp_path / "back.bam")
    assert (header_seen(back), seen(back)) == ("@HD\tVN:1.6\n", [])


def test_a_dataset_of_an_older_adam(bam, adam, tmp_path):
    table = pq.read_table(adam).drop_columns("secondaryAlignment")
    table = table.rename_columns([OLDER.get(name, name) for name in table.column_names])
    pq.write_table(table[:500], tmp_path / "part-r-9.gz.parquet", row_group_size=170, compression="gzip")
    pq.write_table(table[500:], tmp_path / "part-r-10.gz.parquet")
    contigs = [{"contigName": name, "contigLength": 3000, "referenceIndex": n} for n, name in enumerate(["one", "two"])]
    write_avro(tmp_path / "_seqdict.avro", contigs[::-1])
    write_avro(tmp_path / "_rgdict.avro", [{"name": "a", "sample": "s", "runDateEpoch": 86_400_000}])
    back = convert(tmp_path, bam.with_name("older.bam"), "--split-size", "20K")
    expected = seen(bam)
    for read in expected:  # only a mapped row says that it is secondary by not being primary
        read[1] = str(int(read[1]) & ~(0x100 if int(read[1]) & 4 else 0))
    assert seen(back) == expected
    assert header_seen(back).splitlines()[1:] == [
        "@SQ\tSN:one\tLN:3000", "@SQ\tSN:two\tLN:3000", "@RG\tID:a\tSM:s\tDT:1970-01-02T00:00:00+00:00"
    ]  # fmt: skip


def test_rewritten_rows_and_groups_outweigh_the_stored_header(bam, tmp_path):
    adam = convert(bam, tmp_path / "sorted.adam", "--sort")
    assert "SO:coordinate" in header_seen(convert(adam, tmp_path / "back.bam"))
    folder = rewritten(adam, tmp_path / "edited", pa.Table.from_pylist([ROW | {"readGroupId": "a"}]))
    back = convert(folder, tmp_path / "back.bam")
    assert header_seen(back) == HEADER
    assert seen(back) == [["r", "0", "one", "10", "255", "4M", "*", "0", "0", "ACGT", "*", "RG:Z:a"]]
    write_avro(folder / "_readGroups.avro", [{"id": "a", "sampleId": "renamed"}])
    assert "@RG\tID:a\tSM:renamed\n" in header_seen(convert(folder, tmp_path / "back.bam"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"referenceName": "three"}, "referenceName three is not among"),
        ({"start": 1 << 31}, "start is outside"),
        ({"start": (1 << 31) - 2}, "the CIGAR is malformed, or reaches past"),
        ({"mappingQuality": 256}, "mappingQuality is outside"),
        ({"readName": "r" * 255}, "the read name is longer"),
        ({"cigar": "4"}, "the CIGAR is malformed"),
        ({"cigar": "5M"}, "the CIGAR and the sequence differ"),
        ({"sequence": "AC T"}, "the sequence holds"),
        ({"qualityScores": "III"}, "the qualities are not"),
        ({"qualityScores": "II I"}, "the qualities are not"),
        *(
            ({"attributes": tag}, "an attribute")
            for tag in ("NM:i:1.5", "NM:i:4294967296", "XB:B:c,128", "XA:A:", "NM")
        ),
    ],
)
def test_a_malformed_row_is_named(adam, tmp_path, change, cause):
    table = pa.Table.from_pylist([dict.fromkeys(change) | ROW] * 6 + [ROW | change])
    folder = rewritten(adam, tmp_path / "bad", table, row_group_size=4)
    assert f"rows.parquet: record 7: {cause}" in convert(folder, tmp_path / "out.bam", "--split-size", 250, status=1)
    assert not (tmp_path / "out.bam").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"XaZabc\0", b"XaZabcd", "a tag is damaged"),
        (b"XaZabc", b"XaZa\tc", "a tag is damaged or holds a tab"),
        (b"Bc\1\0\0\0", b"Bc" + struct.pack("<I", (1 << 32) - 1), "a tag is damaged"),
        (b"XaZabc", b"XaZa\xffc", "its name or a tag is not UTF-8"),
        (b"]]]", b"]^]", "a base quality is above 93"),
    ],
)
def test_a_record_that_text_cannot_hold_is_named(tmp_path, old, new, cause):
    unplaced = "r\t4\t*\t0\t0\t*\t*\t0\t0\tACG\t"
    source = bam_of(tmp_path / "in.bam", [unplaced + "III"] * 6 + [unplaced + "~~~\tXb:B:c,1\tXa:Z:abc"])
    write_blocks(source, gzip.decompress(source.read_bytes()).replace(old, new), 100)
    message = convert(source, tmp_path / "out.adam", "--split-size", 1, status=1)
    assert f"record 7 to {tmp_path}/out.adam: {cause}" in message


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("part-r-00001.zstd.parquet", None, "it lacks part-r-00001"),
        ("part-r-00001.zstd.parquet", lambda content: content[:-9], "00001.zstd.parquet: the file is damaged"),
        ("part-r-00000.zstd.parquet", lambda content: content[:500] + bytes(9) + content[509:], "is damaged"),
        ("_references.avro", None, "there is no _references.avro"),
        ("_readGroups.avro", None, "there is no _readGroups.avro"),
        ("_readGroups.avro", lambda content: content[:-30], "_readGroups.avro: the file is damaged"),
    ],
)
def test_a_damaged_dataset_is_refused(adam, tmp_path, name, damage, cause):
    path = shutil.copytree(adam, tmp_path / "copy") / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert cause in convert(path.parent, tmp_path / "out.bam", status=1)


def test_a_column_that_reads_need_is_not_taken_as_null(adam, tmp_path):
    folder = rewritten(adam, tmp_path / "bad", pa.Table.from_pylist([ROW]).drop_columns("primaryAlignment"))
    assert "lack the columns primaryAlignment" in convert(folder, tmp_path / "out.bam", status=1)


def test_only_an_earlier_dataset_is_replaced(bam, adam, tmp_path):
    output = convert(bam, shutil.copytree(adam, tmp_path / "out.adam"))
    assert len(list(output.glob("part-*"))) == 1
    assert seen(convert(next(output.glob("part-*")), tmp_path / "part.bam")) == seen(bam)
    assert "would change the input" in convert(output, output, status=2)
    (output / "notes.txt").touch()
    assert "it holds notes.txt" in convert(bam, output, status=2)


@pytest.mark.long
def test_attributes_are_refused_or_read_as_samtools_reads_them(adam, tmp_path):
    rng, taken = random.Random(1), 0
    for _ in range(300):
        tag = rng.choice(TAGS[:16])
        at = rng.randrange(5, len(tag) + 1)
        tag = tag[:at] + rng.choice(["", ",", "-", "9", "99999999999999999999", "x"]) + tag[at + rng.randrange(2) :]
        folder = rewritten(adam, tmp_path / "rows", pa.Table.from_pylist([ROW | {"attributes": tag}]))
        try:
            mutstore.open_reads(folder, workers=1).write(tmp_path / "ours.bam")
        except InputError:
            continue
        if ":H:" not in tag:
            by_htslib = bam_of(tmp_path / "theirs.bam", [f"r\t0\tone\t10\t255\t4M\t*\t0\t0\tACGT\t*\t{tag}"])
            assert seen(tmp_path / "ours.bam") == seen(by_htslib)
            taken += 1
    assert taken > 50


@pytest.mark.long
def test_every_real_bam_comes_back(tmp_path):
    sources = sorted(real_data().glob("**/*.bam"))
    assert sources
    for source in sources:
        back = convert(convert(source, tmp_path / "x.adam", "--split-size", "1M"), tmp_path / "back.bam")
        expected = seen(source)
        for read in expected:
            read[4] = "0" if read[2] == "*" else read[4]
            read[1] = read[1] if int(read[1]) & 1 else str(int(read[1]) & ~0x48)
        assert (header_seen(back), seen(back)) == (header_seen(source), expected), source
