"""Duplicate marking restated the obvious way on SAM text, and simulated reads that crowd into few places."""

import random
import re
from collections import Counter, defaultdict
from typing import NamedTuple

GROUPS = {"a": "one", "b": "one", "c": "two", "d": None}
CONTIGS = ["z", "m"]


class Record(NamedTuple):
    index: int
    name: str
    flag: int
    group: str | None
    end: tuple | None
    score: int
    spot: tuple
    mate_contig: str

    @property
    def library(self):
        return GROUPS.get(self.group) or "Unknown Library"

    @property
    def has_mate(self):
        return self.flag & 9 == 1 and self.mate_contig != "*"


def header(order):
    lines = [f"@HD\tVN:1.6\tSO:{order}", *(f"@SQ\tSN:{name}\tLN:5000" for name in CONTIGS)]
    return lines + [
        f"@RG\tID:{group}\tSM:s" + (f"\tLB:{library}" if library else "") for group, library in GROUPS.items()
    ]


def record(index, line):
    name, flag, contig, position, _, cigar, mate_contig, _, _, _, qualities, *tags = line.split("\t")
    flag, end = int(flag), None
    if not flag & 0x904:

        def total(kinds, text):
            return sum(map(int, re.findall(rf"(\d+)[{kinds}]", text)))

        if flag & 16:
            five = int(position) + total("MDN=X", cigar) - 1 + total("SH", re.search(r"(\d+[SH])*$", cigar)[0])
        else:
            five = int(position) - total("SH", re.match(r"(\d+[SH])*", cigar)[0])
        end = (CONTIGS.index(contig), five, bool(flag & 16))
    score = 0 if qualities == "*" else min(sum(ord(q) - 33 for q in qualities if ord(q) >= 48), 16383)
    numbers = [re.match(r"-?\d+", field) for field in name.split(":")]
    is_located = len(numbers) in (5, 7) and all(numbers[-3:])
    spot = tuple(int(n[0]) for n in numbers[-3:]) if is_located else (-1, -1, -1)
    group = next((tag[5:] for tag in tags if tag.startswith("RG:")), None)
    return Record(index, name, flag, group, end, score - 16384 * bool(flag & 0x200), spot, mate_contig)


def verdicts(lines, scope, distance=100, largest=300_000):
    """For each line None, LB or SQ, and the number of sets of pairs of each size."""
    records = [record(*numbered) for numbered in enumerate(lines)]
    verdicts, waiting, pairs, fragments, paired_ends = (
        [None] * len(lines),
        {},
        defaultdict(list),
        defaultdict(list),
        set(),
    )
    for read in (read for read in records if read.end):
        if not read.has_mate:
            fragments[read.library, read.end].append(read)
            continue
        paired_ends.add((read.library, read.end))
        if mate := waiting.pop((read.group, read.name), None):
            pairs[read.library, *sorted([mate.end, read.end])].append(sorted([mate, read], key=lambda r: r.end[:2]))
        else:
            waiting[read.group, read.name] = read
    for key, reads in fragments.items():
        for read in sorted(reads, key=lambda r: (-r.score, r.spot, r.index))[key not in paired_ends :]:
            verdicts[read.index] = "LB"
    for members in pairs.values():
        kept = min(members, key=lambda p: (-p[0].score - p[1].score, p[0].spot, p[0].index))
        optical = _optical(members, kept, distance, largest)
        for pair in members:
            for read in pair * (pair is not kept):
                verdicts[read.index] = "SQ" if pair in optical else "LB"
    if scope == "template":
        by_name = {(read.group, read.name): verdicts[read.index] for read in records if verdicts[read.index]}
        verdicts = [by_name.get((read.group, read.name)) for read in records]
    return verdicts, Counter(map(len, pairs.values()))


