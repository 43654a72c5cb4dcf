"""What a walker is shown, against plain loops over pysam's reads; and the examples of the manual."""

import gzip
import random
import re
import sys
from collections import Counter
from pathlib import Path
from typing import ClassVar

import pytest

import mutstore
from tests.needs import real_data
from tests.reads.tools.untidy import SEQUENCES, by_htslib, command, is_well_formed, samtools, untidy_bam, write_fasta

EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[3] / "docs/read-tools.md").read_text(), re.S)
WORKERS = [1, pytest.param(2, marks=pytest.mark.long)]


@pytest.fixture(scope="module")
def bam(tmp_path_factory):
    return untidy_bam(tmp_path_factory.mktemp("walkers") / "a.bam")


@pytest.fixture(autouse=True)
def _own_search_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())


def diary(merges):
    """The classes are local so that they reach workers by value, as those of a user's script do."""

    class Diary(mutstore.ReadWalker):
        starts = 0

        def on_start(self):
            self.starts, self.seen = self.starts + 1, []

        def apply(self, read, reference, features):
            assert self.starts == 1
            self.seen.append((read.name, read.start, reference, [feature.fields[2:4] for feature in features]))

        def on_done(self):
            return self.seen

    class Merging(Diary):
        def merge(self, other):
            self.seen += other.seen

    return Merging() if merges else Diary()


def write_features(folder):
    """Spans of each kind, in no order, as (contig, start, end, the third and fourth columns)."""
    rng, spans, bed, vcf = random.Random(1), [], "", "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\n"
    for number, start in enumerate(rng.sample(range(1, 290), 60)):
        contig, size = rng.choice("cdx"), rng.choice([1, 1, 3, 200])
        if number % 2:
            bed += f"{contig}\t{start - 1}\t{start + size - 1}\tb{number}\n"
            columns = (str(start + size - 1), f"b{number}")
        else:
            columns, info = (f"v{number}", "A" * (size % 199)), f"CIEND=5;END={start + 199}" if size == 200 else "."
            vcf += "\t".join([contig, str(start), *columns, "T", ".", ".", info]) + "\n"
        spans.append((contig, start, start + size - 1, columns))
    (folder / "a.bed").write_text(bed)
    (folder / "a.vcf").write_text(vcf)
    return sorted(spans)


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("split_size", [2000, 1 << 20])
@pytest.mark.parametrize("merges", [False, True])
def test_each_read_comes_in_order_with_its_reference_and_features(bam, tmp_path, workers, split_size, merges):
    spans, expected, every = write_features(tmp_path), [], by_htslib(bam)
    for read in filter(is_well_formed, every):
        contig, start, end = read.reference_name, read.reference_start + 1, read.reference_end
        under = [
            feature[3]
            for feature in spans
            if end and feature[0] == contig and feature[1] <= end and feature[2] >= start
        ]
        expected.append((read.query_name, start or None, SEQUENCES[contig][start - 1 : end] if end else "", under))
    reads = mutstore.open_reads(bam, reference=write_fasta(tmp_path / "a.fa"), workers=workers, split_size=split_size)
    assert reads.walk(diary(merges), [tmp_path / "a.bed", tmp_path / "a.vcf"]) == expected
    assert f"removed {len(every) - len(expected)} of {len(every)} reads" in reads.notes[-1]
    assert "left out the records on x" in reads.notes[0]


def test_features_as_people_save_them(bam, tmp_path):
    (clean := tmp_path / "a.bed").write_text("c\t127\t128\tx\nd\t0\t300\ty\n")
    (saved := tmp_path / "b.bed.gz").write_bytes(
        gzip.compress(b"chrom,start,end,name\r\nd,0,300,y\r\n\r\nc,127,128,x\r\n")
    )
    (broken := tmp_path / "a.vcf").write_text("##fileformat=VCFv4.2\nc\tfive\t.\tA\tT\t.\t.\t.\n")
    reads = mutstore.open_reads(bam, workers=1)
    assert reads.walk(diary(False), saved) == reads.walk(diary(False), clean) != reads.walk(diary(False))
    with pytest.raises(mutstore.InputError, match=r"a\.vcf, line 2: a VCF record"):
        reads.walk(diary(False), broken)


def test_without_the_filter_or_any_source(bam):
    expected = [(read.query_name, read.reference_start + 1 or None, "", []) for read in by_htslib(bam)]
    assert mutstore.open_reads(bam).walk(diary(False), well_formed=False) == expected


