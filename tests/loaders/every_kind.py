"""Untidy simulated loads of every kind of input, and all that a user or an analyst can see of their outcome."""

import gzip
import random
import re
from dataclasses import asdict

import pysam

import mutstore
from tests.builders import new_store, write_fasta, write_sheet
from tests.loaders import raw_builder
from tests.loaders.raw_builder import changed, fastq_pair, pairs
from tests.loaders.vcf_builder import write_vcf
from tests.reads.building import simulated_reads, write_bam, write_cram
from tests.store.dump import dump

_WITHOUT_STOPS = {"TAA": "CAA", "TAG": "CAG", "TGA": "CGA"}
BASES = "".join(_WITHOUT_STOPS.get(codon, codon) for codon in re.findall("...", raw_builder.GENOME["one"]))
GENOME = raw_builder.GENOME | {"one": BASES}
LENGTHS = {contig: len(bases) for contig, bases in GENOME.items()}
_GENES = "##gff-version 3\none\t.\tCDS\t301\t900\t.\t+\t0\tID=g;gene=g\n"
_TABLE = ["seqName", "alignmentStart", "alignmentEnd", "substitutions", "deletions", "insertions", "missing", "date"]


def _alt(position):
    return changed(BASES, position)[position - 1]


def _genomes(prefix, count, shift=0):
    return [(f"{prefix}{n} from a swab", changed(BASES, 310 + n + shift)) for n in range(count)]


def fasta(folder):
    records = _genomes("g", 14)
    records[5:5] = [("failed", "N" * 300), records[0], ("g1 from a swab", BASES), ("other segment", GENOME["two"])]
    path = write_fasta(folder / "genomes.fasta", records)
    path.write_text("; a title\n" + path.read_text().replace("\n>g9", ">g9").replace("swab\n", "swab\r\n"))
    dates = [(f"g{n}", f"2021-0{n % 3 + 1}", "ward 7") for n in range(12)] + [("g12", "2021-31-31", ""), ("x", "", "")]
    sheet = write_sheet(folder / "sheet.tsv", dates, ["id", "date", "place"])
    yield [path], {"metadata": sheet}
    yield [write_fasta(folder / "again.fasta", _genomes("g", 9, shift=50)[2:])], {"replace": True}


def packed_and_aligned_fasta(folder):
    packed = folder / "genomes.fasta.gz"
    packed.write_bytes(gzip.compress(write_fasta(folder / "plain", _genomes("z", 7)).read_bytes()))
    yield [packed], {}
    rows = [
        (name, f"{bases[:700]}{'CG' if n % 2 else '--'}{bases[700:]}")
        for n, (name, bases) in enumerate(_genomes("a", 7))
    ]
    rows = [*_genomes("u", 4), *rows, ("one", f"{BASES[:700]}--{BASES[700:]}")]
    yield [write_fasta(folder / "aligned.fasta", rows)], {"aligned": True}


def tables(folder):
    def rows(prefix):
        for n in range(60):
            lists = [f"{BASES[399 + n]}{400 + n}{_alt(400 + n)}", "700-702" * (n % 3 == 0), "", "10-20"]
            yield [
                f"{prefix}{n}",
                1,
                3000,
                *(lists if n % 25 != 24 else ["nonsense", "", "", ""]),
                f"{n // 4 + 1:02}/03/2021",
            ]

    plain = write_sheet(folder / "nextclade.tsv", [*rows("t"), [], _TABLE], _TABLE)
    plain.write_bytes(b"\xef\xbb\xbf" + plain.read_bytes().replace(b"\n", b"\r\n", 30).replace(b"\nt40", b"\rt40"))
    yield [plain], {}
    yield [write_sheet(folder / "quoted.tsv", [[*row, '"two\nlines"'] for row in rows("q")], [*_TABLE, "note"])], {}
    columns = ["REGION", "POS", "REF", "ALT", "ALT_FREQ", "TOTAL_DP", "PASS"]
    alleles = [["one", 500 + n, BASES[499 + n], _alt(500 + n), 0.25 * n, 80, "TRUE"] for n in range(1, 4)]
    yield [write_sheet(folder / f"ivar{n}.tsv", alleles[:n], columns) for n in range(1, 4)], {"date": "2022"}


