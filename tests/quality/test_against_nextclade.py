"""Real genomes against Nextclade 3.21's answers, and the same samples as simulated reads and as VCFs."""

import csv
import lzma
import random
from collections import Counter
from functools import cache

import pytest

import mutstore
from mutstore.formats.fasta import read_fasta
from mutstore.genome import intervals
from mutstore.genome.annotation import complement
from mutstore.quality.dataset_files import read_dataset
from tests.builders import write_fasta
from tests.needs import real_data

pytestmark = pytest.mark.long

# Each set's data set and genomes.
SETS = {
    "sars2-genbank": ("sars2", "sars2-genbank/sequences.fasta.xz"),
    "pango-consensus": ("sars2", "nextclade-datasets/sars2/pango-consensus.fasta.zst"),
    "rsv-a": ("rsv-a", "rsv-a/sequences.fasta.xz"),
}
SARS2 = list(SETS)[:2]


@cache
def nextclade(name):
    with lzma.open(real_data(f"nextclade-datasets/expected/{name}.tsv.xz"), "rt") as table:
        return {row["seqName"]: row for row in csv.DictReader(table, delimiter="\t")}


def loaded(folder, name, files, **options):
    with mutstore.init(folder / "store.db", dataset=real_data(f"nextclade-datasets/{SETS[name][0]}")) as store:
        store.load(files, **options)
        return {row["sample"]: row for row in store.samples()}


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return cache(lambda name: loaded(tmp_path_factory.mktemp(name), name, real_data(SETS[name][1])))


def differing(ours, name, field, theirs=None):
    """Our row and Nextclade's, wherever they differ."""
    assert ours(name).keys() == nextclade(name).keys()
    pairs = [(row, nextclade(name)[sample]) for sample, row in ours(name).items()]
    found = [(row, expected) for row, expected in pairs if row[field] != expected[theirs or field]]
    print(f"{name}: {field} differs in {len(found)} of {len(pairs)}")
    return found


def stretches(text):
    return [(int(part.partition("-")[0]), int(part.rpartition("-")[2])) for part in text.split(",") if part]


@pytest.mark.parametrize("name", SARS2)
def test_clades_and_pango_lineages_are_nextclades(ours, name):
    assert len(differing(ours, name, "clade")) <= 0.005 * len(ours(name))
    assert len(differing(ours, name, "Nextclade_pango")) <= 0.01 * len(ours(name))


def test_rsv_clades_are_nextclades_but_for_scraps_and_the_duplication_in_g(ours):
    """The reference has 72 bases of G twice. Where a sample has them once, aligners cut the repeat differently."""

    def cause(row, expected):
        if not row["clade"]:
            return "no label"
        if any(stop - start == 71 for start, stop in stretches(expected["deletions"])):
            return "lacks the duplication"
        return "other"

    found = differing(ours, "rsv-a", "clade")
    causes = Counter(cause(*pair) for pair in found)
    print(
        causes, Counter((row["clade"], other["clade"]) for row, other in found if cause(row, other).startswith("lacks"))
    )
    assert causes["no label"] <= 0.007 * len(ours("rsv-a"))
    assert causes["lacks the duplication"] <= 0.01 * len(ours("rsv-a"))
    assert causes["other"] <= 0.001 * len(ours("rsv-a"))


def cause_of_status(row, expected):
    reasons = row["qc_reasons"] or ""
    if reasons.startswith("only"):
        return "almost nothing read"
    if "unread" in reasons and int(expected["alignmentStart"]) > 1:
        return "absent ends"
    if ("frameshift" in reasons) != bool(expected["qc.frameShifts.frameShifts"]):
        return "frameshift only " + ("here" if "frameshift" in reasons else "in Nextclade")
    return "other"


@pytest.mark.parametrize("name", SETS)
def test_the_status_is_nextclades(ours, name):
    found = differing(ours, name, "qc_status", "qc.overallStatus")
    print(Counter(cause_of_status(*pair) for pair in found))
    assert len(found) <= 0.02 * len(ours(name))


