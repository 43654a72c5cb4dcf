"""Codons with several changes: by case, against simulated haplotypes, and against bcftools csq."""

import random
import re
import subprocess
from collections import Counter

import pytest

from mutstore.genome import reference as grid
from mutstore.genome.annotation import STANDARD_CODE, Annotation, Gene
from mutstore.genome.mutation import MutationKind
from mutstore.genome.pieces import Layer, unpack_part
from mutstore.genome.reference import Reference
from mutstore.genome.translation import protein_pieces
from mutstore.loaders.vcf import blocks as vcf_text
from mutstore.loaders.vcf import loader as vcf
from tests.loaders.vcf_builder import write_vcf
from tests.loading import run_loader
from tests.needs import program

# Codon 2 is AAA (K), at 4-6. CAA is Q, AGA R, AAT N, CGA R, CAT H, AGT S, CGT R and GAA E.
TINY = Reference.from_sequences({"c": "ATGAAACCGGCTTAA"})
GENE = Gene("g", "c", False, ((1, 15),))
UNREAD = None
MAYBE_READ = "left to the fractions"


def residues(seen, genes):
    """(gene, codon) -> {residue: fraction} or UNREAD, for the codons that are changed or unread."""
    annotation = Annotation(seen.reference, genes)
    (piece,) = protein_pieces(annotation, [piece for found in seen.found for piece in found.pieces], 0.03)
    part, found = unpack_part(piece), {}

    def name(place):
        gene, codon = annotation.proteome("c").gene_and_codon(place)
        return gene.name, codon

    for mutation, fraction, _ in part.calls.on("c"):
        if mutation.kind is MutationKind.MUT:
            found.setdefault(name(mutation.position), {})[mutation.bases] = round(fraction, 6)
    return found | {name(place): UNREAD for start, stop in part.unread.tolist() for place in range(start, stop + 1)}


def second_codon(tmp_path, records, meta=()):
    lines = ["c {} {} {} PASS . {} {}".format(*record.split()) for record in records.split("; ")]
    outcome = run_loader(vcf, write_vcf(tmp_path / "s.vcf", lines, meta=meta), TINY, genes=[GENE], assume_covered=True)
    return residues(outcome.only, [GENE]).get(("g", 2), {})


