"""The kinds of file that say where a sample was read. Real tools write those that they can."""

import gzip
import random
import subprocess

import pytest
from click.testing import CliRunner

from mutstore import init
from mutstore.cli.commands import mutstore
from mutstore.errors import InputError
from mutstore.genome.reference import Reference
from mutstore.loaders.contract import CoverageFile
from mutstore.loaders.coverage import depths
from mutstore.loaders.coverage.layout import layout_of
from mutstore.loaders.coverage.reader import MEAN_DEPTHS_NOTE
from mutstore.loaders.vcf import loader as vcf
from tests.loaders.vcf_builder import BASES, SMALL, write_vcf
from tests.loading import run_loader
from tests.needs import program

GENOME = "".join(random.Random(1).choices("ACGT", k=2400))
SEGMENTS = Reference.from_sequences({"HA": GENOME[:1200], "NA": GENOME[1200:]})
ENDS = [(1, 10), (31, 40)]


def per_base(row, zeros=True):
    """Depth 50 from 11 to 30, and 9 at the base on either side."""
    depth = dict.fromkeys(range(1, 41) if zeros else (), 0) | dict.fromkeys(range(10, 32), 50) | {10: 9, 31: 9}
    return " / ".join(row.format(pos=pos, depth=n, base=BASES[pos - 1]) for pos, n in depth.items())


