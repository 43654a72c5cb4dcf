"""Loads of raw reads, judged by minimap2, by samtools and by the same steps through files."""

import random
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import mutstore
from mutstore.cli.commands import mutstore as cli
from mutstore.engine import shuffle
from mutstore.genome.reference import Reference
from mutstore.loaders.bam import allele_counts
from mutstore.loaders.fastq import loader as raw_reads
from mutstore.loaders.fastq.grouping import group_by_file_names
from mutstore.reads.fastq.alignment import AlignerGenome
from tests.loaders.raw_builder import GENOME, changed, fastq, fastq_pair, new_store, output_of, pairs, stored, turned
from tests.loading import run_loader
from tests.needs import real_data

ONE, TWO = GENOME.values()


@pytest.fixture
def store(tmp_path):
    with new_store(tmp_path) as opened:
        yield opened


def records(sam):
    """Without MAPQ, which differs between minimap2's releases, and with the tags NM and SA."""
    rows = [line.split("\t") for line in sam.decode().splitlines() if line[0] != "@"]
    return sorted(
        [*row[:4], *row[5:9], row[9].upper(), row[10], *sorted(t for t in row[11:] if t[:2] in ("NM", "SA"))]
        for row in rows
    )


def loaded(folder, name, *inputs, **options):
    with new_store(folder, name) as store:
        assert store.load(*inputs, workers=1, **options).added == 1
        return stored(store)


def test_pairs_are_aligned_as_by_minimap2_and_give_its_calls(tmp_path):
    junk = "".join(random.Random(3).choices("ACGT", k=120))
    odd = [
        (ONE[100:200], junk),
        (junk, turned(ONE[100:200])),
        (junk, turned(junk)),
        (ONE[100:200], turned(TWO[100:200])),
        (ONE[100:200], turned(ONE[2500:2600])),
        (ONE[100:200], ONE[300:400]),
        (turned(ONE[100:200]), ONE[300:400]),
        (junk[:11] + ONE[100:200], junk[:20] + turned(ONE[300:401]) + junk[:7]),
        (turned(ONE[300:400]) + junk[:9], junk[:20] + ONE[100:201] + junk[:7]),
        (ONE[900:950] + ONE[957:1010], turned(ONE[1100:1150] + "TTG" + ONE[1150:1200])),
        (turned(TWO[300:370]) + ONE[100:200], turned(ONE[300:410] + TWO[700:770])),
        (ONE[100:150] + "N" + ONE[151:200].lower(), turned(ONE[300:400])),
    ]
    files = fastq_pair(tmp_path / "a_R{}.fq.gz", pairs(40) + [(f"odd{n}", *mates) for n, mates in enumerate(odd)])
    ours = loaded(tmp_path, "ours", files, save_bam=tmp_path / "a.bam")
    sam = output_of("minimap2", "-ax", "sr", tmp_path / "genome.fa", *files)
    assert records(output_of("samtools", "view", tmp_path / "a.bam")) == records(sam)
    assert sum(int(row[1]) & 0x800 > 0 for row in records(sam)) == 2
    output_of("samtools", "index", tmp_path / "a.bam")
    output_of("samtools", "sort", "-o", tmp_path / "theirs.bam", given=sam)
    assert ours == loaded(tmp_path, "theirs", tmp_path / "theirs.bam")
    assert any("500" in call[0] and call[2] == 1 for call in ours[0])


def test_long_reads_are_aligned_as_by_minimap2(store, tmp_path):
    reads = [
        ONE[50:900] + ONE[930:1500],
        turned(changed(ONE, 500)[:1400]),
        ONE[:900] + turned(TWO[100:800]),
        "AC" * 400,
    ]
    named = [(f"id-{number} runid=x ch=1", bases) for number, bases in enumerate(reads)]
    report = store.load(fastq(tmp_path / "a.fastq", named), save_bam=tmp_path / "a.bam", workers=1)
    assert any("map-ont" in note for note in report.notes)
    sam = output_of("minimap2", "-ax", "map-ont", "--secondary=no", tmp_path / "genome.fa", tmp_path / "a.fastq")
    assert records(output_of("samtools", "view", tmp_path / "a.bam")) == records(sam)
    assert len(records(sam)) == 5


