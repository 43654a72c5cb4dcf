"""Simulated reads of samples far from the reference, judged by the truth, samtools and consensus loads."""

import random
import re
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import mutstore
from benchmarks import divergent
from benchmarks.sequencer import long_reads, paired_reads
from mutstore.cli.commands import mutstore as cli
from mutstore.genome.reference import Reference
from mutstore.loaders.fastq import divergence
from mutstore.loaders.fastq import loader as raw_reads
from mutstore.loaders.fastq.grouping import group_by_file_names
from mutstore.reads.fastq._lifting import Lift
from mutstore.reads.fastq.alignment import AlignerGenome
from tests.loaders.raw_builder import output_of
from tests.loading import run_loader
from tests.needs import program, real_data


def bases(count, seed):
    return "".join(random.Random(seed).choices("ACGT", k=count))


def drifted(genome, share=0.12, seed=5):
    chance = random.Random(seed)
    return "".join(chance.choice("ACGT".replace(base, "")) if chance.random() < share else base for base in genome)


REFERENCE = re.sub("T(?=AA|AG|GA)", "C", bases(1800, 1))  # with no stop codon
DRIFTED = drifted(REFERENCE)
FAR = DRIFTED[:400] + DRIFTED[406:900] + bases(9, 2) + DRIFTED[900:1300] + bases(45, 3) + DRIFTED[1300:]


def new_store(folder, contigs=None, name="store"):
    (fasta := folder / "reference.fa").write_text(
        "".join(f">{n}\n{s}\n" for n, s in (contigs or {"c": REFERENCE}).items())
    )
    (genes := folder / "genes.gff3").write_text("##gff-version 3\nc\t.\tCDS\t61\t1740\t.\t+\t0\tID=g;Name=g\n")
    return mutstore.init(folder / f"{name}.db", reference=fasta, annotation=genes)


def fractions(store, sample="s", **options):
    return {row["mutation"]: row["fraction"] for row in store.export(**options) if row["sample"] == sample}


def majority(store, sample="s"):
    return {mutation for mutation, fraction in fractions(store, sample).items() if fraction > 0.5}


@pytest.mark.parametrize("sequence", [paired_reads, long_reads])
def test_reads_give_the_calls_of_their_consensus(tmp_path, sequence):
    # The simulated long reads seldom agree on all the bases of a long insertion.
    genome = FAR if sequence is paired_reads else FAR.replace(bases(45, 3), "")
    (tmp_path / "consensus.fa").write_text(f">consensus\n{genome}\n")
    with new_store(tmp_path) as store:
        store.load(tmp_path / "consensus.fa", sequence(tmp_path / "s", {genome: 1}, 80, 1), workers=1)
        assert majority(store) == majority(store, "consensus")
        assert len(majority(store)) > 150


def test_a_minority_without_the_majoritys_indels_has_no_gaps(tmp_path):
    with new_store(tmp_path) as store:
        store.load(paired_reads(tmp_path / "s", {FAR: 0.7, DRIFTED: 0.3}, 300, 2), workers=1)
        indels = {name: fraction for name, fraction in fractions(store).items() if "_" in name}
    assert len(indels) == 3
    assert all(0.55 < fraction < 0.85 for fraction in indels.values())


def test_a_saved_bam_is_against_the_reference(tmp_path):
    other = bases(900, 7)
    contigs = {"unread": bases(500, 6), "c": REFERENCE, "other": other}
    files = paired_reads(tmp_path / "s", {FAR: 1, drifted(other): 1}, 40, 3)
    with new_store(tmp_path, contigs) as store:
        store.load(files, save_bam=(bam := tmp_path / "saved.bam"), workers=1)
        store.load(bam, sample="again", workers=1)
        assert fractions(store) == fractions(store, "again")
        assert sum(name.startswith("other:") for name in majority(store)) > 80

    def columns(sam):
        rows = [line.split("\t") for line in sam.decode().splitlines() if line[0] != "@"]
        return sorted((*row[:9], *(tag for tag in row[11:] if tag[:3] == "NM:")) for row in rows)

    ours = columns(output_of("samtools", "view", bam))
    assert ours == columns(output_of("samtools", "calmd", bam, tmp_path / "reference.fa"))
    by_name = output_of("samtools", "sort", "-n", bam)
    mended = columns(output_of("samtools", "fixmate", "-O", "sam", "-", "-", given=by_name))
    assert [row[:8] for row in ours] == [row[:8] for row in mended]
    given = sorted(line for file in files for line in file.read_text().split()[1::4])
    assert sorted(output_of("samtools", "fasta", bam).decode().split()[1::2]) == given


def test_a_named_preset_and_a_large_reference_get_plain_minimap2(tmp_path, monkeypatch):
    files = paired_reads(tmp_path / "s", {FAR: 1}, 30, 4)
    with new_store(tmp_path) as store:
        (sam := tmp_path / "plain.sam").write_bytes(
            output_of("minimap2", "-ax", "sr", tmp_path / "reference.fa", *files)
        )
        store.load(sam, workers=1)
        store.load(files, sample="named", preset="sr", workers=1)
        store.load(files, sample="chosen", workers=1)
        monkeypatch.setattr(divergence, "LARGEST_REFERENCE", 1000)
        store.load(files, sample="large", workers=1)
        assert fractions(store, "named") == fractions(store, "large") == fractions(store, "plain")
        assert len(majority(store, "chosen")) > len(majority(store, "plain"))


