"""Writes small alignment files and loads them."""

import random
import re
import struct
import zlib
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import pysam

from mutstore.loaders.bam import loader as alignments
from mutstore.reads.bam.splitting import SLICE_SIZE
from tests.loading import run_loader


class Read(NamedTuple):
    position: int  # 1-based
    cigar: str
    bases: str
    name: str = ""
    flag: int = 0
    qualities: str = ""  # all 40 unless given
    contig: str = "c"
    mate_position: int = 0
    template_length: int = 0
    mapping_quality: int = 60
    group: str = ""

    def line(self, number):
        qualities = self.qualities or ("*" if self.bases == "*" else "I" * len(self.bases))
        mate = ["=" if self.mate_position else "*", self.mate_position, self.template_length]
        fields = [self.name or f"r{number}", self.flag, self.contig, self.position, self.mapping_quality, self.cigar]
        tags = [f"RG:Z:{self.group}"] if self.group else []
        return "\t".join(map(str, [*fields, *mate, self.bases, qualities, *tags])) + "\n"


def random_bases(length, seed=1):
    return "".join(random.Random(seed).choices("ACGT", k=length))


def operations(cigar):
    return [(int(length), kind) for length, kind in re.findall(r"(\d+)(\D)", cigar)]


def read_of(genome, position, cigar, inserted="", changes=None, **fields):
    """A read that matches the genome, except for the `changes` (position -> base) and what the CIGAR says."""
    bases, at = "", position
    for length, kind in operations(cigar):
        if kind in "M=X":
            bases += "".join((changes or {}).get(p, genome[p - 1]) for p in range(at, at + length))
        elif kind == "I":
            bases, inserted = bases + inserted[:length], inserted[length:]
        elif kind == "S":
            bases += "T" * length
        at += length if kind in "M=XDN" else 0
    return Read(position, cigar, bases, **fields)


def pair(name, forward, reverse, flags=(99, 147)):
    length = reverse.position + sum(n for n, kind in operations(reverse.cigar) if kind in "M=XDN") - forward.position
    return [
        forward._replace(name=name, flag=flags[0], mate_position=reverse.position, template_length=length),
        reverse._replace(name=name, flag=flags[1], mate_position=forward.position, template_length=-length),
    ]


def write_sam(path, lengths, reads, groups=None, sort=True):
    order = {contig: number for number, contig in enumerate(lengths)}
    numbered = list(enumerate(reads))
    if sort:
        numbered.sort(key=lambda item: (order.get(item[1].contig, len(order)), item[1].position))
    lines = ["@HD\tVN:1.6\tSO:coordinate\n", *(f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in lengths.items())]
    lines += [f"@RG\tID:{group}" + (f"\tSM:{name}\n" if name else "\n") for group, name in (groups or {}).items()]
    path.write_text("".join(lines + [read.line(number) for number, read in numbered]))
    return path


def write_bam(path, lengths, reads, groups=None, sort=True):
    sam = write_sam(path.with_suffix(".sam"), lengths, reads, groups, sort)
    pysam.view("--no-PG", "-b", "-o", str(path), str(sam), catch_stdout=False)
    return path


def write_cram(path, source, sequences, *options):
    """The reference is left where the CRAM's header says it is."""
    fasta = path.with_suffix(".fa")
    fasta.write_text("".join(f">{name}\n{bases}\n" for name, bases in sequences.items()))
    pysam.view("-C", "-T", str(fasta), *options, "-o", str(path), str(source), catch_stdout=False)
    return path


def write_blocks(path, content, block_size):
    """BGZF whose blocks end anywhere, also inside records."""
    with path.open("wb") as file:
        for chunk in [*(content[at : at + block_size] for at in range(0, len(content), block_size)), b""]:
            body = zlib.compress(chunk, 1, -15)
            file.write(b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(body) + 25))
            file.write(body + struct.pack("<II", zlib.crc32(chunk), len(chunk)))
    return path


def load(path, reference, slice_size=SLICE_SIZE, min_depth=1, **options):
    """Unless told otherwise, every read counts: the tests of counting have too few to tell errors from alleles."""
    options = {"raw_counts": True, "min_fraction": 0.03} | options
    loader = SimpleNamespace(read=partial(alignments.read, slice_size=slice_size))
    return run_loader(loader, path, reference, min_depth=min_depth, **options)


def digests(outcome):
    return {
        name: [piece[:4] for found in sample.found for piece in found.pieces]
        for name, sample in outcome.samples.items()
    }


def simulated_reads(seed, genome, fragments, first=1, last=None):
    """Untidy reads: noisy, clipped, spliced and flagged, whose mates overlap, disagree or are missing."""
    rng = random.Random(seed)
    last = last or len(genome)

    def one(position, shape):
        cigar, inserted, at = rng.choice(["", "", "3S", "2H"]), "", position
        stop = min(position + rng.randint(1, 70), len(genome) + 1)
        while at < stop:
            kind, length, bases = shape.get(at, ("", 0, ""))
            if kind and at > position and rng.random() < 0.9 and at + length < stop:
                cigar, inserted, at = cigar + f"{length}{kind}", inserted + bases, at + (0 if bases else length)
            cigar, at = cigar + "1M", at + 1
        cigar = re.sub(r"(?<!\d)(1M)+", lambda run: f"{len(run[0]) // 2}M", cigar)
        changes = {p: rng.choice("ACGTN=R") for p in range(position, at) if rng.random() < 0.04}
        read = read_of(genome, position, cigar, inserted, changes, mapping_quality=rng.choice([0, 30, 60, 60]))
        qualities = "".join(rng.choices("#5II", k=len(read.bases))) if rng.random() < 0.9 else "*"
        return read._replace(qualities=qualities)

    def event():
        kind, length = rng.choice("DDIIIN"), rng.choice([1, 1, 2, 3, 12])
        return kind, length, "".join(rng.choices("AAACCGTN", k=length)) if kind == "I" else ""

    strains = [{rng.randint(first, last): event() for _ in range((last - first) // 25)} for _ in range(3)]
    reads = []
    for number in range(fragments):
        shape, position = rng.choice(strains), rng.randint(first, last)
        forward = one(position, shape)
        reverse = one(min(max(position + rng.randint(-10, 60), 1), len(genome)), shape)
        mates = pair(f"f{number}", forward, reverse, rng.choice([(99, 147), (161, 81)]))
        for read in mates if rng.random() < 0.8 else rng.choice([[forward], mates[:1]]):
            extra = rng.choice([0x100, 0x200, 0x400, 0x800, 0x4]) if rng.random() < 0.1 else 0
            stale = read.mate_position - 1 if read.mate_position > 1 and rng.random() < 0.2 else read.mate_position
            reads.append(read._replace(flag=read.flag | extra, mate_position=stale))
    return reads


def repetitive_bases(length, seed):
    rng = random.Random(seed)
    units = ("".join(rng.choices("AAACCGT", k=rng.randint(1, 3))) * rng.choice([1, 1, 2, 4]) for _ in range(length))
    return "".join(units)[:length]