CIS, TRANS = {"H": 0.5}, {"Q": 0.5, "N": 0.5}


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ("4 A C GT 0|1; 6 A T GT 0|1", CIS),
        ("4 A C GT 0|1; 6 A T GT 1|0", TRANS),
        ("4 A C GT |0|1; 6 A T GT 0|1", CIS),
        ("4 A C GT 0/1; 6 A T GT 0/1", UNREAD),
        ("4 A C GT 0|1; 6 A T GT 0/1", UNREAD),
        ("4 A C GT:PS 0|1:4; 6 A T GT:DP:PS 1|0:30:4", TRANS),
        ("4 A C GT:PS 0|1:4; 6 A T GT:PS 0|1:6", UNREAD),
        ("4 A C GT:PS 0|1:4; 6 A T GT 0|1", UNREAD),
        ("4 A C GT:PS 0|1:.; 6 A T GT 0|1", CIS),
        ("4 A C GT:PS 0/1:4; 6 A T GT:PS 0/1:4", UNREAD),
        ("4 A C GT:PSL 0|1:a,b; 6 A T GT:PSL 0|1:a,b", CIS),
        ("4 A C GT:PSL 0|1:a,b; 6 A T GT:PSL 0|1:c,d", UNREAD),
        ("4 A C GT 0|1; 6 A T GT 0|1|0", UNREAD),
        ("4 A C GT 0|1|1|0; 6 A T GT 0|0|1|1", {"Q": 0.25, "H": 0.25, "N": 0.25}),
        ("4 A C GT 0/0|1; 6 A T GT 0/1|0", UNREAD),
        ("4 A C GT .|1; 6 A T GT .|1", CIS),
        ("4 A C GT .|1; 6 A T GT 1|0", UNREAD),
        ("4 A C GT 0|1; 5 A G GT .|.; 6 A T GT 0|1", UNREAD),
        ("4 A C GT 0|1; 4 A G GT 0|1; 6 A T GT 0|1", UNREAD),
        ("4 A C GT 1/1; 6 A T GT 0/1", {"Q": 0.5, "H": 0.5}),
        ("4 A C GT:PS 0|1:4; 5 A G GT:PS 1|1:9; 6 A T GT:PS 1|0:4", {"R": 0.5, "S": 0.5}),
        # GATK
        ("4 A C GT:PGT:PID 0/1:0|1:4_A_C; 6 A T GT:PGT:PID 0/1:0|1:4_A_C", CIS),
        ("4 A C GT:PGT:PID 0/1:0|1:4_A_C; 6 A T,<NON_REF> GT:PGT:PID 0/1:1|0:4_A_C; 5 A . GT 0/0", TRANS),
        ("4 A C GT:PGT:PID 0/1:0|1:4_A_C; 6 A T GT:PGT:PID 0/1:0|1:6_A_T", UNREAD),
        ("4 A C GT:PGT:PID 0|1:0|1:4_A_C; 6 A T GT:PGT:PID 0|1:0|1:6_A_T", UNREAD),
        ("4 A C GT:PGT:PID 0/1:0|1:.; 6 A T GT:PGT:PID 0/1:0|1:.", UNREAD),
        ("4 A C GT:PGT:PID 1/1:0|1:x; 6 A T GT:PGT:PID 0/1:1|0:x", {"Q": 0.5, "H": 0.5}),
        ("4 A C,G GT:PGT:PID 1/2:0|1:x; 6 A T GT:PGT:PID 0/1:0|1:x", UNREAD),
        ("4 A C GT:PGT:PID 0/1:1|0:x; 6 A *,T GT:PGT:PID 1/2:1|0:x", CIS),
        ("4 A C GT:PGT:PID:PS 0|1:0|1:x:1; 6 A T GT:PGT:PID:PS 1|0:0|1:y:1", TRANS),
        # Records of several bases
        ("4 AAA CAT GT 0/1", CIS),
        ("4 AAA CAA,AAT GT 1/2", TRANS),
        ("4 AAA CAT GT:AD 1:70,30", {"H": 0.3}),
        ("4 AAA CAT,CAA GT:AD 1:1,92,7", {"H": 0.92, "Q": 0.07}),
        ("4 AAA CAT GT:DP:AD 0:100:50,30; 4 A C GT:DP:AD 0:100:50,20", {"H": 0.3, "Q": 0.2}),
        ("4 AAA CAT,AGA GT:AD 0:69,30,1", {"H": 0.3}),
        ("4 A C GT:AD 1:70,30; 6 A T GT:AD 1:70,30", UNREAD),
        ("4 AA CG GT 0/1; 6 A T GT 0/1", UNREAD),
        ("4 AAA CAT GT 0/1; 6 A T GT 0/1", CIS),
        ("4 AAA CAT GT:AD 0:80,20; 6 A T GT:AD 1:40,60", UNREAD),
        ("4 AA CG GT:AD 0:70,30; 6 A T GT:AD 1:5,95", {"R": 0.3, "N": 0.7}),
        ("4 AA CG GT:AD 0:96,4; 6 A T GT:AD 1:5,95", {"N": 0.95}),  # the 4% may be among the 5% without T
        # Indels: a molecule with one inside the codon does not also have the plain codon.
        ("4 AAACCGGCT CATCCT GT 0/1", CIS),
        ("4 A C GT 0|1; 5 A AGGG GT 0|1", {"Q": 0.5}),  # CAG GGA
        ("4 A C GT 0|1; 5 A AGGG GT 1|0", {"Q": 0.5}),  # CAA, and AAG GGA
        ("4 A C GT 0|1; 5 A ATGG GT 0|1", {"H": 0.5}),
        ("4 A C GT 0|1; 5 A ATGG GT 1|0", {"Q": 0.5, "N": 0.5}),
        ("4 A C GT 0/1; 5 A ATGG GT 0/1", UNREAD),
        ("4 A C GT 0|0|1; 5 A AG GT 0|0|1", {}),
        ("4 A C GT 0|0|1; 5 A AG GT 0|1|0", {"Q": 0.333333}),
    ],
)
def test_a_codon_with_several_changes(tmp_path, records, expected):
    assert second_codon(tmp_path, records) == expected


@pytest.mark.parametrize(
    ("second", "expected"),
    [("0|1:0.28:4", {"H": 0.28}), ("1|0:0.1:4", {"Q": 0.32, "N": 0.1}), ("0|1:0.1:4", UNREAD), ("0/1:0.32:.", UNREAD)],
)
def test_mutect_links_measured_fractions(tmp_path, second, expected):
    records = f"4 A C GT:AF:PS 0|1:0.32:4; 6 A T GT:AF:PS {second}"
    assert second_codon(tmp_path, records, ["##source=Mutect2"]) == expected


def translate(bases, gene):
    letters = [bases[start - 1 : stop] for start, stop in gene.segments]
    if gene.reverse:
        letters = [part[::-1].translate(str.maketrans("ACGT", "TGCA")) for part in letters]
    digits = "".join(letters).translate(str.maketrans("ACGT", "0123"))
    return [STANDARD_CODE[int(digits[at : at + 3], 4)] for at in range(0, len(digits), 3)]


