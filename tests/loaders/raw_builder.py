"""Simulated raw reads."""

import gzip
import random
import subprocess

import mutstore
from tests.needs import program

_random = random.Random(8)
GENOME = {name: "".join(_random.choices("ACGT", k=size)) for name, size in [("one", 3000), ("two", 1200)]}
OTHER_BASE = dict(zip("ACGT", "CGTA", strict=True))


def turned(bases):
    return bases[::-1].translate(str.maketrans("ACGT", "TGCA"))


def changed(bases, position):
    return bases[: position - 1] + OTHER_BASE[bases[position - 1]] + bases[position:]


def pairs(count, seed=1, position=500, span=(380, 480)):
    """Pairs from either strand that all have one change. A first read that begins at 480 or before covers it."""
    own, bases, found = random.Random(seed), changed(GENOME["one"], position), []
    for number in range(count):
        start = own.randrange(*span)
        fragment = bases[start : start + own.randrange(160, 300)]
        mates = [fragment[:130], turned(fragment)[:130]]
        found.append((f"M1:{seed}:FC:1:1:{number}:9", *(mates[::-1] if own.random() < 0.5 else mates)))
    return found


def fastq(path, reads, suffix="", quality=None):
    """Qualities vary, unless one is given, and depend only on the read."""

    def scores(name, bases):
        return "".join(random.Random(name + bases).choices(quality or "#5?FI", k=len(bases)))

    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join(f"@{name}{suffix}\n{bases}\n+\n{scores(name, bases)}\n" for name, bases in reads)
    path.write_bytes(gzip.compress(text.encode(), 1) if path.suffix == ".gz" else text.encode())
    return path


def fastq_pair(pattern, reads, **options):
    """`{}` in the name stands for the mate's number."""
    return [
        fastq(pattern.with_name(pattern.name.format(n)), [(read[0], read[n]) for read in reads], f"/{n}", **options)
        for n in (1, 2)
    ]


def new_store(folder, name="store", min_depth=1):
    (folder / "genome.fa").write_text("".join(f">{contig}\n{bases}\n" for contig, bases in GENOME.items()))
    return mutstore.init(folder / f"{name}.db", reference=folder / "genome.fa", min_depth=min_depth)


def stored(store):
    """Every call, and the depth at every site, without the samples' names."""
    calls = [row[2:6] for row in store.export().rows()]
    return calls, [
        [row[-1] for row in store.depth(f"{contig}:1-{len(bases)}", type="bases").rows()]
        for contig, bases in GENOME.items()
    ]


def output_of(tool, *words, given=None):
    return subprocess.run([program(tool), *map(str, words)], input=given, capture_output=True, check=True).stdout