@pytest.mark.long
def test_every_layout_of_the_same_reads_gives_the_same_sample(tmp_path):
    reads = pairs(20)
    expected = loaded(tmp_path, "plain", fastq_pair(tmp_path / "a_R{}.fq", reads, quality="I"))
    assert max(expected[1][0]) == 20  # mates that overlap count once
    lanes = [fastq_pair(tmp_path / f"run/a_S1_L00{n + 1}_R{{}}_001.fq.gz", reads[n::2], quality="I") for n in (0, 1)]
    archive = [
        fastq(tmp_path / f"SRR1_{n}.fq", [(f"SRR1.{r[0]} x length=9", r[n]) for r in reads], quality="I")
        for n in (1, 2)
    ]
    mixed = fastq(tmp_path / "mixed.fq", [(read[0], read[n]) for read in reads for n in (1, 2)], quality="I")
    (prq := tmp_path / "a.prq").write_text("".join(f"{n}\t{a}\t{'I' * 130}\t{b}\t{'I' * 130}\n" for n, a, b in reads))
    lines = (f"M\t1\t1\t1\t{x}\t9\t0\t{n}\t{read[n]}\t{'h' * 130}\t1\n" for n in (2, 1) for x, read in enumerate(reads))
    (qseq := tmp_path / "s_1_1_0001_qseq.txt").write_text("".join(lines))
    for number, files in enumerate([lanes[0][0].parent, archive, mixed, prq, qseq]):
        assert loaded(tmp_path, f"s{number}", files) == expected, files


def test_results_do_not_depend_on_splits_workers_spills_or_sorting(tmp_path, monkeypatch):
    reference = Reference.from_sequences(GENOME)
    genome = AlignerGenome.written(reference, tmp_path / "genome.fa")
    (sample,) = group_by_file_names(fastq_pair(tmp_path / "a_R{}.fq", pairs(60, span=(0, 2500))))

    def result(split_size, workers):
        loader = SimpleNamespace(read=lambda job: raw_reads.read(job, sample, genome, None, split_size))
        seen = run_loader(loader, sample.paths()[0], reference, min_depth=1, workers=workers).only
        return seen.calls(), seen.depth().tolist()

    expected = result(1 << 20, 1)
    monkeypatch.setattr(shuffle, "HELD_IN_MEMORY", 3000)
    assert result(3000, 2) == expected
    monkeypatch.setattr(raw_reads, "REGION_SIZE", 0)
    monkeypatch.setattr(allele_counts, "REGION_SIZE", 0)
    assert result(5000, 1) == expected


def test_marking_duplicates_in_a_load_equals_the_steps_through_files(tmp_path):
    reads = pairs(15)
    files = fastq_pair(tmp_path / "a_R{}.fq", reads + [(f"copy{n}", *read[1:]) for n, read in enumerate(reads)])
    plain = loaded(tmp_path, "plain", files, save_bam=tmp_path / "a.bam")
    dataset = mutstore.open_reads(tmp_path / "a.bam", workers=1).mark_duplicates()
    dataset.write(tmp_path / "marked.bam")
    dataset.write(tmp_path / "marked.adam")
    assert output_of("samtools", "view", "-c", "-f", 1024, tmp_path / "marked.bam") == b"30\n"
    expected = loaded(tmp_path, "files", tmp_path / "marked.bam")
    assert expected != plain
    assert loaded(tmp_path, "raw", files, mark_duplicates=True) == expected
    assert loaded(tmp_path, "bam", tmp_path / "a.bam", mark_duplicates=True) == expected
    assert loaded(tmp_path, "dataset", dataset) == expected
    assert loaded(tmp_path, "adam", tmp_path / "marked.adam") == expected