def changes_of(bases, haplotypes, genes):
    found = {}
    for gene in genes:
        columns = zip(translate(bases, gene), *(translate(haplotype, gene) for haplotype in haplotypes), strict=True)
        for codon, (own, *seen) in enumerate(columns, 1):
            if counts := Counter(residue for residue in seen if residue != own):
                found[gene.name, codon] = {residue: round(n / len(seen), 6) for residue, n in counts.items()}
    return found


def simulated_sites(rng, bases):
    """Records that do not overlap: the position, and REF followed by each ALT."""
    position = 1
    while position < len(bases) - 4:
        ref = bases[position - 1 : position - 1 + rng.choice([1, 1, 1, 2, 4])]
        if alts := sorted({"".join(rng.choices("ACGT", k=len(ref))) for _ in range(rng.randint(1, 2))} - {ref}):
            yield position, [ref, *alts]
        position += len(ref) + rng.choice([0, 0, 0, 1, 3])


def haplotypes_of(bases, sites, genotypes):
    copies = [list(bases) for _ in genotypes[0]]
    for (position, alleles), genotype in zip(sites, genotypes, strict=True):
        for copy, allele in zip(copies, genotype, strict=True):
            copy[position - 1 : position - 1 + len(alleles[0])] = alleles[allele]
    return ["".join(copy) for copy in copies]


def write_cohort(path, sites, keys, cells_by_sample, rng=None, meta=()):
    records = [
        f"c {position} {alleles[0]} {','.join(alleles[1:])} PASS . {keys} {' '.join(cells)}"
        for (position, alleles), *cells in zip(sites, *cells_by_sample.values(), strict=True)
    ]
    return write_vcf(path, rng.sample(records, len(records)) if rng else records, list(cells_by_sample), meta)


GENES = [
    Gene("spliced", "c", False, ((3, 21), (40, 40), (61, 91))),
    Gene("backward", "c", True, ((95, 116), (30, 70))),
    Gene("slipping", "c", False, ((71, 94), (94, 117))),
]


