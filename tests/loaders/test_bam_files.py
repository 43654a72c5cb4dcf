"""Names, contigs, indexes, references and damage."""

import gzip
import lzma
import os
import random

import pysam
import pytest

from mutstore.errors import InputError
from mutstore.genome.reference import Reference
from tests.reads.building import (
    Read,
    digests,
    load,
    random_bases,
    read_of,
    simulated_reads,
    write_bam,
    write_blocks,
    write_cram,
    write_sam,
)

GENOME = random_bases(300)
REFERENCE = Reference.from_sequences({"c": GENOME})
READ = read_of(GENOME, 11, "20M")


@pytest.mark.parametrize(
    ("groups", "options", "name"),
    [
        ({}, {}, "p07"),
        ({"1": "", "2": ""}, {}, "p07"),
        ({"1": "sample"}, {}, "p07"),
        ({"1": "Hong Kong/1", "2": "Hong Kong/1", "3": ""}, {}, "Hong Kong/1"),
        ({"1": "x"}, {"sample": "given"}, "given"),
    ],
)
def test_the_name_of_a_lone_sample(tmp_path, groups, options, name):
    outcome = load(write_bam(tmp_path / "p07.bam", {"c": 300}, [READ], groups), REFERENCE, **options)
    assert outcome.samples[name].depth().sum() == 20


def test_several_samples_in_one_file(tmp_path):
    reads = [READ._replace(group=group) for group in ["1", "10", "2", "", "undeclared"]]
    path = write_bam(tmp_path / "a.bam", {"c": 300}, reads, {"2": "y", "10": "x", "1": "x", "3": "z"})
    outcome = load(path, REFERENCE)
    assert {name: sample.depth().max() for name, sample in outcome.samples.items()} == {"x": 2, "y": 1, "z": 0}
    assert [rejected.place for rejected in outcome.rejected] == ["2 of its reads"]
    with pytest.raises(InputError, match="`sample=` names one sample, but this file holds y, x, z"):
        load(path, REFERENCE, sample="one")


@pytest.mark.parametrize("reads", [[], [Read(0, "*", "ACGT", flag=4, contig="*"), READ._replace(flag=4)]])
@pytest.mark.parametrize("suffix", [".bam", ".sam", ".cram"])
def test_a_file_without_mapped_reads_is_an_unread_sample(tmp_path, reads, suffix):
    path = write_bam(tmp_path / "a.bam", {"c": 300}, reads)
    write_cram(tmp_path / "a.cram", path, {"c": GENOME})
    outcome = load(path.with_suffix(suffix), REFERENCE)
    assert [found.pieces for found in outcome.only.found] == [[]]
    assert outcome.notes == ["no mapped read of a passes the filters, so every site is unread"]


@pytest.mark.parametrize("suffix", [".bam", ".cram"])
def test_aliases_odd_names_and_unused_contigs(tmp_path, suffix):
    sequences = {"decoy": "ACGTACGT", "HLA-A*01:01": GENOME, "bare": "TTGA"}
    reference = Reference.from_sequences({"x:1-2": GENOME, "bare": "TTGA"}, {"HLA-A*01:01": "x:1-2"})
    lengths = {name: len(bases) for name, bases in sequences.items()}
    path = write_bam(tmp_path / "a.bam", lengths, [READ._replace(contig="HLA-A*01:01")])
    write_cram(tmp_path / "a.cram", path, sequences)
    sample = load(path.with_suffix(suffix), reference).only
    assert (sample.unread("x:1-2"), sample.unread("bare"), sample.calls()) == ([(1, 10), (31, 300)], [(1, 4)], {})


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ({"chrc": 300}, "contig chrc is not in the reference, which has c.*alias 'chrc=c'"),
        ({"gene": 120}, "No contig there has its 120 bases, so align the reads to the store's reference$"),
        ({"c": 301}, "contig c has 301 bases here, but 300 in the reference"),
        ({"c": 300, "alias": 300}, "reads on both c and alias"),
    ],
)
def test_contigs_that_do_not_fit(tmp_path, lengths, message):
    path = write_bam(tmp_path / "a.bam", lengths, [READ._replace(contig=contig) for contig in lengths])
    with pytest.raises(InputError, match=message):
        load(path, Reference.from_sequences({"c": GENOME}, {"alias": "c"}))


@pytest.mark.parametrize("options", [[], ["--output-fmt-option", "multi_seq_per_slice=1"]])
@pytest.mark.parametrize(
    ("sequences", "message"),
    [
        ({"c": GENOME[:15] + "N" + GENOME[16:]}, "contig c was compressed against another sequence"),
        ({"c": GENOME + "A"}, "contig c has 300 bases here, but 301"),
        ({"renamed": GENOME}, "contig c is not in the reference.*mutstore alias"),
    ],
)
def test_a_cram_is_decoded_against_the_stores_reference_alone(
    tmp_path, monkeypatch, capfd, options, sequences, message
):
    source = write_sam(tmp_path / "a.sam", {"d": 300, "c": 300}, [READ._replace(contig="d"), READ])
    path = write_cram(tmp_path / "a.cram", source, {"d": GENOME, "c": GENOME}, *options)
    # The right sequence is on offer both where the header points and through the environment.
    with pysam.AlignmentFile(path) as file:
        (tmp_path / file.header["SQ"][1]["M5"]).write_text(GENOME)
    monkeypatch.setenv("REF_PATH", f"{tmp_path}/%s")
    capfd.readouterr()
    with pytest.raises(InputError, match=message):
        load(path, Reference.from_sequences({"d": GENOME} | sequences))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("version", ["2.1", "3.0", "3.1"])
