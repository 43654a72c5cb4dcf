"""Loads of simulated BAM, CRAM and SAM files that were never aligned, judged by loads of `samtools fastq`."""

import gzip
import random

import pysam
import pytest

from mutstore.errors import InputError, UsageError
from mutstore.loaders.contract import LoadOptions
from mutstore.loaders.file_selection.plan import plan_load
from mutstore.loaders.kinds import BAM, UNALIGNED_BAM, kind_of
from tests.loaders.raw_builder import GENOME, changed, fastq, new_store, output_of, pairs, stored, turned
from tests.loading import ANY_REFERENCE

ONE = GENOME["one"]
DORADO = "@PG\tID:basecaller\tPN:dorado"


@pytest.fixture
def store(tmp_path):
    with new_store(tmp_path) as opened:
        yield opened


def record(name, bases, flag=4, *tags, qualities=None):
    qualities = qualities or "".join(random.Random(name + bases).choices("#5?FI", k=len(bases)))
    if flag & 16:
        bases, qualities = turned(bases), qualities[::-1]
    return "\t".join([name, str(flag), "*\t0\t0\t*\t*\t0\t0", bases, qualities, *tags])


def singles(*tags, count=20, prefix="r", position=500, qualities="I" * 300):
    bases = changed(ONE, position)
    return [record(f"{prefix}{n}", bases[300 + 7 * n :][:300], 4, *tags, qualities=qualities) for n in range(count)]