@pytest.mark.parametrize(("share", "most_wrong"), [(0.1, 0.05), (0.3, 0.03), (0.7, 0.01)])
def test_a_thinly_read_genome_seldom_gets_a_wrong_clade(share, most_wrong, tmp_path):
    """Each genome keeps a share of its stretches of 400 bases, as if the other amplicons had failed."""
    name, chance, thinned = "pango-consensus", random.Random(1), {}
    for record in chance.sample(list(read_fasta(real_data(SETS[name][1]))), 500):
        amplicons = [record.letters[at : at + 400].decode() for at in range(0, len(record.letters), 400)]
        kept = chance.sample(range(len(amplicons)), round(share * len(amplicons)))
        thinned[record.header] = "".join(part if n in kept else "N" * len(part) for n, part in enumerate(amplicons))
    rows = loaded(tmp_path, name, write_fasta(tmp_path / "thinned.fasta", thinned), aligned=True)
    clades = read_dataset(real_data("nextclade-datasets/sars2")).dataset.lineages()["clade"]

    def outcome(clade, whole):
        if clade in (None, whole):
            return "same" if clade else "none"
        return "ancestor" if clade in clades.ancestry([whole]) else "wrong"

    outcomes = Counter(outcome(row["clade"], nextclade(name)[sample]["clade"]) for sample, row in rows.items())
    print(share, outcomes)
    assert outcomes["wrong"] <= most_wrong * len(rows)
    assert {row["qc_status"] for row in rows.values()} == {"bad"}


def labels(rows, samples):
    return {sample: (rows[sample]["clade"], rows[sample].get("Nextclade_pango")) for sample in samples}


def simulated_fastq(genome, chance):
    """Reads of 150 bases at depth 30, with 0.3% errors. None reaches into a run of N."""
    records = []
    for stretch in genome.upper().replace("-", "").split("N"):
        for _ in range((len(stretch) + 150) // 5):
            start = chance.randrange(-100, len(stretch) - 49) if len(stretch) >= 50 else 0
            read = stretch[max(start, 0) : start + 150]
            read = "".join(
                base if base in "ACGT" and chance.random() > 0.003 else chance.choice("ACGT") for base in read
            )
            if len(read) >= 50:
                read = read if chance.random() < 0.5 else complement(read)[::-1]
                records.append(f"@simulated{chance.getrandbits(60)}\n{read}\n+\n{'I' * len(read)}\n")
    return "".join(records)


@pytest.mark.parametrize("name", SETS)
def test_simulated_reads_get_the_labels_of_their_genomes(ours, name, tmp_path):
    chance = random.Random(1)
    genomes = {record.header: record.letters.decode() for record in read_fasta(real_data(SETS[name][1]))}
    chosen = chance.sample([sample for sample, bases in genomes.items() if len(bases) > 10_000], 30)
    (tmp_path / "reads").mkdir()
    for number, sample in enumerate(chosen):
        (tmp_path / "reads" / f"case{number}x.fastq").write_text(simulated_fastq(genomes[sample], chance))
    rows = loaded(tmp_path, name, tmp_path / "reads")
    assert labels({sample: rows[f"case{n}x"] for n, sample in enumerate(chosen)}, chosen) == labels(ours(name), chosen)


@pytest.mark.parametrize("name", SARS2)
def test_vcfs_with_coverage_get_the_labels_of_their_genomes(ours, name, tmp_path):
    """The VCFs and their coverage are written from Nextclade's alignments."""
    (reference,) = read_fasta(real_data("nextclade-datasets/sars2/reference.fasta"))
    contig, bases = reference.header.split()[0], reference.letters.decode()
    chosen = random.Random(1).sample(list(nextclade(name)), 200)
    for folder in ("calls", "coverage"):
        (tmp_path / folder).mkdir()
    for number, sample in enumerate(chosen):
        row = nextclade(name)[sample]
        alleles = [(int(text[1:-1]), text[0], text[-1]) for text in row["substitutions"].split(",") if text]
        alleles += [
            (start - 1, bases[start - 2 : stop], bases[start - 2]) for start, stop in stretches(row["deletions"])
        ]
        header = f"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tcase{number}x\n"
        lines = [f"{contig}\t{at}\t.\t{old}\t{new}\t.\tPASS\t.\tGT\t1\n" for at, old, new in sorted(alleles)]
        (tmp_path / "calls" / f"case{number}x.vcf").write_text(header + "".join(lines))
        unread = intervals.merged(stretches(row["missing"]))
        read = intervals.complement(unread, int(row["alignmentStart"]), int(row["alignmentEnd"]))
        runs = "".join(f"{contig}\t{start - 1}\t{stop}\t100\n" for start, stop in read)
        (tmp_path / "coverage" / f"case{number}x.bedgraph").write_text(runs)
    rows = loaded(tmp_path, name, tmp_path / "calls", coverage=tmp_path / "coverage")
    assert labels({sample: rows[f"case{n}x"] for n, sample in enumerate(chosen)}, chosen) == labels(ours(name), chosen)
