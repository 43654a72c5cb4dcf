"""The dataset's methods equal the same things done to a list of pysam's reads."""

import pickle
import tempfile
from array import array
from collections import Counter

import pysam
import pytest

import mutstore
from mutstore.engine import shuffle
from tests.reads.building import Read, write_bam
from tests.reads.tools.untidy import LENGTHS, by_htslib, fields, listed, samtools, untidy_bam

WAYS = [(1, 1 << 20), (1, 1), pytest.param((2, 1), marks=pytest.mark.long)]


@pytest.fixture(scope="module")
def bam(tmp_path_factory):
    return untidy_bam(tmp_path_factory.mktemp("dataset") / "a.bam")


@pytest.fixture(params=WAYS, ids=str)
def reads(request, bam, monkeypatch):
    workers, split_size = request.param
    monkeypatch.setattr(shuffle, "HELD_IN_MEMORY", split_size)
    return mutstore.open_reads(bam, workers=workers, split_size=split_size)


def test_reads_are_those_of_htslib(bam):
    for our_read, pysam_read in zip(mutstore.open_reads(bam, workers=2, split_size=1), by_htslib(bam), strict=True):
        assert fields(our_read) == fields(pysam_read)
        flags = [name for name in dir(mutstore.Read) if "is_" in name]
        assert [getattr(our_read, name) for name in flags] == [getattr(pysam_read, name) for name in flags]
        assert our_read.end == (pysam_read.reference_end or our_read.start)
        pairs = [] if pysam_read.is_unmapped else pysam_read.get_aligned_pairs(matches_only=True)
        assert list(our_read.aligned()) == [(at, position - pysam_read.reference_start) for at, position in pairs]
        assert our_read.replace() == our_read == pickle.loads(pickle.dumps(our_read))


def test_changed_reads_are_read_back_by_htslib(bam, tmp_path):
    tags = {"XA": "text", "XB": -5, "XC": 2_000_000_000, "XD": 0.5, "XE": array("h", [-1, 2]), "XF": array("f", [1.5])}
    bases, cigar = "AC" * 40_000, "1M1I" * 40_000  # more operations than the CIGAR's own field holds
    changes = {"name": "n", "flags": 1, "contig": "d", "start": 7, "mapq": 3, "cigar": "1S2M", "mate_contig": "c"}
    changes |= {"mate_start": 9, "template_length": -4, "sequence": "ANT", "qualities": b"\1\2\3"}
    first = next(iter(mutstore.open_reads(bam))).replace(tags={"RG": None, **tags}, **changes)
    long = first.replace(sequence=bases, cigar=cigar, qualities=b"")
    unplaced = mutstore.open_reads(bam, workers=1).filter(lambda read: read.contig is None)
    unplaced.map(lambda read: [first, long], reorders=True).write(tmp_path / "b.bam")
    expected = [(*changes.values(), tags), ("n", 1, "d", 7, 3, cigar, "c", 9, -4, bases, b"", tags)]
    assert listed(by_htslib(tmp_path / "b.bam")) == listed(mutstore.open_reads(tmp_path / "b.bam")) == expected


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"end": 5}, "no field end"),
        ({"cigar": "999M"}, "a CIGAR of 999"),
        ({"cigar": "M"}, "is not a CIGAR"),
        ({"qualities": [1] * 999}, "999 qualities"),
        ({"contig": "x"}, "no contig x"),
        ({"start": -3}, "negative"),
        ({"name": "a\tb"}, "printable"),
        ({"mapq": 256}, "cannot change read"),
        ({"tags": {"XX": "a\nb"}}, "control character"),
        ({"tags": {"LONG": 1}}, "not the name of a tag"),
    ],
)
def test_a_change_that_would_break_a_read(bam, changes, cause):
    with pytest.raises(mutstore.UsageError, match=cause):
        next(iter(mutstore.open_reads(bam).filter(excl_flags="UNMAP"))).replace(**changes)


def test_filter_and_map(reads, bam, tmp_path):
    samtools("view", "-b", "-f", 3, "-F", 0x504, "-q", 30, "-o", tmp_path / "b.bam", bam)
    chosen = reads.filter(require_flags="PAIRED,PROPER_PAIR", excl_flags=0x504, min_mapping_quality=30)
    assert listed(chosen) == listed(expected := by_htslib(tmp_path / "b.bam"))
    doubled = chosen.filter(lambda read: read.start % 2).map(lambda read: None if read.is_reverse else (read, read))
    assert doubled.count() == 2 * sum(read.is_forward and read.reference_start % 2 == 0 for read in expected) > 0


def test_sorting_by_a_key_keeps_ties_in_order(reads, bam):
    every = listed(by_htslib(bam))
    assert listed(reads.sort("name")) == sorted(every, key=lambda read: read[0])
    assert listed(reads.sort(lambda read: -read.mapq)) == sorted(every, key=lambda read: -read[4])
    assert "SO:queryname" in reads.sort("name").header.text