def write(path, header, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join(f"{line}\n" for line in ["@HD\tVN:1.6\tSO:unknown", *header, *records])
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    if mode := {".bam": "wb", ".cram": "wc"}.get(path.suffix):
        with pysam.AlignmentFile(path, check_sq=False) as source:
            header, reads = source.header, [pysam.AlignedSegment.fromstring(line, source.header) for line in records]
        with pysam.AlignmentFile(path, mode, header=header) as target:
            for read in reads:
                target.write(read)
    return path


def calls(store):
    return [(row["sample"], row["depth"]) for row in store.export()]


def samples(*paths, **options):
    return {
        planned.label: len(planned.paths())
        for planned in plan_load(paths, LoadOptions(**options), ANY_REFERENCE).inputs
    }


@pytest.mark.parametrize(
    "ending", ["bam", *(pytest.param(e, marks=pytest.mark.long) for e in ("sam", "sam.gz", "cram"))]
)
def test_pairs_and_reversed_records_load_as_their_fastq_does(ending, store, tmp_path):
    rng = random.Random(1)
    lines = [
        record(name, bases, flag | rng.choice([0, 16]), "RG:Z:A")
        for name, *mates in pairs(60)
        for bases, flag in zip(mates, (77, 141), strict=True)
    ]
    header = ["@RG\tID:A\tSM:P7\tPL:ILLUMINA"]
    files = [tmp_path / f"P7_R{n}.fastq" for n in (1, 2)]
    output_of("samtools", "fastq", "-1", files[0], "-2", files[1], write(tmp_path / "judge.bam", header, lines))
    rng.shuffle(lines)
    lines.append(record("extra", ONE[:200], 4 | 0x100, "RG:Z:A"))
    store.load(write(tmp_path / f"x.{ending}", header, lines), workers=2, save_bam=tmp_path / "ours.bam")
    with new_store(tmp_path, "judge") as judge:
        judge.load(*files, workers=1, save_bam=tmp_path / "theirs.bam")
        assert stored(store) == stored(judge)
    assert [name for name, _ in calls(store)] == ["P7"]
    ours, theirs = (output_of("samtools", "view", tmp_path / f"{name}.bam") for name in ("ours", "theirs"))
    assert sorted(ours.splitlines()) == sorted(theirs.splitlines())


@pytest.mark.long
@pytest.mark.parametrize("platform", ["ONT", "PACBIO"])
def test_long_reads_far_from_the_reference_load_as_their_fastq_does(platform, store, tmp_path):
    rng = random.Random(2)
    far = "".join(rng.choice("ACGT") if rng.random() < 0.15 else base for base in ONE)
    reads = [(f"r{n}", far[rng.randrange(2000) :][:900]) for n in range(120)]
    lines = [record(*read, 4, "RG:Z:a", qualities="I" * 900) for read in reads]
    store.load(write(tmp_path / "a.bam", [f"@RG\tID:a\tPL:{platform}"], lines), workers=1)
    with new_store(tmp_path, "judge") as judge:
        judge.load(fastq(tmp_path / "a.fastq", reads, quality="I"), workers=1)
        assert stored(store) == stored(judge)
    assert len(calls(store)) > 200


@pytest.mark.long
def test_many_files_are_loaded_side_by_side(store, tmp_path):
    for n in range(1, 5):
        write(tmp_path / "run" / f"P{n}.bam", [], singles(count=10 + n))
    store.load(tmp_path / "run", workers=2)
    assert calls(store) == [(f"P{n}", 10 + n) for n in range(1, 5)]


def test_a_basecallers_reads_without_qualities_or_names(store, tmp_path):
    lines = ["*" + line[line.index("\t") :] for line in singles(qualities="*")]
    report = store.load(write(tmp_path / "barcode07.bam", [DORADO], lines), workers=1)
    assert calls(store) == [("barcode07", 20)]
    assert "barcode07: reads without qualities, all of whose bases count: 20" in report.notes


def test_failed_reads_and_the_parents_of_duplex_reads_do_not_count(store, tmp_path):
    failed = [line.replace("\t4\t", "\t516\t", 1) for line in singles(prefix="f", count=3)]
    lines = [*singles("dx:i:1"), *singles("dx:i:-1", prefix="p"), *failed]
    notes = "\n".join(store.load(write(tmp_path / "a.bam", [DORADO], lines), workers=1, sample="P7").notes)
    assert calls(store) == [("P7", 20)]
    assert "3 of 23 reads were left out" in notes
    assert "duplex read counts: 20" in notes


def test_primers_and_presets_apply(store, tmp_path):
    path = write(
        tmp_path / "a.bam", ["@RG\tID:m\tPL:PACBIO\tSM:UnnamedSample"], singles("RG:Z:m", count=1, position=310)
    )
    (bed := tmp_path / "p.bed").write_text("one\t300\t325\ta_1_LEFT\t1\t+\none\t575\t600\ta_1_RIGHT\t1\t-\n")
    store.load(path, workers=1, raw_counts=True, preset="sr")
    store.load(path, workers=1, raw_counts=True, preset="sr", primers=bed, sample="trimmed")
    assert calls(store) == [("a", 1)]
    with pytest.raises(UsageError, match="`quality_encoding=` applies to FASTQ"):
        store.load(path, quality_encoding="illumina")


def test_only_a_header_without_contigs_is_unaligned(tmp_path):
    for ending in ("bam", "sam", "sam.gz"):
        assert kind_of(write(tmp_path / f"a.{ending}", [], singles())) is UNALIGNED_BAM
        assert kind_of(write(tmp_path / f"a.{ending}", ["@SQ\tSN:one\tLN:3000"], singles())) is BAM
    (bare := tmp_path / "bare").write_text("\n".join(singles()))
    assert kind_of(bare) is UNALIGNED_BAM
    bare.write_text("r\t0\tone\t1\t60\t4M\t*\t0\t0\tACGT\t*\n")
    assert kind_of(bare) is BAM


@pytest.mark.parametrize(
    ("header", "one", "other", "cause"),
    [
        (["@RG\tID:a\tSM:P7", "@RG\tID:b\tSM:P8"], ["RG:Z:a"], ["RG:Z:b"], "several samples: P7, P8"),
        (["@RG\tID:a\tSM:P7"], ["RG:Z:a"], [], "several samples: P7, reads of no sample"),
        ([DORADO], ["BC:Z:SQK-NBD114-24_barcode01"], ["BC:Z:SQK-NBD114-24_barcode02"], "barcode01, barcode02"),
        ([DORADO], ["RG:Z:run_hac_barcode01"], ["RG:Z:run_hac"], "barcode01, reads of no sample"),
        (["@RG\tID:m\tSM:pool\tPL:PACBIO"], ["RG:Z:m", "bc:B:S,0,0"], ["RG:Z:m", "bc:B:S,1,1"], "pool bc 0--0, pool"),
        ([], ["RG:Z:X1Y2Z.IonXpress_001"], ["RG:Z:X1Y2Z.IonXpress_002"], "IonXpress_001, IonXpress_002"),
        ([], ["BC:Z:ACGTACGT-TTTTAAAA"], ["BC:Z:ACGTACGT-CCCCGGGG"], r"indexes \(BC\) of several samples"),
        (["@RG\tID:m\tPL:PACBIO\tDS:READTYPE=SUBREAD"], ["RG:Z:m"], ["RG:Z:m"], "subreads"),
    ],
)
def test_what_is_not_one_samples_molecules_is_refused(header, one, other, cause, store, tmp_path):
    path = write(tmp_path / "pool.bam", header, singles(*one) + singles(*other, prefix="s", count=1))
    with pytest.raises(InputError, match=rf"pool\.bam: .*{cause}"):
        store.load(path, workers=1, sample="P7")
    assert calls(store) == []


def test_misread_indexes_and_samples_that_were_split_off_are_no_other_samples(store, tmp_path):
    lines = singles("RG:Z:b", "BC:Z:ACGTACGT") + singles("RG:Z:b", "BC:Z:ACNTACCA", prefix="s", count=5)
    store.load(write(tmp_path / "a.bam", ["@RG\tID:a\tSM:P7", "@RG\tID:b\tSM:P8"], lines), workers=1)
    assert calls(store) == [("P8", 25)]


def test_names_of_samples(tmp_path):
    def nanopore(name, barcode, alias=""):
        group = f"@RG\tID:r_{barcode}\tPL:ONT\tSM:the_run{alias}"
        return write(tmp_path / name, [group], singles(f"RG:Z:r_{barcode}", f"BC:Z:KIT_{barcode}", count=1))

    paths = [nanopore("KIT_barcode01.bam", "barcode01"), nanopore("P2.bam", "barcode02")]
    paths += [nanopore("KIT_barcode03.bam", "barcode03", "\tal:P3"), write(tmp_path / "P4.unmapped.bam", [], [])]
    paths += [nanopore("KIT_unclassified.bam", "unclassified"), write(tmp_path / "x.bam", ["@RG\tID:A\tSM:blank"], [])]
    assert samples(*paths).keys() == {"barcode01", "P2", "P3", "P4", "blank"}
    with pytest.raises(UsageError, match="`sample=` names one sample"):
        samples(*paths, sample="P1")
    with pytest.raises(InputError, match="both hold raw reads of P2"):
        samples(paths[1], fastq(tmp_path / "P2.fastq", [("r", ONE[:100])]))


def test_minknows_aliases_outrank_the_runs_sample(tmp_path):
    def part(name):
        return write(tmp_path / name, ["@RG\tID:r\tPL:ONT\tSM:run"], singles("RG:Z:r", count=1))

    assert samples(*(part(f"FAK72834_pass_P{n}_298b7829_0a1b2c3d_0.bam") for n in (1, 2))) == {"P1": 1, "P2": 1}
    assert samples(*(part(f"FAK72834_pass_298b7829_0a1b2c3d_{n}.bam") for n in (1, 2))) == {"run": 2}


def test_a_run_folder_gives_a_sample_for_each_barcode(store, tmp_path):
    def part(verdict, barcode, number, run="298b7829", count=10):
        name = f"run/bam_{verdict}/{barcode}/FAK72834_{verdict}_{barcode}_{run}_0a1b2c3d_{number}.bam"
        write(tmp_path / name, ["@RG\tID:r\tPL:ONT\tSM:run"], singles("RG:Z:r", prefix=f"{number}-", count=count))

    for words in [("pass", "barcode01", 0), ("pass", "barcode01", 1), ("pass", "barcode02", 0)]:
        part(*words)
    part("fail", "barcode01", 2)
    part("pass", "unclassified", 0)
    part("pass", "barcode03", 0, count=0)
    report = store.load(tmp_path / "run", workers=1, save_bam=tmp_path / "saved")
    assert (report.added, calls(store)) == (3, [("barcode01", 20), ("barcode02", 10)])
    assert sorted(path.stem for path in (tmp_path / "saved").glob("*.bam")) == ["barcode01", "barcode02", "barcode03"]
    part("pass", "barcode01", 0, run="ffffffff")
    with pytest.raises(InputError, match="both named for the sample barcode01"):
        samples(tmp_path / "run")


def test_files_are_joined_only_if_they_show_one_sample(store, tmp_path):
    def lane(name, group, *tags, sample="P7", prefix="r"):
        return write(tmp_path / name, [f"@RG\tID:{group}\tSM:{sample}"], singles(f"RG:Z:{group}", *tags, prefix=prefix))

    first = lane("1.bam", "L1")
    store.load(first, lane("2.bam", "L2", prefix="s"), workers=1)
    assert calls(store) == [("P7", 40)]
    with pytest.raises(InputError, match=r"3\.bam: it begins with the same read as \S+1\.bam,"):
        store.load(first, lane("3.bam", "L3"), workers=1)
    unnamed = [lane(f"{folder}/calls.bam", folder, sample="unknown") for folder in "ab"]
    barcoded = [lane(f"bc{n}.bam", n, f"bc:B:S,{n},{n}") for n in (1, 2)]
    for paths in ([first, lane("4.bam", "L1")], unnamed, barcoded):
        with pytest.raises(InputError, match="but not as its lanes or parts"):
            samples(*paths)
    for n in (1, 2):
        lane(f"cell/m84.hifi_reads.bc200{n}.bam", n, f"bc:B:S,{n},{n}", sample=f"P{n}")
    lane("cell/m84.hifi_reads.unassigned.bam", 3)
    assert samples(tmp_path / "cell") == {"P1": 1, "P2": 1}


def test_faults_are_reported_of_the_users_file(store, tmp_path):
    with pytest.raises(InputError, match=r"twice\.bam: the read r0 comes again at \S+twice\.bam, "):
        store.load(write(tmp_path / "twice.bam", [], singles() + singles(count=1)), workers=1)
    lonely = [record(f"r{n}", ONE[:100], 77 if n else 141) for n in range(9)]
    with pytest.raises(InputError, match=r"lonely\.bam: its reads are flagged as paired, but 9 of their 9 .* mate$"):
        store.load(write(tmp_path / "lonely.bam", [], lonely), workers=1)
    (cut := tmp_path / "cut.bam").write_bytes(write(cut, [], singles()).read_bytes()[:-28])
    with pytest.raises(InputError, match=r"cut\.bam: .*truncated"):
        store.load(cut, workers=1)
