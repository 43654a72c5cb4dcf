"""Simulated reads of every kind, in BAM files of tiny blocks, so that tiny splits cut them anywhere."""

import gzip
import random
import subprocess

import pysam
from click.testing import CliRunner

from mutstore.cli.commands import mutstore
from tests.needs import program
from tests.reads.building import Read, random_bases, simulated_reads, write_bam, write_blocks

SEQUENCES = {"c": random_bases(400, 1), "d": random_bases(300, 2)}
LENGTHS = {name: len(bases) for name, bases in SEQUENCES.items()}


def untidy_bam(path, seed=1, *, lengths=LENGTHS, sample="s", sort=True, fragments=25):
    rng, reads = random.Random(seed), [Read(0, "*", "ACGT", "unplaced", 4, contig="*", group="g", mapping_quality=0)]
    for contig in lengths:
        for read in simulated_reads(rng.random(), SEQUENCES[contig], fragments):
            group = rng.choice(["g", "g", "g", "h", ""])
            reads.append(read._replace(name=f"{contig}{seed}{read.name}", contig=contig, group=group))
    rng.shuffle(reads)
    write_bam(path, lengths, reads, {"g": sample, "h": "t"}, sort)
    content = gzip.decompress(path.read_bytes())
    return write_blocks(path, content if sort else content.replace(b"SO:coordinate", b"SO:unsorted  "), 700)


def write_fasta(path, sequences=SEQUENCES):
    path.write_text("".join(f">{name}\n{bases.lower()}\n" for name, bases in sequences.items()))
    return path


def by_htslib(path):
    with pysam.AlignmentFile(path, check_sq=False) as file:
        return list(file)


def fields(read):
    """The same for one of our reads and for pysam's."""
    if not isinstance(read, pysam.AlignedSegment):
        mate = (read.mate_contig, read.mate_start, read.template_length)
        place = (read.name, read.flags, read.contig, read.start, read.mapq, read.cigar)
        return (*place, *mate, read.sequence, read.qualities, dict(read.tags))
    mate = (read.next_reference_name, read.next_reference_start + 1 or None, read.template_length)
    place = (read.query_name, read.flag, read.reference_name, read.reference_start + 1 or None, read.mapping_quality)
    texts = (read.query_sequence or "", bytes(read.query_qualities or []))
    return (*place, read.cigarstring or "", *mate, *texts, dict(read.get_tags()))


def listed(reads):
    return [fields(read) for read in reads]


def is_well_formed(read):
    stored = read.has_tag("RG") and read.query_sequence and read.query_qualities is not None
    inside = read.is_unmapped or 0 <= read.reference_start < read.header.get_reference_length(read.reference_name)
    return bool(stored and "N" not in (read.cigarstring or "") and inside and (read.is_unmapped or read.cigarstring))


def command(*words):
    return CliRunner().invoke(mutstore, list(map(str, words)))


def samtools(*words):
    return subprocess.check_output([program("samtools"), *map(str, words)], text=True)