def test_groups(reads, bam):
    expected = {key: [] for key in ("g", "h", None)}
    for read in listed(by_htslib(bam)):
        expected[read[-1].get("RG")].append(read)
    groups = reads.group_by(lambda read: read.read_group)
    assert [(key, listed(members)) for key, members in groups] == list(expected.items())
    assert list(groups.count().items()) == [(key, len(members)) for key, members in expected.items()]
    best = reads.group_by(lambda read: read.name).map(
        lambda name, members: members[0].replace(tags={"XN": len(members)})
    )
    sizes = Counter(read.query_name for read in by_htslib(bam))
    assert [(read.name, read.tags["XN"]) for read in best] == sorted(sizes.items())


def test_no_reads_at_all(tmp_path):
    reads = mutstore.open_reads(write_bam(tmp_path / "a.bam", LENGTHS, []), workers=1)
    assert list(reads.sort("name").sort().group_by(repr).map(lambda key, members: members)) == []
    assert (reads.count(), reads.group_by(repr).count()) == (0, {})


def test_nothing_is_read_or_written_for_a_header(bam, tmp_path):
    reads = mutstore.open_reads(bam).filter(lambda read: 1 / 0).mark_duplicates(metrics=tmp_path / "metrics.txt")
    assert reads.header.contigs == tuple(LENGTHS.items())
    assert not list(tmp_path.iterdir())


def test_a_failed_job_leaves_nothing(reads, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(TypeError) as failure:
        reads.sort("name").filter(lambda read: read.start + 1).write(tmp_path / "b.bam")
    assert "on read unplaced, in <lambda> at line" in failure.value.__notes__[0]
    assert not list(tmp_path.iterdir())


def test_a_dataset_is_not_replaced_by_one_of_its_parts(bam, tmp_path):
    mutstore.open_reads(bam, workers=1).write(folder := tmp_path / "a.adam")
    with pytest.raises(mutstore.UsageError, match="would change the input"):
        mutstore.open_reads(min(folder.glob("part-*"))).write(folder)


def test_a_number_names_a_contig_even_if_there_is_one_other(tmp_path):
    bam = write_bam(tmp_path / "a.bam", {"20": 100}, [])
    with pytest.raises(mutstore.UsageError, match="21 is not a contig"):
        mutstore.open_reads(bam, intervals="21").count()


def test_misuse(bam):
    reads = mutstore.open_reads(bam, workers=1)
    for action, cause in [
        (reads.map(lambda read: read.replace(start=1)).count, "out of coordinate order"),
        (reads.map(lambda read: read.name).count, "must return a read"),
        (reads.sort(lambda read: float("nan")).count, "a key must be"),
        (reads.group_by(lambda read: []).count, "a key must be"),
        (lambda: reads.write(bam), "is also an input"),
        (lambda: reads.mark_duplicates(bam.parent / "b.bam").write(bam.parent / "b.bam"), "would both write"),
        (lambda: reads.write("-", "bam"), "standard output"),
        (lambda: reads.sort("size"), "cannot sort by"),
        (mutstore.open_reads().count, "name from 1 to"),
    ]:
        with pytest.raises(mutstore.UsageError, match=cause):
            action()


@pytest.mark.parametrize("split_size", [1, 1 << 20])
@pytest.mark.parametrize("sort", [True, False])
def test_several_inputs_with_other_contig_orders_and_clashing_groups(bam, tmp_path, split_size, sort):
    second = untidy_bam(tmp_path / "b.bam", 2, lengths={"d": 300, "c": 400}, sample="other", sort=sort)
    third = untidy_bam(tmp_path / "c.bam", 3, lengths={"d": 300}, sample="other")
    expected = listed(by_htslib(bam))
    for read in listed(by_htslib(second) + by_htslib(third)):
        expected.append((*read[:-1], {"RG": "g.1"}) if read[-1] == {"RG": "g"} else read)
    if sort:
        expected.sort(key=lambda read: (read[2] or "z", read[3] or 0))
    reads = mutstore.open_reads(bam, [second, third], workers=2, split_size=split_size)
    reads.write(tmp_path / "joined.bam")
    assert listed(by_htslib(tmp_path / "joined.bam")) == expected
    assert "g is now g.1" in reads.notes[0]
    with pysam.AlignmentFile(tmp_path / "joined.bam") as file:
        assert {line["ID"]: line["SM"] for line in file.header["RG"]} == {"g": "s", "h": "t", "g.1": "other"}
        assert file.header["HD"]["SO"] == ("coordinate" if sort else "unsorted")
        assert str(file.header).startswith(reads.header.text)
    samtools("index", third)
    on_d = mutstore.open_reads(bam, second, third, intervals="d", split_size=split_size)
    assert listed(on_d) == [read for read in expected if read[2] == "d"]


def test_inputs_of_different_references_are_refused(bam, tmp_path):
    other = write_bam(tmp_path / "b.bam", {"c": 401}, [Read(1, "1M", "A")])
    with pytest.raises(mutstore.InputError, match=r"length of its contig c is 401, but 400 in .*a\.bam"):
        mutstore.open_reads(bam, other).count()