@pytest.fixture
def write(tmp_path):
    def write(name, rows):
        text = (rows.replace(" / ", "\n").replace(" ", "\t").replace("~", " ") + "\n").encode()
        (path := tmp_path / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
        return path

    return write


@pytest.fixture
def load(tmp_path):
    def load(coverage, reference=SMALL, samples=("s",), **options):
        return run_loader(vcf, write_vcf(tmp_path / "a.vcf", [], samples), reference, coverage=coverage, **options)

    return load


@pytest.mark.parametrize(
    "rows",
    [
        "c 10 30",
        "c 20 30 / c 10 25 / c 35 35",
        "c 10 25 / c 20 30",
        "c 10 20 left / c 20 30 right",
        "c 10 30 1 0 +",
        "Targets~of~run~7 / Chr From To / c 10 30",
        "chrom start end gene / c 10 30 pol",
    ],
)
def test_plain_intervals(load, write, rows):
    path = write("read.bed", rows)
    assert (load(path).only.unread(), layout_of(path).is_measured) == (ENDS, False)


IRMA = "Reference_Name Position Coverage~Depth Consensus Deletions / "
MEASURED = [
    ("s.bed", "c 0 10 9 / c 10 12 10 / c 12 30 1e3 / c 30 40 0 / decoy 0 99 0"),
    ("s.bedgraph.gz", "track~type=bedGraph / c 10 12 10 / track~name=more / c 12 30 11"),
    ("s.bed", "c 0 10 9.9 / c 10 30 10.5 "),
    ("s.bed", "c 0 10 9,9 / c 10 20 10,50 / c 20 30 1,250.5"),
    ("s.regions.bed.gz", "c 0 10 first 0.00 / c 10 30 second 12.00"),
    ("s.quantized.bed.gz", "c 0 5 0:1 / c 5 10 1:10 / c 10 20 10:150 / c 20 30 150:inf"),
    ("s.bed", "c 0 5 NO_COVERAGE / c 5 10 LOW_COVERAGE / c 10 20 CALLABLE / c 20 30 HIGH_COVERAGE / c 30 40 REF_N"),
    ("s.bed", "c 10 40 CALLABLE / c 30 40 poor_mapping_quality"),
    ("s.txt", per_base("c {pos} {depth}")),
    ("s.bed.gz", per_base("c {pos} {depth}", zeros=False)),
    ("s.txt", per_base("c~{pos}~~{depth}")),
    ("s.depth", per_base("c {pos} {base} {depth}")),
    ("s.csv", "Position,Depth / " + per_base("{pos},{depth}")),
    ("s.csv", '"","chr","pos","ref","cov" / ' + per_base('"{pos}","c",{pos},"{base}",{depth}')),
    ("s.doc", "Locus Total_Depth Average_Depth_sample Depth_for_s / " + per_base("c:{pos} {depth} {depth}.00 {depth}")),
    ("s.tsv", "chrom start end coverage sample / c 0 10 0 s / c 10 30 512.4 s"),
    ("s.tsv", "chrom start end coverage mean_depth / c 0 10 100 3 / c 10 30 100 12"),
    ("s.tsv", "contig start end depth / c 1 10 NA / c 11 12 30 / c 13 30 31"),
    ("s.coverage_mask.txt", "c 1 10 / c 31 40"),
    ("s.mask.bed", "c 0 10 / c 30 40"),
    ("s.coverage.masked.bed", "c 0 10 / c 30 40"),
    ("s_lowcov.bed", "c 0 9 0 / c 9 10 15 / c 30 40 3"),
]


@pytest.mark.parametrize(("name", "rows"), MEASURED, ids=range(len(MEASURED)))
def test_a_samples_own_coverage(load, write, name, rows):
    path = write(name, rows)
    assert (load(path).only.unread(), layout_of(path).is_measured) == (ENDS, True)


def test_depths_above_their_positions_are_not_taken_for_ends(load, write):
    path = write("s.txt", " / ".join(f"c {position} 39" for position in range(11, 31)))
    assert load(path).only.unread() == ENDS


def test_means_rank_last_and_are_pointed_out(load, write):
    files = [
        write("s.per-base.bed", "c 0 10 0 / c 10 30 12"),
        write("s.quantized.bed", "c 10 30 10:inf"),
        write("s.mask.bed", "c 0 10 / c 30 40"),
        write("s.bed", "c 10 30"),
        write("s.tsv", "c 1 10 0 / c 11 20 12 / c 21 30 14 / c 31 40 0"),
    ]
    assert [layout_of(path).rank for path in files] == [0, 1, 2, 3, 4]
    assert [load(path).notes for path in files] == [[], [], [], [], [MEAN_DEPTHS_NOTE]]


def test_a_mean_over_a_whole_contig_is_no_coverage(load, write):
    path = write("s.regions.bed", "HA 0 1200 431.07")
    assert not layout_of(path).is_measured
    with pytest.raises(InputError, match="a mean depth over 1,200 bases"):
        load(path, SEGMENTS)


@pytest.mark.parametrize("name", ["mask.bed", "s.primer_mask.bed"])
def test_a_mask_for_every_sample_is_not_taken_for_ones_own(load, write, name):
    path = write(name, "c 0 10 / c 30 40")
    assert (load(path).only.unread(), layout_of(path).is_measured) == (ENDS, False)


def test_empty_files(load, write):
    assert load(write("read.bed", "")).only.unread() == [(1, 40)]
    assert load(path := write("s.depth", "")).only.unread() == [(1, 40)]
    assert layout_of(path).is_measured
    assert load(write("s.coverage_mask.txt", "")).only.unread() == []


def test_depth_zero_is_unread_at_any_minimum(load, write):
    assert load(write("s.bed", "c 0 10 0 / c 10 40 1"), min_depth=0).only.unread() == [(1, 10)]


def test_irma_is_read_only_when_named_and_on_the_references_positions(load, write):
    path = write("A_HA-coverage.txt", IRMA + per_base("c {pos} {depth} {base} 0"))
    assert (load(path).only.unread(), layout_of(path).is_measured) == (ENDS, False)
    shifted = GENOME[:600] + GENOME[603:1200]
    path = write("A_HA-coverage.txt", IRMA + " / ".join(f"HA {n} 50 {base} 0" for n, base in enumerate(shifted, 1)))
    with pytest.raises(InputError, match="the sample's own assembly"):
        load(path, SEGMENTS)


OTHER_TABLES = [
    ("read.bed", "c 0 40 amplicon1 0.00", "may be a depth or a score"),
    ("read.bed", "c 0 40 a 0 + 12 40 40 1.0", "may be a depth or a score"),
    ("read.bed", "c 0 9 1 / c 15 20 2 / c 25 40 3", "number the rows"),
    ("read.bed", "c 0 9 low / c 9 40 high", "called low may be unread"),
    ("scheme.bed", "c 0 9 v_1_LEFT 1 + / c 30 39 v_1_RIGHT 1 -", "primer scheme"),
    ("s.txt", "c 5 30 / c 20 35", "may be a contig, a start and an end, or"),
    ("s.depth", "c 5 30", "may be a contig, a start and an end, or"),
    ("s.txt", per_base("c {pos} {depth} 7"), "Add -H"),
    ("s.txt", "c 0 5 / c 1 0 / c 2 0", "not a start and an end"),
    ("s.txt", "c 0 35 / c 1 35 / c 2 36", "not a start and an end"),
    ("s.coverage_mask.txt.1.depths", "c 1 0 20 / c 1 1 20", "one primer pool"),
    ("s.depths", "c 1 5 20 / c 1 6 20", "not a start and an end"),
    ("s.tsv", "ref pos depth primer_set / c 1 20 1 / c 1 0 2", "each primer pool"),
    ("s.vcf", "##fileformat=VCFv4.2 / #CHROM POS ID REF ALT", "neither depths nor intervals"),
    ("s.lowcov.bed", "", "an empty mask"),
    ("s.tsv", "chrom start end gc / c 0 40 55", "known to hold a depth"),
    ("s.tsv", "SAMPLE CHROM POS REF ALT DP / s c 2 A G 50", "table of variants"),
    ("s.tsv", "pos depth / 0 50 / 1 50", "must count from 1"),
    ("qc.tsv", "sample reads mapped / s 10 30", "known to hold positions"),
    ("qc.tsv", "#rname startpos endpos numreads covbases coverage meandepth / c 1 40 9 40 100 12", "depth or a score"),
    ("s.idxstats", "c 40 500 0 / * 0 0 12", "counts of reads"),
    ("sheet.csv", "sample,date,coverage / s,2024-01-05,98", "no line has a contig"),
]


@pytest.mark.parametrize(("name", "rows", "message"), OTHER_TABLES, ids=range(len(OTHER_TABLES)))
def test_an_unknown_layout_is_refused(load, write, name, rows, message):
    path = write(name, rows)
    assert layout_of(path) is None
    with pytest.raises(InputError, match=message):
        load(path)


@pytest.mark.parametrize("content", [b"\x89PNG\0\1", b"\x1f\x8b\x08cut", b"PAR1cut", b"PK\3\4cut", b'[{"contig": }]'])
def test_other_files_have_no_layout(tmp_path, content):
    (tmp_path / "s.depth").write_bytes(content)
    assert layout_of(tmp_path / "s.depth") is layout_of(tmp_path / "absent") is layout_of(tmp_path) is None


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("chrc 0 10", "contig chrc is not in the reference"),
        ("chrc 0 10 50", "contig chrc is not in the reference"),
        ("c 0 41", "c has 40 bases"),
        ("c 0 10 0 / c 10 40", "line 2: the row has only 3 of the 4 cells"),
        ("c 0 10 / c 10 40 0", "only some lines have a depth"),
        ("c 0 40 5:150", "both sides of the store's minimum of 10"),
        ("c 0 9 CALLABLE / c 9 40 SHALLOW", "whether 'SHALLOW' means read"),
        ("c 0 40 1,234", "can be read in two ways"),
        ("c 0 9 12 / c 9 40 many", "line 2: 'many' is not a depth"),
    ],
)
def test_refused(load, write, rows, message):
    with pytest.raises(InputError, match=message):
        load(write("read.bed", rows))


