"""HGVS names in M. tuberculosis, judged by TB-Profiler's and by WHO's. Run with -s to see the counts."""

import csv
import gzip
import lzma
import re
from collections import Counter, defaultdict
from functools import cache
from itertools import chain

import pytest

from mutstore.errors import UsageError
from mutstore.formats.annotation.reader import read_annotation_file
from mutstore.genome.compound_changes import Replacement
from mutstore.genome.hgvs_names import name_in_gene
from mutstore.genome.hgvs_notation import parse_hgvs
from mutstore.genome.reference import Reference
from mutstore.loaders.alleles import mutations_of
from tests.needs import real_data

pytestmark = pytest.mark.long

CONTIG = "NC_000962.3"
EQUAL, SAME = "equal", "the same change, placed elsewhere in a repeat"
LOSS_OF_FUNCTION = re.compile(r"p\.(Met1\?|.*fs|.*[0-9]\*|.*Ter.*)")


@pytest.fixture(scope="module")
def annotation():
    with gzip.open(real_data("tb-reference/h37rv.fa.gz"), "rt") as fasta:
        reference = Reference.from_sequences({CONTIG: "".join(fasta.read().splitlines()[1:])})
    return read_annotation_file(real_data("tb-reference/annotation.gff3.xz"), reference)[0]


def rows_of(relative, separator):
    with lzma.open(real_data(relative), "rt") as sheet:
        return list(csv.DictReader(sheet, delimiter=separator))


def without_deleted_bases(name):
    return re.sub(r"(del|dup)[ACGT]+", r"\1", name)


def meaning(annotation, gene, name):
    try:
        change = parse_hgvs(annotation, f"{gene}:{name}")
    except UsageError:
        return None
    return change.spellings if isinstance(change, Replacement) else change


def verdict(annotation, gene, theirs, ours):
    if without_deleted_bases(theirs) in map(without_deleted_bases, ours):
        return EQUAL
    meant = meaning(annotation, gene, theirs)
    if meant and meant in [meaning(annotation, gene, name) for name in ours if name]:
        return SAME
    if re.fullmatch(r"p\.\w{3}1(\D.*)?", theirs) or "p.Met1?" in ours:
        return "at the start codon"
    if meant is None:
        return "their name is malformed, or does not fit this annotation's gene"
    if "ext" in theirs or any("Ter" in name or re.search(r"_\*|\.\*", name) for name in ours):
        return "an indel at or over the stop codon"
    return "other"


def reported(counts):
    print("", *(f"{count:8,} {name}" for name, count in counts.most_common()), sep="\n")
    return counts


def test_every_name_of_whos_catalogue_resolves(annotation):
    rows = rows_of("tb-who-catalogue/who2023.tbdb-format.csv.xz", ",")
    assert all(annotation.has_gene(row["Gene"]) for row in rows)
    names = {(row["Gene"], row["Mutation"]) for row in rows if row["Mutation"][1] == "."}
    refused = {name for gene, name in names if not meaning(annotation, gene, name)}
    assert (len(names), refused) == (30_415, {"p.Ter839delins???", "p.TrpLeu266*"})


def test_names_agree_with_tb_profilers(annotation):
    by_gene = defaultdict(Counter)
    for row in rows_of("tb-isolates/expected/tbprofiler-names.tsv.xz", "\t"):
        mutations = mutations_of(annotation.reference, CONTIG, int(row["pos"]), row["ref"], row["alt"])
        gene, nucleotide, protein = name_in_gene(annotation, mutations, row["locus"])
        ours = protein if row["change"][0] == "p" else nucleotide
        by_gene[gene][verdict(annotation, gene, row["change"], [ours])] += 1
    # Where no name at all agrees, TB-Profiler's annotation begins the gene elsewhere.
    renumbered = {gene: own.total() for gene, own in by_gene.items() if own.total() > 10 and not own[EQUAL]}
    counts = reported(sum((own for gene, own in by_gene.items() if gene not in renumbered), Counter()))
    assert (renumbered, counts.total()) == ({"alr": 109}, 12_801 - 109)
    assert counts[EQUAL] >= 0.99 * counts.total()
    assert counts[EQUAL] + counts[SAME] >= 0.995 * counts.total()


def test_names_agree_with_whos_coordinates(annotation):
    """Of several substitutions in one record, WHO names each base, or each codon, apart. So does `export`."""
    proteome = annotation.proteome(CONTIG)

    @cache
    def named(gene, mutations):
        return name_in_gene(annotation, mutations, gene)

    def protein_names(gene, mutations):
        if any(mutation.kind for mutation in mutations):
            return [named(gene, mutations).protein]
        places = [proteome.places_of(mutation.position, mutation.position) for mutation in mutations]
        codons = {
            tuple(m for m, own in zip(mutations, places, strict=True) if place in own) for place in chain(*places)
        }
        return [named(gene, codon).protein for codon in codons]

    counts, losses = Counter(), Counter()
    with gzip.open(real_data("tb-who-catalogue/expected/genomic-coordinates.vcf.gz"), "rt") as vcf:
        records = [line.split() for line in vcf if not line.startswith("#")]
    for _, position, _, ref, alt, _, _, info in records:
        mutations = tuple(mutations_of(annotation.reference, CONTIG, int(position), ref, alt))
        for gene, name in (each.split("_", 1) for each in info.removeprefix("graded_variant=").split("&")):
            if name == "LoF":
                losses[any(map(LOSS_OF_FUNCTION.fullmatch, protein_names(gene, mutations)))] += 1
            elif name[0] == "p":
                counts[verdict(annotation, gene, name, protein_names(gene, mutations))] += 1
            else:
                apart = [(mutation,) for mutation in mutations if len(ref) == len(alt)]
                ours = [named(gene, group).nucleotide for group in (mutations, *apart)]
                counts[verdict(annotation, gene, name, ours)] += 1
    assert reported(counts)[EQUAL] >= 0.995 * counts.total()
    assert reported(losses)[True] >= 0.995 * losses.total()