def simulated_sample(rng, bases, sites):
    """Its cells, and what it has at each codon that they decide."""
    ploidy = rng.choice([1, 2, 2, 2, 3, 6])
    genotypes = [rng.choices(range(len(alleles)), k=ploidy) for _, alleles in sites]
    haplotypes = haplotypes_of(bases, sites, genotypes)
    orders = {name: rng.sample(range(ploidy), ploidy) for name in (".", "7", "8", "gatk")}
    cells, source_at, name = [], {}, "."
    for (position, alleles), genotype in zip(sites, genotypes, strict=True):
        name = rng.choice([*orders, None]) if rng.random() < 0.3 else name
        source, unphased = name, "/".join(map(str, sorted(genotype)))
        if name is None or (name == "gatk" and (ploidy != 2 or 0 not in genotype)):
            source, cell = position, f"{unphased}:7"
        elif name == "gatk":
            cell = f"{unphased}:.:{'|'.join(str(min(genotype[copy], 1)) for copy in orders[name])}:7"
        else:
            cell = f"{'|'.join(str(genotype[copy]) for copy in orders[name])}:{name}"
        cells.append(cell)
        source_at |= dict.fromkeys(range(position, position + len(alleles[0])), source)
    expected = changes_of(bases, haplotypes, GENES)
    for gene in GENES:
        for codon, positions in enumerate(gene.positions().reshape(-1, 3).tolist(), 1):
            if len({source_at[p] for p in positions if len({haplotype[p - 1] for haplotype in haplotypes}) > 1}) > 1:
                # Of many copies, a few may differ and the fractions still prove the codon of the majority.
                lacking = sum(ploidy - max(Counter(h[p - 1] for h in haplotypes).values()) for p in positions)
                expected[gene.name, codon] = UNREAD if 2 * lacking >= ploidy else MAYBE_READ
    return cells, expected


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.long_after(5)
def test_equals_the_haplotypes_for_any_order_block_and_region_size(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    bases = "".join(rng.choices("ACGT", k=120))
    sites = list(simulated_sites(rng, bases))
    samples = {f"s{number}": simulated_sample(rng, bases, sites) for number in range(11)}
    monkeypatch.setattr(grid, "REGION_SIZE", rng.choice([7, 16, 1000]))
    monkeypatch.setattr(vcf_text, "BLOCK_BYTES", rng.choice([1500, 1 << 20]))
    monkeypatch.setattr(vcf, "SAMPLES_PER_TASK", rng.choice([8, 16]))
    path = write_cohort(tmp_path / "simulated.vcf", sites, "GT:PS:PGT:PID", {n: s[0] for n, s in samples.items()}, rng)
    reference = Reference.from_sequences({"c": bases})
    outcome, plain = (
        run_loader(vcf, path, reference, genes=GENES, assume_covered=True),
        run_loader(vcf, path, reference, assume_covered=True),
    )
    for name, (_, expected) in samples.items():
        left = {codon: MAYBE_READ for codon, verdict in expected.items() if verdict is MAYBE_READ}
        assert residues(outcome.samples[name], GENES) | left == expected
        assert outcome.samples[name].pieces(Layer.CALLS) == plain.samples[name].pieces(Layer.CALLS)
        assert not plain.samples[name].pieces(Layer.CODONS)


def test_workers_give_the_same_codons(tmp_path, monkeypatch):
    rng = random.Random(0)
    bases = "".join(rng.choices("ACGT", k=120))
    sites = list(simulated_sites(rng, bases))
    cells = {f"s{number}": simulated_sample(rng, bases, sites)[0] for number in range(11)}
    path = write_cohort(tmp_path / "simulated.vcf", sites, "GT:PS:PGT:PID", cells)
    reference = Reference.from_sequences({"c": bases})
    alone = run_loader(vcf, path, reference, genes=GENES, assume_covered=True)
    assert any(sample.pieces(Layer.CODONS) for sample in alone.samples.values())
    monkeypatch.setattr(vcf_text, "BLOCK_BYTES", 500)
    monkeypatch.setattr(vcf, "SPOOL_WORTH_WORKERS", 0)
    assert run_loader(vcf, path, reference, genes=GENES, workers=2, assume_covered=True) == alone


def gff3_lines(gene):
    def line(kind, start, stop, phase, attributes):
        return f"c\t.\t{kind}\t{start}\t{stop}\t.\t{'-' if gene.reverse else '+'}\t{phase}\t{attributes}\n"

    name, span, done = gene.name, (min(gene.segments)[0], max(gene.segments)[1]), 0
    yield line("gene", *span, ".", f"ID=gene:{name};biotype=protein_coding;Name={name}")
    yield line("mRNA", *span, ".", f"ID=transcript:{name};Parent=gene:{name};biotype=protein_coding")
    for start, stop in gene.segments:
        yield line("CDS", start, stop, -done % 3, f"Parent=transcript:{name}")
        done += stop - start + 1


@pytest.mark.parametrize("seed", range(3))
def test_equals_bcftools_csq(tmp_path, seed):
    bcftools, rng = program("bcftools"), random.Random(seed)
    genes = [Gene("plus", "c", False, ((31, 130), (201, 400))), Gene("minus", "c", True, ((701, 801), (451, 649)))]
    # csq reports nothing past a stop. Without T on the coding strand there is none.
    bases = "".join(rng.choices("ACG", k=420) + rng.choices("CGT", k=420))
    sites = []
    for gene in genes:
        for position in gene.positions()[3:-3].tolist():
            if rng.random() < 0.6:
                ref = bases[position - 1]
                others = [base for base in ("CGT" if gene.reverse else "ACG") if base != ref]
                sites.append((position, [ref, *rng.sample(others, rng.randint(1, 2))]))
    sites.sort()
    cells = {f"s{n}": ["|".join(map(str, rng.choices(range(len(a)), k=2))) for _, a in sites] for n in range(8)}
    meta = ["##contig=<ID=c,length=840>", '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">']
    path = write_cohort(tmp_path / "simulated.vcf", sites, "GT", cells, meta=meta)
    (tmp_path / "c.fa").write_text(f">c\n{bases}\n")
    (tmp_path / "c.gff3").write_text("".join(line for gene in genes for line in gff3_lines(gene)))
    command = [bcftools, "csq", "-f", "c.fa", "-g", "c.gff3", "-p", "r", "-Ot", path]
    text = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    expected = {name: {} for name in cells}
    pattern = r"^CSQ\t(\w+)\t(\d)\t.*\t[^|]*\|(\w+)\|.*\|(\d+)([A-Z]+)>\d+([A-Z]+)\|"
    for name, _, gene, first, old, new in set(re.findall(pattern, text, re.MULTILINE)):
        for codon, (own, residue) in enumerate(zip(old, new, strict=True), int(first)):
            if own != residue:
                expected[name].setdefault((gene, codon), Counter())[residue] += 0.5
    outcome = run_loader(vcf, path, Reference.from_sequences({"c": bases}), genes=genes, assume_covered=True)
    assert {name: residues(seen, genes) for name, seen in outcome.samples.items()} == expected
    assert all(seen.pieces(Layer.CODONS) for seen in outcome.samples.values())