def test_a_column_of_samples(load, write):
    path = write("all.tsv", "chrom pos depth sample / " + per_base("c {pos} {depth} a / c {pos} 50 b"))
    assert layout_of(path)[1:3] == (True, ("a", "b"))
    assert [sample.unread() for sample in load(path, samples="ab").samples.values()] == [ENDS, []]
    assert load({"s": (CoverageFile(path, "a"),)}).only.unread() == ENDS
    with pytest.raises(InputError, match="the depths of a, b, and none for s"):
        load(path)


def test_several_files_of_one_sample(load, write):
    def unread(*files):
        sample = load({"s": tuple(CoverageFile(write(*file)) for file in files)}, SEGMENTS).only
        return sample.unread("HA"), sample.unread("NA")

    ha, na = ("ha.bedgraph", "HA 0 900 50 / NA 0 1200 0"), ("na.bedgraph", "HA 0 1200 0 / NA 100 1200 50")
    targets = ("targets.bed", "HA 50 1200 / NA 0 1200")
    assert unread(ha, na) == ([(901, 1200)], [(1, 100)])
    assert unread(ha, targets) == ([(1, 50), (901, 1200)], [(1, 1200)])
    assert unread(("s.mask.bed", "HA 0 50")) == ([(1, 50)], [(1, 1200)])


def test_the_ns_of_a_consensus_lie_on_the_references_positions(load, write):
    ha = GENOME[20:300] + GENOME[330:600] + "N" * 100 + GENOME[700:1200]
    own = write("s.fasta", f">HA / {ha} / >NA / {'N' * 1200}")
    sample = load(own, SEGMENTS).only
    assert (sample.unread("HA"), sample.unread("NA")) == ([(1, 20), (601, 700)], [(1, 1200)])
    assert load(own, SEGMENTS).notes[0].startswith("record 2 of s.fasta shows nothing as read")
    both = write("all.fasta", f">Consensus_a_threshold_0.75_quality_20 / {ha} / >b / {GENOME[:1000]}")
    samples = load({name: (CoverageFile(both, name),) for name in "ab"}, SEGMENTS, "ab").samples
    assert [sample.unread("HA") for sample in samples.values()] == [[(1, 20), (601, 700)], [(1001, 1200)]]
    with pytest.raises(InputError, match="not one sample's consensus"):
        load(both, SEGMENTS)


