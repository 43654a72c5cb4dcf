"""samtools, mosdepth and mutstore on the same arguments, and untidy simulated reads to give them."""

import gzip
import random
import subprocess
from pathlib import Path

import pysam
from click.testing import CliRunner

from mutstore.cli.commands import mutstore
from tests.needs import program
from tests.reads.building import Read, operations, write_bam

LENGTHS = {"empty": 40, "HLA-A*01:01": 400, "filtered": 30, "c": 70_000, "last": 25}


def ours(*words, status=0):
    """In this process, since hundreds of cases are tried."""
    result = CliRunner().invoke(mutstore, ["coverage", *map(str, words)])
    assert result.exit_code == status, result.stderr
    assert "fault of its own" not in result.stderr
    return result.stderr if status else result.stdout


def samtools_depth(*words):
    """The samtools that pysam bundles, which is newer than Debian's."""
    return pysam.depth(*map(str, words))


def mosdepth(prefix, bam, *words):
    subprocess.run([program("mosdepth"), *map(str, words), prefix, bam], check=True, capture_output=True)
    return files_of(prefix)


def files_of(prefix):
    paths = [path for path in prefix.parent.glob(f"{prefix.name}.*") if path.suffix != ".csi"]
    texts = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in paths)
    return {path.name.removeprefix(prefix.name): text.decode() for path, text in zip(paths, texts, strict=True)}


def indexed_copy(source, target, *options):
    """Small blocks, so that even a small file has many slices and index entries."""
    with pysam.AlignmentFile(source) as reads, pysam.AlignmentFile(target, "wb", template=reads) as copy:
        for number, read in enumerate(reads):
            copy.write(read)
            if number % 7 == 0:
                copy.flush()
    pysam.index(*options, str(target))
    return Path(target)


def _cigar(chance, tidy):
    middle = [f"{chance.randint(1, 25)}{chance.choice('MMM=X')}"]
    for _ in range(chance.choice([0, 0, 1, 3])):
        gap = chance.choice(["2D", "7D", "3I", "1I2D", "30N", *([] if tidy else ["1P", "17000N"])])
        middle += [gap, f"{chance.randint(1, 25)}M"]
    ends = ["", "", "", "4S", "2H"] + ([] if tidy else ["2D", "3I"])
    return "".join([chance.choice(ends), *middle, chance.choice(ends)])


def simulated_bam(path, seed, fragments=120, tidy=False, all_bases=False):
    """Untidy reads also hang over ends, begin with gaps, lack bases, and come three or four to a name."""
    chance, reads = random.Random(seed), [Read(3, "9M", "A" * 9, flag=0x400, contig="filtered", group="a")]
    for number in range(fragments):
        contig = chance.choice(["HLA-A*01:01", "c", "c"])
        first = chance.choice([1, 120] if contig != "c" else [1, 16_300, 32_700, 50_000]) + chance.randrange(60)
        first += 220 * (not tidy and chance.random() < 0.1)
        places = [first, first + chance.choice([0, 3, 10, 20, 40, 70])]
        flags = chance.choice([(99, 147), (163, 83), (97, 145), (73,), (0,)])
        extra = (
            [] if tidy or chance.random() < 0.8 else [(flags[0] | 0x800, first + chance.randrange(30), places[1])] * 2
        )
        cigars = []
        for flag, place, mate in [*zip(flags, places, places[::-1], strict=False), *extra]:
            cigars.append(cigar := _cigar(chance, tidy))
            size = sum(length for length, kind in operations(cigar) if kind in "MIS=X")
            bases = (
                "*" if not (tidy or all_bases) and chance.random() < 0.05 else "".join(chance.choices("ACGTN", k=size))
            )
            qualities = "*" if bases == "*" or chance.random() < 0.1 else "".join(chance.choices("#5II", k=size))
            flag |= chance.choice([0x100, 0x200, 0x400]) if chance.random() < 0.1 else 0
            length = (places[1] - first + 30) * (1 if place == first else -1) if flag & 1 else 0
            mapping, group = chance.choice([0, 30, 60]), chance.choice("ab")
            reads.append(
                Read(
                    place,
                    cigar,
                    bases,
                    f"f{number}",
                    flag,
                    qualities,
                    contig,
                    mate * (flag & 1),
                    length,
                    mapping,
                    group,
                )
            )
    reads.append(Read(0, "*", "ACGT", flag=4, contig="*", mapping_quality=0))
    plain = write_bam(path.with_name("plain.bam"), LENGTHS, reads, {"a": "", "b": ""})
    return indexed_copy(plain, path, *(["-c"] if seed % 2 else []))