def test_results_do_not_depend_on_splits_or_workers(tmp_path):
    reference = Reference.from_sequences({"c": REFERENCE})
    genome = AlignerGenome.written(reference, tmp_path / "genome.fa")
    (sample,) = group_by_file_names(paired_reads(tmp_path / "s", {FAR: 0.5, drifted(FAR, 0.03, 9): 0.5}, 150, 5))

    def result(split_size, workers):
        loader = SimpleNamespace(read=lambda job: raw_reads.read(job, sample, genome, None, split_size))
        seen = run_loader(loader, sample.paths()[0], reference, min_depth=1, workers=workers).only
        return seen.calls(), seen.depth().tolist()

    assert result(1 << 20, 1) == result(30_000, 2)


def test_a_far_virus_is_found_among_a_hosts_reads(tmp_path):
    with new_store(tmp_path) as store:
        store.load(paired_reads(tmp_path / "s", {FAR: 1, bases(60_000, 8): 1}, 40, 6), workers=1)
        assert sum("_" in name for name in majority(store)) == 3


def test_a_lift_clips_what_is_inserted_and_skips_what_could_not_be_aligned():
    reference, inserted = bases(100, 1).encode(), b"ACGTACGTAC"
    lift = Lift(reference, [[(0, 0, 30), (30, 40, 20)], [(70, 60, 30)]])
    assert lift.lifted(inserted[2:8], 0, 32, [[6, 0]]) is None
    assert lift.lifted(reference[20:30] + inserted[:4], 0, 20, [[14, 0]]) == (20, 30, 0, 4, [[10, 0]], 0)
    assert lift.lifted(reference[45:50] + reference[70:75], 0, 55, [[10, 0]])[4:] == ([[5, 0], [20, 3], [5, 0]], 0)
    with pytest.raises(ValueError, match="outside its read"):
        lift.lifted(b"ACGT", 0, 0, [[5, 0]])


@pytest.mark.parametrize("aligner", ["mutstore", "minimap2"])
def test_gaps_that_undo_each_other_are_no_frameshift_but_a_lone_one_is(tmp_path, aligner):
    paired = REFERENCE[:600] + REFERENCE[601:615] + "T" + REFERENCE[615:]
    genome = paired[:1500] + paired[1501:]
    genome = drifted(genome[:400], 0.08) + genome[400:]
    files = paired_reads(tmp_path / "s", {genome: 1}, 60, 7)
    with new_store(tmp_path) as store:
        store.load(files, preset="sr" if aligner == "minimap2" else None, workers=1)
        (frameshift,) = (
            name for name, share in fractions(store, amino_acids=True).items() if "fs" in name and share > 0.5
        )
        assert int(frameshift[3:-2]) in range(478, 482)
        assert sum("_" in name for name in majority(store)) == (3 if aligner == "minimap2" else 1)


def test_an_insertion_that_a_consensus_has_as_two_frameshifts_is_one(tmp_path):
    genome = DRIFTED[:900] + bases(13, 4) + DRIFTED[900:912] + bases(11, 5) + DRIFTED[912:]
    with new_store(tmp_path) as store:
        store.load(paired_reads(tmp_path / "s", {genome: 1}, 60, 9), workers=1)
        (insertion,) = (name for name in majority(store) if "_" in name)
    assert len(insertion.partition(":")[2]) == 24


@pytest.mark.long
def test_k103n_in_most_of_a_subtype_c_sample_is_resistant(tmp_path):
    data = real_data("hiv1-pol")
    pol = divergent.records_of(data / "sequences.aligned.fasta.xz")["AF286233"]
    at = 3 * (99 + 102)
    assert pol[at : at + 3] in ("AAA", "AAG")
    files = paired_reads(tmp_path / "s", {pol[:at] + "AAC" + pol[at + 3 :]: 0.6, pol: 0.4}, 200, 8)
    with mutstore.init(
        tmp_path / "a.db", reference=data / "reference.fasta", annotation=data / "annotation.gff3"
    ) as store:
        store.load(files, workers=1)
        store.add_catalog(data / "sdrms_hiv1.csv")
    answer = CliRunner().invoke(cli, ["--store", str(tmp_path / "a.db"), "resistance", "--per-sample"]).output
    (line,) = (line for line in answer.splitlines() if "K103N" in line)
    assert "NNRTI" in line
    assert "resistant" in line


@pytest.mark.long
def test_planted_sites_of_four_subtypes_are_found_at_their_fractions():
    data = real_data()
    scores = [divergent.planted_sites(data, planting) for planting in divergent.plantings(data, 4, seed=2)[::3]]
    sites, within = (sum(score[what] for score in scores) for what in ("sites", "within sampling error"))
    assert within >= 0.99 * sites > 500
    assert not any(score["wild type"] or score["majority frameshifts"] for score in scores)


@pytest.mark.long
@pytest.mark.parametrize("reads", divergent.READS)
def test_real_indels_are_found_or_unread(reads):
    program("minimap2")
    data = real_data()
    for indel in [*list(divergent.sierra_indels(data))[::5], *divergent.rsv_duplications(data, 2, seed=2)]:
        score = +divergent.asked_for(indel, reads, 1.0, seed=2)
        assert set(score) <= {"bases found", "bases unread", "residues found", "residues unread"}, indel.name()
        if reads == "2x250" or abs(indel.growth) < 10:
            assert set(score) == {"bases found", "residues found"}, indel.name()
