"""Simulated reads of far samples that minimap2 aligned with its defaults, judged by what was planted."""

import re
import subprocess

import pytest

from benchmarks import divergent
from benchmarks.sequencer import paired_reads
from tests.loaders.test_fastq_divergence import REFERENCE, drifted, fractions, majority, new_store
from tests.needs import program, real_data

pytestmark = pytest.mark.long

FAR = drifted(REFERENCE, 0.1, 8)
SITES = range(200, 1600, 70)
OTHER = dict(zip("ACGT", "CGTA", strict=True))
PLANTED = {at: OTHER[REFERENCE[at]] for at in SITES if FAR[at] == REFERENCE[at]}
CARRIER = "".join(PLANTED.get(at, base) for at, base in enumerate(FAR))
MIXTURE = {FAR: 0.7, CARRIER: 0.3}


def changes(genome):
    pairs = enumerate(zip(REFERENCE, genome, strict=True), 1)
    return {f"{old}{position}{new}" for position, (old, new) in pairs if old != new}


def inner(mutations):
    return {name for name in mutations if 100 < int(re.search(r"\d+", name)[0]) < 1600}


def shell(folder, script):
    program("minimap2"), program("samtools")
    subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=folder, check=True, capture_output=True)


def aligned(folder, name="s", mixture=MIXTURE, depth=200, then="cat", **options):
    paired_reads(folder / name, mixture, depth, 3, **options)
    aligner = rf"minimap2 -ax sr -R '@RG\tID:{name}\tSM:{name}\tLB:{name}' reference.fa {name}_R?.fastq"
    shell(folder, f"{aligner} | {then} | samtools sort -o {name}.bam")
    return folder / f"{name}.bam"


def depths(store, sample="s"):
    return {row["mutation"]: row["depth"] for row in store.export() if row["sample"] == sample}


def assert_is_the_mixture(store, sample="s"):
    assert inner(majority(store, sample)) == inner(changes(FAR))
    minorities = {name: share for name, share in fractions(store, sample).items() if share <= 0.5}
    assert minorities == pytest.approx(dict.fromkeys(changes(CARRIER) - changes(FAR), 0.3), abs=0.13)


@pytest.mark.parametrize("ending", ["bam", "sam", "cram"])
def test_lost_reads_are_aligned_again(tmp_path, ending):
    with new_store(tmp_path) as store:
        aligned(tmp_path)
        shell(tmp_path, f"samtools view -h -T reference.fa -o copy.{ending} s.bam")
        report = store.load(tmp_path / f"copy.{ending}")
        assert_is_the_mixture(store)
        assert "aligned again" in str(report.notes)


def test_raw_counts_are_those_of_the_alignments(tmp_path):
    with new_store(tmp_path) as store:
        report = store.load(aligned(tmp_path), raw_counts=True)
        assert "aligned again" not in str(report.notes)
        assert inner(changes(FAR)) - majority(store)


def test_the_workers_do_not_matter(tmp_path):
    with new_store(tmp_path) as store:
        bam = aligned(tmp_path, depth=600)
        store.load(bam, sample="one", workers=1)
        store.load(bam, sample="three", workers=3)
        assert (fractions(store, "one"), depths(store, "one")) == (fractions(store, "three"), depths(store, "three"))


def test_only_the_far_sample_of_a_file_changes(tmp_path):
    with new_store(tmp_path) as store:
        aligned(tmp_path)
        store.load(aligned(tmp_path, "close", {drifted(REFERENCE, 0.003): 1}), sample="alone")
        shell(tmp_path, "samtools merge both.bam s.bam close.bam")
        report = store.load(tmp_path / "both.bam")
        assert_is_the_mixture(store)
        assert depths(store, "close") == depths(store, "alone") != {}
        assert str(report.notes).count("aligned again") == 1


@pytest.mark.parametrize("by_option", [False, True])
def test_duplicates_of_unmapped_reads_are_left_out_too(tmp_path, by_option):
    with new_store(tmp_path) as store:
        store.load(paired_reads(tmp_path / "once", MIXTURE, 200, 3), mark_duplicates=True)
        twice = """awk '{print} !/^@/ {$1 = $1 "copy"; later = later $0 "\\n"} END {printf "%s", later}' OFS='\\t'"""
        marking = "samtools fixmate -m - - | samtools sort | samtools markdup - -"
        store.load(aligned(tmp_path, then=twice if by_option else f"{twice} | {marking}"), mark_duplicates=by_option)
        assert_is_the_mixture(store)
        assert depths(store) == pytest.approx(depths(store, "once"), rel=0.03)


def test_names_may_repeat(tmp_path):
    with new_store(tmp_path) as store:
        paired_reads(tmp_path / "s", MIXTURE, 400, 3)
        renamed = """awk '!/^@/ {$1 = "read"} {print}' OFS='\\t'"""
        shell(tmp_path, f"minimap2 -ax sr reference.fa s_R1.fastq | {renamed} > s.sam")
        store.load(tmp_path / "s.sam")
        assert_is_the_mixture(store)


@pytest.mark.parametrize("is_fragmented", [False, True])
def test_clipped_primers_stay_out(tmp_path, is_fragmented):
    """The primers are the reference's, so counting them would thin out the changes under them."""
    starts = range(20, 1500, 170)
    amplicons = [(at, at + 260, REFERENCE[at : at + 24], REFERENCE[at + 236 : at + 260]) for at in starts]
    rows = (f"c\t{at}\t{at + 24}\tL\t0\t+\nc\t{at + 236}\t{at + 260}\tR\t0\t-\n" for at in starts)
    (tmp_path / "primers.bed").write_text("".join(rows))
    with new_store(tmp_path) as store:
        trimmer = "samtools ampliconclip --strand -b primers.bed -"
        bam = aligned(tmp_path, mixture={FAR: 1}, depth=60, then=trimmer, amplicons=amplicons)
        if is_fragmented:  # too few ends lie in piles to show amplicons
            aligned(tmp_path, "pieces", {FAR: 1}, 400, then="sed 's/SM:pieces/SM:s/'")
            shell(tmp_path, "samtools merge all.bam s.bam pieces.bam")
        store.load(tmp_path / "all.bam" if is_fragmented else bam)
        shares = fractions(store)
        assert not {name: shares.get(name) for name in inner(changes(FAR)) if shares.get(name, 0) < 0.95}


@pytest.mark.parametrize("flags", ["-F 4", "-f 2"])
def test_nothing_is_absent_where_removed_reads_may_have_had_it(tmp_path, flags):
    with new_store(tmp_path) as store:
        report = store.load(aligned(tmp_path, then=f"samtools view -u {flags}"))
        assert "no unmapped reads" in str(report.notes)
        shares = fractions(store)
        for name in changes(CARRIER) - changes(FAR):
            (answer,) = store.frequency(name)
            assert not answer["covered"] or name in shares


def test_reads_that_cannot_be_spelled_are_counted_as_they_are(tmp_path):
    with new_store(tmp_path) as store:
        report = store.load(aligned(tmp_path, then="samtools calmd -eu - reference.fa"))
        assert "counted as it is aligned" in str(report.notes)
        assert len(majority(store) & changes(FAR)) > 20


def test_planted_sites_of_real_genomes():
    program("minimap2"), program("samtools")
    data = real_data("hiv1-pol").parent
    for planting in divergent.plantings(data, 3, 7, divergent.READS[3:]):
        score = divergent.planted_sites(data, planting)
        assert score["wild type"] == score["majority frameshifts"] == 0
        assert score["within sampling error"] >= score["sites"] - 2