def test_a_walker_that_merges_walks_once(bam):
    reads, walker = mutstore.open_reads(bam, workers=1), diary(True)
    reads.walk(walker)
    with pytest.raises(mutstore.UsageError, match="has walked before"):
        reads.walk(walker)


def test_a_merge_that_returns_a_new_walker_is_refused(bam):
    class Pure(type(diary(False))):
        def merge(self, other):
            return Pure()

    with pytest.raises(mutstore.UsageError, match="must add to self"):
        mutstore.open_reads(bam, workers=1).walk(Pure)


def test_a_container_in_the_body_of_the_class_is_not_counted_twice(bam):
    class Flags:
        well_formed = False
        counts: ClassVar = Counter()

        def apply(self, read, reference, features):
            self.counts[read.flags] += 1

        def merge(self, other):
            self.counts.update(other.counts)

        def on_done(self):
            return self.counts

    expected = Counter(read.flag for read in by_htslib(bam))
    assert [mutstore.open_reads(bam, workers=1, split_size=size).walk(Flags) for size in (1, 1 << 20)] == [expected] * 2


@pytest.mark.parametrize("workers", WORKERS)
def test_the_walker_of_the_manual(tmp_path, workers):
    (tmp_path / "mismatches.py").write_text(EXAMPLES[0])
    bam, fasta = real_data("human-1000g-chr17/mpileup.1.bam"), tmp_path / "a.fa"
    bases = "".join(real_data("human-1000g-chr17/mpileup.ref.fa").read_text().split("\n")[1:]).upper()
    text = re.sub(r"@SQ.*\n", "", samtools("view", "-h", bam)).replace("@RG", f"@SQ\tSN:17\tLN:{len(bases)}\n@RG", 1)
    (tmp_path / "a.sam").write_text(text)
    samtools("view", "-b", "-o", bam := tmp_path / "a.bam", tmp_path / "a.sam")
    differ = [
        read.query_sequence[at] != bases[position]
        for read in by_htslib(bam)
        if read.is_mapped
        for at, position in read.get_aligned_pairs(matches_only=True)
    ]
    words = ["--reference", write_fasta(fasta, {"17": bases}), "--workers", workers, "--split-size", "50K"]
    done = command("walk", f"{tmp_path}/mismatches.py:Mismatches", bam, *words)
    assert done.stdout == f"differing\t{sum(differ)}\ncompared\t{len(differ)}\n"


@pytest.mark.long
def test_the_dataset_of_the_manual(bam, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sample.bam").symlink_to(bam)
    exec(EXAMPLES[1], names := {})
    assert 0 < len(by_htslib("unique.bam")) <= sum(names["lengths"].values()) == int(samtools("view", "-cq20", bam))
    assert list(names["depth"].rows())


@pytest.mark.parametrize("workers", WORKERS)
def test_faults_of_a_walker_are_told_apart_from_ours(bam, tmp_path, workers):
    (script := tmp_path / "w.py").write_text(
        "class Fails:\n"
        "    def apply(self, read, reference, features): read.start + 1\n"
        "    def on_done(self): raise SystemExit('not after a failure')\n"
        "    def merge(self, other): pass\n"
        "class Late:\n"
        "    def apply(self, *_): pass\n"
        "    def on_done(self): return 1 / 0\n"
        "class Idle:\n"
        "    def on_done(self): pass\n"
        "class Holds(Fails):\n"
        "    def on_start(self): self.rows = (n for n in ())\n"
    )
    (tmp_path / "a.bed").write_text("chrc\t1\t5\n")
    short, part = write_fasta(tmp_path / "a.fa", {"c": "ACGT"}), write_fasta(tmp_path / "b.fa", {"c": SEQUENCES["c"]})
    for name, words, cause in [
        ("Fails", [], f"Fails failed on read unplaced, in apply at line 2 of {script}: TypeError"),
        ("Late", [], f"Late failed in on_done at line 7 of {script}: ZeroDivisionError"),
        ("Idle", [], "has no method apply"),
        ("Holds", [], "Holds cannot be"),
        ("Absent", [], "Its walkers are: Fails, Late, Holds"),
        ("Late", ["--reference", short], "contig c has 4 bases, but 400"),
        ("Late", ["--reference", part], "has no contig d"),
        ("Late", ["--features", tmp_path / "a.bed"], "it names chrc, but the reads' contigs are c, d"),
    ]:
        options = ["--workers", workers, "--split-size", "4K", "-o", tmp_path / "out.txt"]
        done = command("walk", f"{script}:{name}", bam, *words, *options)
        assert done.exit_code and cause in done.stderr
        assert not (tmp_path / "out.txt").exists()