def test_cram_versions(tmp_path, whole, version):
    path = write_cram(tmp_path / "a.cram", whole, {"c": GENOME}, "-O", f"cram,version={version},seqs_per_slice=200")
    assert digests(load(path, REFERENCE, workers=2)) == digests(load(whole, REFERENCE))


@pytest.mark.parametrize("options", [{}, pytest.param({"mark_duplicates": True}, marks=pytest.mark.long)])
def test_a_cram_that_holds_another_reference_is_remarked(tmp_path, options):
    source = write_sam(tmp_path / "a.sam", {"c": 300}, [READ])
    path = write_cram(tmp_path / "a.cram", source, {"c": GENOME}, "-O", "cram,embed_ref=1")
    notes = load(path, Reference.from_sequences({"c": GENOME[::-1]}), **options).notes
    assert any(note.startswith("its header gives contig c another MD5 checksum") for note in notes)


def test_a_stale_index_is_not_read(tmp_path):
    path = write_bam(tmp_path / "a.bam", {"c": 300}, [READ])
    pysam.index(str(path))
    write_bam(path, {"c": 300}, [READ] * 5000)
    os.utime(path, (0, 0))
    assert load(path, REFERENCE, 1, workers=2).only.depth().max() == 5000


def test_other_wrappings(tmp_path):
    path = write_bam(tmp_path / "a.bam", {"c": 300}, [READ])
    bam, sam = path.read_bytes(), path.with_suffix(".sam").read_bytes()
    bgzipped = write_blocks(tmp_path / "a.sam.gz", sam, 100).read_bytes()
    for content in (bgzipped, lzma.compress(sam), gzip.compress(bam), gzip.decompress(bam)):
        (tmp_path / "other").write_bytes(content)
        assert digests(load(tmp_path / "other", REFERENCE, sample="a")) == digests(load(path, REFERENCE))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = write_bam(tmp_path_factory.mktemp("whole") / "a.bam", {"c": 300}, simulated_reads(1, GENOME, 600))
    write_cram(path.with_suffix(".cram"), path, {"c": GENOME})
    path.with_suffix(".gz").write_bytes(gzip.compress(path.with_suffix(".sam").read_bytes()))
    write_blocks(path.with_suffix(".bgz"), path.with_suffix(".sam").read_bytes(), 5000)
    return path


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        (".bam", lambda content: content[:-28]),
        (".bam", lambda content: content[:-3000]),
        (".bam", lambda content: content[:-3000] + content[-28:]),
        (".bam", lambda content: content[:30]),
        (".bam", lambda content: flipped(content, len(content) // 2)),
        (".bam", lambda content: flipped(content, len(content) - 34)),  # a CRC
        (".bam", lambda content: content[:-32] + bytes(4) + content[-28:]),  # a full block that claims to be empty
        (".cram", lambda content: content[:-38]),
        (".cram", lambda content: content[:-3000]),
        (".cram", lambda content: content[:40]),
        (".cram", lambda content: flipped(content, len(content) // 2)),
        (".gz", lambda content: content[:-3000]),
        (".bgz", lambda content: content[:-28]),
        (".sam", lambda content: content[: content.rindex(b"\t") - 2]),
        (".sam", lambda content: content.replace(b"\tc\t", b"\tundeclared\t", 1)),
    ],
)
def test_damage_is_an_error_that_names_the_file(tmp_path, whole, capfd, suffix, damage):
    path = tmp_path / f"broken{suffix}"
    path.write_bytes(damage(whole.with_suffix(suffix).read_bytes()))
    with pytest.raises(InputError, match=rf"broken\{suffix}: the file is truncated or damaged \(.+\)"):
        load(path, REFERENCE, 30_000, workers=2)
    assert capfd.readouterr() == ("", "")


def test_a_bam_that_ends_inside_a_record(tmp_path, whole):
    path = write_blocks(tmp_path / "a.bam", gzip.decompress(whole.read_bytes())[:-5], 5000)
    with pytest.raises(InputError, match="it ends inside a record"):
        load(path, REFERENCE, 1)


def test_a_position_that_no_bam_can_hold(tmp_path):
    path = write_sam(tmp_path / "a.sam", {"c": 300, "long": 2**32}, [Read(2**31 + 5, "4M", "ACGT", contig="long")])
    with pytest.raises(InputError, match="a position lies above 2,147,483,647"):
        load(path, REFERENCE)


@pytest.mark.parametrize(("content", "message"), [("", "is empty"), (READ.line(1), "has no @SQ header lines")])
def test_a_file_without_a_header(tmp_path, content, message):
    (tmp_path / "a.sam").write_text(content)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "a.sam", REFERENCE)


def test_mutated_records_load_or_are_refused(tmp_path):
    reads = [read._replace(group="ab"[len(read.name) % 2]) for read in simulated_reads(2, GENOME, 15)]
    content = gzip.decompress(write_bam(tmp_path / "a.bam", {"c": 300}, reads, {"a": "x", "b": "y"}).read_bytes())
    rng, refused, trials = random.Random(1), 0, int(os.environ.get("MUTSTORE_FUZZ_TRIALS", 300))
    for _ in range(trials):
        mutated = bytearray(content)
        for _ in range(rng.randint(1, 4)):
            mutated[rng.randrange(len(mutated))] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.randrange(256)])
        try:
            load(write_blocks(tmp_path / "b.bam", mutated, 700), REFERENCE, rng.choice([1, 10**6]))
        except InputError:
            refused += 1
    assert 0.1 * trials < refused < 0.9 * trials