def vcfs(folder):
    def written(name, samples, seed):
        rng = random.Random(seed)
        records = [
            f"one {at} {BASES[at - 1]} {'<INV>' if at % 170 == 0 else _alt(at)} PASS . GT "
            + " ".join(rng.choice(["0/0", "0/1", "1/1", "./."]) for _ in samples)
            for at in range(300, 900, 10)
        ]
        meta = [*(f"##note{n}=a header that is longer than a span" for n in range(20)), "##contig=<ID=one,length=3000>"]
        meta.append('##INFO=<ID=END,Number=1,Type=Integer,Description="">')
        return write_vcf(
            folder / name, records, samples, [*meta, '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
        )

    yield [written("cohort.vcf", [f"v{n}" for n in range(11)], 1)], {}
    yield [written(f"v{n}.vcf", [f"v{n}"], n) for n in (2, 3, 20)], {"replace": True}
    packed = folder / "more.vcf.gz"
    packed.write_bytes(gzip.compress(written("more", ["v4", "w1", "w2"], 9).read_bytes()))
    yield [packed], {}
    with (
        pysam.VariantFile(str(written("binary", ["b1", "b2"], 5))) as text,
        pysam.VariantFile(str(folder / "calls.bcf"), "wb", header=text.header) as binary,
    ):
        for record in text:
            binary.write(record)
    yield [folder / "calls.bcf"], {}


def _bam(folder, name, seed):
    reads = [read._replace(contig="one") for read in simulated_reads(seed, BASES, 120, 400, 520)]
    return write_bam(folder / f"{name}.bam", LENGTHS, reads)


def bams(folder):
    yield [_bam(folder, f"b{n}", n) for n in range(3)], {}
    yield [_bam(folder, "deep", 4)], {}


def other_alignments(folder):
    cram = write_cram(folder / "packed.cram", _bam(folder, "source", 5), GENOME)
    yield [cram], {}
    yield [_bam(folder, "text", 6).with_suffix(".sam")], {}
    yield [_bam(folder, f"m{n}", n) for n in (7, 8)], {"mark_duplicates": True}
    yield [_bam(folder, "marked", 9)], {"mark_duplicates": True}
    yield [mutstore.open_reads(_bam(folder, "chained", 10), workers=1).mark_duplicates()], {}


def raw_reads(folder):
    for n in (1, 2):
        fastq_pair(folder / "run" / f"r{n}_R{{}}.fastq.gz", pairs(40, seed=n))
    yield [folder / "run"], {"save_bam": "aligned", "mark_duplicates": True}
    yield fastq_pair(folder / "lone_R{}.fastq", pairs(60, seed=3)), {"save_bam": "lone.bam"}


KINDS = [fasta, packed_and_aligned_fasta, tables, vcfs, bams, other_alignments, raw_reads]


def outcome(address, folder, loads, **engine):
    """The reports, the store's tables, its files, and the saved alignments."""
    folder.mkdir()
    (folder / "genes.gff").write_text(_GENES)
    (saved := folder / "saved").mkdir()
    reports = []
    with new_store(address, folder, GENOME, annotation=folder / "genes.gff", min_depth=2, ploidy=2) as store:
        for files, options in loads:
            own = options | ({"save_bam": saved / options["save_bam"]} if "save_bam" in options else {})
            reports.append(asdict(store.load(files, assume_covered=True, **own, **engine)))
        kept = sorted(row["name"] for row in store.files())
    tables = dump(str(address))
    # A blob's id is random, and goes into the checksum that opens each of its chunks. CQL shows bytes as hex.
    checksum = len("0x00000000") if str(address).startswith("cassandra:") else 4
    tables["chunks"] = sorted(
        ("blob", number, data[checksum:]) if owner.startswith("blob:") else (owner, number, data)
        for owner, number, data in tables["chunks"]
    )
    return {"reports": reports, "kept": kept, "saved": _alignments(saved), **tables}


def _alignments(folder):
    found = {}
    for path in folder.rglob("*.bam"):
        with pysam.AlignmentFile(path) as file:
            found[str(path.relative_to(folder))] = [read.to_string() for read in file]
    return found