def test_in_a_folder_a_consensus_is_better_than_means(write, tmp_path):
    (tmp_path / "run").mkdir()
    write_vcf(tmp_path / "run" / "P7.vcf", [], ["P7"])
    write("run/P7.regions.bed", "HA 0 600 80.25 / HA 600 1200 70.50")
    write("run/P7.consensus.fa", f">P7 / {GENOME[:600]}{'N' * 100}{GENOME[700:1200]}")
    with init(tmp_path / "s.db", reference=write("ref.fa", f">HA / {GENOME[:1200]}")) as store:
        store.load(tmp_path / "run", workers=1)
        assert [row["covered"] for site in ("550", "650") for row in store.frequency(site)] == [1, 0]


# Twelve reads over each stretch, and three over all of HA but its first 20 bases.
READ = {"a": [(101, 400), (701, 1100)], "b": [(201, 1200)]}
UNREAD = {"a": [(1, 100), (401, 700), (1101, 1200)], "b": [(1, 200)]}


@pytest.fixture(scope="module")
def bams(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bams")
    for name, stretches in READ.items():
        lines = ["@HD\tVN:1.6\tSO:coordinate", "@SQ\tSN:HA\tLN:1200", "@SQ\tSN:NA\tLN:1200"]
        for n, (start, stop) in enumerate(sorted(stretches * 12 + [(21, 1200)] * 3)):
            lines.append(f"r{n}\t0\tHA\t{start}\t60\t{stop - start + 1}M\t*\t0\t0\t{GENOME[start - 1 : stop]}\t*")
        command = [program("samtools"), "view", "--write-index", "-o", folder / f"{name}.bam"]
        subprocess.run(command, input="\n".join(lines) + "\n", text=True, check=True)
    return folder


def unread_by_sample(load, path, names):
    assert layout_of(path).is_measured
    samples = load(path, SEGMENTS, names).samples
    assert all(sample.unread("NA") == [(1, 1200)] for sample in samples.values())
    return {name: sample.unread("HA") for name, sample in samples.items()}


@pytest.mark.parametrize(("options", "names"), [("", "a"), ("-a", "a"), ("-aa -H", "a"), ("-H", "ab")])
def test_samtools_depth(load, bams, tmp_path, monkeypatch, options, names):
    monkeypatch.setattr(depths, "_BLOCK_BYTES", 1000)
    files = [bams / f"{name}.bam" for name in names]
    subprocess.run([program("samtools"), "depth", *options.split(), "-o", tmp_path / "out", *files], check=True)
    assert unread_by_sample(load, tmp_path / "out", names) == {name: UNREAD[name] for name in names}


def test_mosdepth(load, bams, tmp_path):
    options = ["--by", "100", "--thresholds", "10", "--quantize", "0:1:10:"]
    subprocess.run([program("mosdepth"), *options, tmp_path / "a", bams / "a.bam"], check=True)
    known = {path.name.split(".")[1]: path for path in tmp_path.iterdir() if layout_of(path)}
    assert sorted(known, key=lambda kind: layout_of(known[kind]).rank) == ["per-base", "quantized", "regions"]
    assert [unread_by_sample(load, path, "a")["a"] for path in known.values()] == [UNREAD["a"]] * 3


@pytest.mark.long_after(6)
@pytest.mark.parametrize("form", ["tsv", "csv.gz", "bed", "json", "parquet", "orc"])
@pytest.mark.parametrize("shape", ["--type blocks", "--type bases", "--window 100"])
def test_our_own_tables(load, bams, tmp_path, shape, form):
    for options, names in (("", "a"), ("-a -H", "a"), ("-H", "ab")):
        path, files = tmp_path / f"out.{form}", [str(bams / f"{name}.bam") for name in names]
        words = ["coverage", *files, *shape.split(), *options.split(), "-o", str(path), "--workers", "1"]
        assert CliRunner().invoke(mutstore, words).exit_code == 0
        assert unread_by_sample(load, path, names) == {name: UNREAD[name] for name in names}, options
        assert layout_of(path).has_means == ("window" in shape)