def test_samples_are_not_marked_as_duplicates_of_each_other(store, tmp_path):
    (tmp_path / "two.sam").write_text("@SQ\tSN:one\tLN:3000\n@RG\tID:1\tSM:a\n@RG\tID:2\tSM:b\n")
    with pytest.raises(mutstore.InputError, match="samples a, b are in one library"):
        store.load(tmp_path / "two.sam", mark_duplicates=True)


def test_a_run_loads_by_its_sheet_with_one_command(store, tmp_path):
    rows = ["sample,lane,fastq_1,fastq_2,date,ward"]
    for seed, name in enumerate(["P/1", "P/1", "Q"]):
        files = fastq_pair(tmp_path / f"run/f{seed}_{{}}.fq", pairs(5, seed), quality="I")
        rows.append(f"{name},{seed},{files[0].name},{files[1].name},2021-03-04,W")
    fastq(tmp_path / "run/blank_R1.fastq.gz", [])
    (tmp_path / "sheet.csv").write_text("\n".join(rows))
    words = ["--store", tmp_path / "store.db", "load", tmp_path / "run", "--metadata", tmp_path / "sheet.csv"]
    result = CliRunner().invoke(cli, list(map(str, [*words, "--save-bam", tmp_path / "bams", "--workers", 1])))
    assert "3 added" in result.output, result.output
    assert "P/1 (4 files)" in result.output
    assert "no mapped read of blank" in result.output
    assert [(row["sample"], row["depth"]) for row in store.export()] == [("P/1", 10), ("Q", 5)]
    assert store.show("P/1")["metadata"] == {"ward": "W"}
    saved = [f"{name}.bam{index}" for name in ("P%2F1", "Q", "blank") for index in ("", ".bai")]
    assert sorted(path.name for path in (tmp_path / "bams").iterdir()) == saved


def test_reads_left_out_and_left_alone_are_counted(store, tmp_path):
    reads = [*pairs(6), ("short", "ACGT", "ACGT"), ("x" * 300, ONE[:90], "")]
    first, second = fastq_pair(tmp_path / "a_R{}.fq", reads, quality="I")
    second.write_text("".join(second.read_text().splitlines(keepends=True)[4:]))
    notes = "\n".join(store.load(first, second, workers=1).notes)
    assert "2 of 15 reads were left out" in notes
    assert "1 of 15 reads have no mate" in notes
    depths = stored(store)[1][0]
    assert (depths[10], depths[499]) == (1, 6)


def test_a_failed_load_leaves_no_sample_and_no_bam(store, tmp_path):
    fastq_pair(tmp_path / "run/a_R{}.fq", pairs(3))
    fastq(tmp_path / "run/p_1.fq", [read[:2] for read in pairs(3, 1)])
    second = fastq(tmp_path / "run/p_2.fq", [read[:2] for read in pairs(3, 2)])
    for cause in ["6 of their 6 reads have no mate", "p_2.fq, line .*record 3"]:
        with pytest.raises(mutstore.InputError, match=cause):
            store.load(tmp_path / "run", save_bam=tmp_path / "bams", workers=1)
        second.write_text(second.read_text()[:-9])
    with pytest.raises(mutstore.UsageError, match="Name a folder"):
        store.load(tmp_path / "run", save_bam=tmp_path / "a.bam")
    with pytest.raises(mutstore.UsageError, match="`preset=` must be"):
        store.load(tmp_path / "run", preset="splice")
    assert not (tmp_path / "bams").exists()
    assert not list(store.samples().rows())


def test_a_rejected_sample_leaves_the_stored_samples_bam(store, tmp_path):
    store.load(fastq_pair(tmp_path / "one/a_R{}.fq", pairs(3)), save_bam=tmp_path / "bams", workers=1)
    before = (tmp_path / "bams/a.bam").read_bytes()
    for name in "ab":
        fastq_pair(tmp_path / f"two/{name}_R{{}}.fq", pairs(4, 2))
    report = store.load(tmp_path / "two", save_bam=tmp_path / "bams", workers=1)
    assert (report.added, [rejection.sample for rejection in report.rejected]) == (1, ["a"])
    assert sorted(path.name for path in (tmp_path / "bams").iterdir()) == ["a.bam", "a.bam.bai", "b.bam", "b.bam.bai"]
    assert (tmp_path / "bams/a.bam").read_bytes() == before