def _optical(members, kept, distance, largest):
    def side(pair):
        return next(read.flag & 16 for read in pair if read.flag & 64)

    def are_linked(one, other):
        (tile, x, y), (other_tile, other_x, other_y) = one[0].spot, other[0].spot
        is_near = tile == other_tile != -1 and max(abs(x - other_x), abs(y - other_y)) <= distance
        return is_near and one[0].group == other[0].group and side(one) == side(other)

    sizes = Counter(map(side, members))
    left, optical = [pair for pair in members if sizes[side(pair)] <= largest], []
    while left:
        cluster = [left.pop()]
        for pair in cluster:
            cluster += [other for other in left if are_linked(pair, other)]
            left = [other for other in left if not are_linked(pair, other)]
        exempt = kept if kept in cluster else min(cluster, key=lambda p: (p[0].spot, p[0].index))
        optical += [pair for pair in cluster if pair is not exempt]
    return optical


def simulated(seed, templates, order, places=4, groups=tuple(GROUPS)):
    """SAM lines with ties, clips, lost mates, old marks and crowded tiles."""
    rng, lines = random.Random(seed), []
    spots = [(rng.choice(CONTIGS), rng.randint(1, 3) if n % 4 == 3 else rng.randint(30, 4000)) for n in range(places)]

    def line(name, flag, group, spot, mate):
        cigar, shift, bases = rng.choice(
            [("10M", 0, 10)] * 4 + [("2S8M", 2, 10), ("1H2S7M", 3, 9), ("6M3S1H", 0, 9), ("4M2D2I4M", 0, 10)]
        )
        flag |= 0x200 * (rng.random() < 0.03) | 0x400 * (rng.random() < 0.2)
        qualities = rng.choice(["I" * bases] * 4 + ["*", "".join(rng.choices("/0I", k=bases))])
        tags = [f"RG:Z:{group}"] * bool(group) + ["DT:Z:SQ"] * (rng.random() < 0.1) + ["XB:B:c,1,2", "XZ:Z:DT"]
        position = spot[1] + shift - (9 if flag & 16 and spot[1] > 9 else 0) if spot[1] else 0
        mate = ("=", mate[1]) if mate[0] == spot[0] != "*" else mate
        where = [spot[0], position, 0 if flag & 4 else 30, "*" if flag & 4 else cigar, *mate, 0]
        lines.append("\t".join(map(str, [name, flag, *where, "A" * bases, qualities, *rng.sample(tags, len(tags))])))

    for number in range(templates):
        x, y = rng.randint(0, 8) * 50 + rng.randint(0, 1), rng.choice([0, 0, 32500, 65536]) + rng.randint(0, 8) * 50
        x += rng.choice([0, 0, 0, 65536])
        spot = f"{rng.randint(1, 2)}:{x}:{y}"
        forms = [f"m{number}:1:{spot}#0", f"m:{number}:f:1:{spot}"] * 3 + [f"r{number}", f"{number}:1:1:{spot}"]
        name = rng.choice([*forms, f"m{number}:1:1:x:{y}"])
        group, (one, other), shape = rng.choice(groups), rng.choices(spots, k=2), rng.random()
        first, second = rng.choice([(0, 16), (16, 0), (0, 16), (16, 0), (0, 0), (16, 16)])
        flag = 65 | first | second * 2
        if shape < 0.15:
            flag = first
            line(name, flag, group, rng.choice([one, (one[0], one[1] + rng.randint(1, 3))]), ("*", 0))
        elif shape < 0.25:
            flag = 73 | first
            line(name, flag, group, one, one)
            line(name, 133, group, one, one)
        elif shape < 0.28:
            line(name, 77, group, ("*", 0), ("*", 0))
            line(name, 141, group, ("*", 0), ("*", 0))
            continue
        elif shape < 0.34 and order != "queryname":  # sorted by name, such reads stop Picard
            line(name, flag, group, rng.choice([one, (one[0], one[1] + 5)]), ("*", 0))
            if shape < 0.31:
                line(name, 129 | second | first * 2, group, other, ("*", 0))
        else:
            line(name, flag, group, one, other)
            if shape < 0.96:
                line(name, 129 | second | first * 2, group, other, one)
        if rng.random() < 0.1:
            line(name, flag | rng.choice([0x100, 0x800]), group, rng.choice(spots), other if flag & 1 else ("*", 0))
    if order == "unsorted":
        rng.shuffle(lines)
    elif order == "queryname":
        lines.sort(key=lambda line: line.split("\t")[0])
    else:
        lines.sort(key=lambda line: ([*CONTIGS, "*"].index(line.split("\t")[2]), int(line.split("\t")[3])))
    return lines
