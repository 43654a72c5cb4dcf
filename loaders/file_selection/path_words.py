"""What the words in a path say: which of them name the sample, and how late in a pipeline the file was made."""

import re
from pathlib import Path

_WORD = re.compile(r"[^._\- ]+")
_ENDINGS = (
    "bam|cram|sam",
    "g?vcf|bcf",
    "fasta|fa|fas|fna|fsa",
    "tsv|csv|txt|tab|bed|bedgraph|bg|depths?|cov|coverage|variants",
)
ALIGNMENTS, VCFS, SEQUENCES, TABLES, _ENDING = (
    re.compile(rf"\.(?:{endings})(?:\.(?:b?gz|bz2|xz|zst))?$", re.IGNORECASE)
    for endings in (*_ENDINGS, "|".join([*_ENDINGS, "xlsx|adam|parquet"]))
)


def words_of(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.lower().replace("filtered_out", "fail")))


CONSENSUS = words_of("consensus")
PRIMER_TRIMMED = words_of("primertrimmed primertrim ptrim trimmed trim ampliconclip clipped")
# Of files that hold only some of a sample's reads or calls.
LEFT_OVER = words_of(
    "unmapped unaligned unassigned unclassified classified kraken kraken2 host fail failed subs removed rejected "
    "discordant discordants splitters downsampled subsampled primers"
)
# Of FASTA files that are no sample's consensus.
NO_CONSENSUS = words_of(
    "ref refs reference references index db scheme schemes primer primers adapters contigs scaffolds spades unicycler "
    "minia abacas plasmidid assembly muscle mafft aln "
    "translation translations proteins pad preconsensus secondary"
)
KNOWN_SITES = words_of("sites dbsnp mask blacklist")
# A sample's own name may end in one of these, as those of wastewater and of mixtures do.
AMBIGUOUS = words_of("raw filtered unfiltered final merged pass fail")
ALSO_IN_NAMES = words_of("cortex norm base cov md ann ref var g")  # as a tissue, a control or a patient's initials
_LATENESS = {
    16: words_of("primertrimmed primertrim"),
    8: PRIMER_TRIMMED | {"amended"},
    6: words_of("final minos recal bqsr"),
    2: words_of("pass filtered filt flt markdup markduplicates md marked dedup deduped rmdup g gvcf"),
    1: words_of("sorted sort consensus masked"),
    -8: words_of("raw unsorted unfiltered untrimmed unmasked tmp temp intermediate pileup freyja"),
    -64: LEFT_OVER,
}
KNOWN = CONSENSUS.union(*_LATENESS.values()) - {"host"} | words_of(
    "align aligned aln alignment alignments map mapped mapping reads rg realigned realign indelrealigned merged norm "
    "normalised normalized pad ann annotated csq snpeff named unique var variant variants calls call snp snps snv snvs "
    "indel indels depth depths coverage cov per base perbase mask callable quantized regions genomecov bedgraph out "
    "output results result bam bams vcf vcfs fasta fastq ref draft preconsensus clean cleaned pe1 pe2 fastp ivar "
    "bcftools samtools bowtie2 bwa minimap2 lofreq freebayes varscan gatk haplotypecaller mutect2 clair3 medaka "
    "nanopolish longshot pilon mosdepth snippy artic irma cortex"
)


def stem_of(path: Path) -> str:
    return _ENDING.sub("", path.name) or path.name


def spellings(stem: str) -> list[str]:
    """The stem, and what is left as each word that a pipeline added goes. The last is empty if no other word is."""
    forms = [stem]
    while words := list(_WORD.finditer(stem)):
        if words[-1][0].lower() in KNOWN:
            stem = stem[: words[-2].end()] if len(words) > 1 else ""
        elif words[0][0].lower() in CONSENSUS:
            stem = stem[words[1].start() :]
        else:
            break
        forms.append(stem)
    return forms


def lateness(words: frozenset[str]) -> int:
    """Of two files of one kind and sample, the later is the one to read."""
    return sum(weight * len(words & having) for weight, having in _LATENESS.items())