@pytest.mark.parametrize("index", ["bai", "csi"])
def test_a_saved_bam_has_its_own_index_and_no_earlier_one(store, tmp_path, monkeypatch, index):
    if index == "csi":
        monkeypatch.setattr("mutstore.loaders.steps.save_bam._LONGEST_FOR_BAI", 100)
    (bams := tmp_path / "bams").mkdir()
    for stale in ("a.bam", "a.bai", "a.bam.bai", "a.bam.csi"):
        (bams / stale).write_text("of an earlier run")
    store.load(fastq_pair(tmp_path / "a_R{}.fq", pairs(3)), save_bam=bams, workers=1)
    assert sorted(path.name for path in bams.iterdir()) == ["a.bam", f"a.bam.{index}"]
    assert int(output_of("samtools", "view", "-c", bams / "a.bam", "one")) == 6


def test_short_nanopore_reads_are_known_by_their_names(store, tmp_path):
    file = fastq(tmp_path / "a.fq", [("0a1b2c3d-0000-4000-8000-0123456789ab\tqs:f:14", ONE[:400])])
    assert any("map-ont" in note for note in store.load(file, workers=1).notes)


def test_phred_64_is_not_taken_for_high_quality(tmp_path):
    files = fastq_pair(tmp_path / "old_R{}.fq", pairs(5), quality="BTh")
    with pytest.raises(mutstore.UsageError, match='`quality_encoding="illumina"`'):
        loaded(tmp_path, "refused", files)
    expected = loaded(tmp_path, "new", fastq_pair(tmp_path / "new_R{}.fq", pairs(5), quality="#5I"))
    assert loaded(tmp_path, "old", files, quality_encoding="illumina") == expected


@pytest.mark.long
def test_many_samples_and_a_users_function_run_in_processes(store, tmp_path):
    for seed in range(5):
        fastq_pair(tmp_path / f"run/s{seed}_R{{}}.fq", pairs(seed + 1, seed), quality="I")
    store.load(tmp_path / "run", save_bam=tmp_path / "bams", workers=2, raw_counts=True)
    firsts = mutstore.open_reads(tmp_path / "bams/s4.bam").filter(lambda read: read.name.endswith(":0:9"))
    store.load(firsts, sample="t", workers=2, raw_counts=True)
    assert [row["depth"] for row in store.export()] == [1, 2, 3, 4, 5, 1]


@pytest.mark.long
def test_a_cigar_too_long_for_its_field(tmp_path):
    own = random.Random(5)
    genome = "".join(own.choices("ACGT", k=900_000))
    (tmp_path / "g.fa").write_text(f">g\n{genome}\n")
    read = fastq(tmp_path / "a.fq", [("r", "".join(genome[at : at + 24] for at in range(0, len(genome), 25)))])
    with mutstore.init(tmp_path / "a.db", reference=tmp_path / "g.fa") as store:
        store.load(read, save_bam=tmp_path / "a.bam", workers=1)
    (ours,) = records(output_of("samtools", "view", tmp_path / "a.bam"))
    assert ours[4].count("D") > 32_768
    assert [ours] == records(output_of("minimap2", "-ax", "map-ont", tmp_path / "g.fa", read))


@pytest.mark.long
@pytest.mark.parametrize("masks", [False, True])
def test_the_sars_cov_2_control_has_its_known_changes(tmp_path, masks):
    data = real_data("fastq-sars2")
    with mutstore.init(tmp_path / "a.db", reference=data / "MN908947.3.fasta", min_depth=5) as store:
        assert store.load(data, primers=data / "artic-v3.scheme.bed" if masks else None).added == 2
        major = [row[2] for row in store.export().rows() if row[0] == "pos_MT007544_1_1" and row[4] > 0.5]
    assert major == ["T19065C", "T22303G", "G26144T", "del_29750-29759"]
