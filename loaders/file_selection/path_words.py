"""What the words in a path say: which of them name the sample, and how late in a pipeline the file was made."""

import re
from pathlib import Path

_WORD = re.compile(r"[^._\- ]+")


def _ending(extensions: str) -> re.Pattern[str]:
    return re.compile(rf"\.(?:{extensions})(?:\.(?:b?gz|bz2|xz|zst))?$", re.IGNORECASE)


_ALIGNMENT_EXTENSIONS = "bam|cram|sam"
_VCF_EXTENSIONS = "g?vcf|bcf"
_SEQUENCE_EXTENSIONS = "fasta|fa|fas|fna|fsa"
_TABLE_EXTENSIONS = "tsv|csv|txt|tab|bed|bedgraph|bg|depths?|cov|coverage|variants"

# In a folder, only files with these endings, or with those of FASTQ, are looked at.
ALIGNMENTS = _ending(_ALIGNMENT_EXTENSIONS)
VCFS = _ending(_VCF_EXTENSIONS)
SEQUENCES = _ending(_SEQUENCE_EXTENSIONS)
TABLES = _ending(_TABLE_EXTENSIONS)
_ENDING = _ending(
    f"{_ALIGNMENT_EXTENSIONS}|{_VCF_EXTENSIONS}|{_SEQUENCE_EXTENSIONS}|{_TABLE_EXTENSIONS}|xlsx|adam|parquet"
)


def words_of(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.lower().replace("filtered_out", "fail")))


CONSENSUS = words_of("consensus")
PRIMER_TRIMMED = words_of("primertrimmed primertrim ptrim trimmed trim ampliconclip clipped")
# These mark a file that holds only some of a sample's reads or calls.
LEFT_OVER = words_of(
    "unmapped unaligned unassigned unclassified classified kraken kraken2 host fail failed subs removed rejected "
    "discordant discordants splitters downsampled subsampled primers"
)
# These mark a FASTA file that is no sample's consensus.
NO_CONSENSUS = words_of(
    "ref refs reference references index db scheme schemes primer primers adapters contigs scaffolds spades unicycler "
    "minia abacas plasmidid assembly muscle mafft aln "
    "translation translations proteins pad preconsensus secondary"
)
# These mark a VCF that lists sites, not a sample's calls.
KNOWN_SITES = words_of("sites dbsnp mask blacklist")
# A sample's own name may end in one of these, as the names of wastewater samples and mixtures do.
AMBIGUOUS = words_of("raw filtered unfiltered final merged pass fail")
ALSO_IN_NAMES = words_of("cortex norm base cov md ann ref var g")  # as a tissue, a control or a patient's initials
# The points that each word adds to a file's lateness.
_LATENESS = {
    16: words_of("primertrimmed primertrim"),
    8: PRIMER_TRIMMED | {"amended"},
    6: words_of("final minos recal bqsr"),
    2: words_of("pass filtered filt flt markdup markduplicates md marked dedup deduped rmdup g gvcf"),
    1: words_of("sorted sort consensus masked"),
    -8: words_of("raw unsorted unfiltered untrimmed unmasked tmp temp intermediate pileup freyja"),
    -64: LEFT_OVER,
}
# All the words that pipelines add to a sample's name.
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
    """The stem, and what is left as each of a pipeline's words is cut off: P7.trim.sorted, P7.trim, P7.

    The last is empty if the stem has only such words.
    """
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
    """How late in a pipeline a file with these words was made. Of a sample's files of one kind, the latest is read."""
    return sum(weight * len(words & having) for weight, having in _LATENESS.items())
