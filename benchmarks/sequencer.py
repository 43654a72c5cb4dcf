"""A simulated sequencer: reads of a mixture of known genomes, with errors like Illumina's or Nanopore's.

Errors are uneven, as real ones are. A base's error rate is that of its stated quality, times a factor for the run, one
for the five bases around it as the machine reads them, and one for transitions. Indels grow with the homopolymer.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

_LETTERS = np.frombuffer(b"ACGT", np.uint8)
_NUMBERS = np.zeros(256, np.uint8)
_NUMBERS[_LETTERS] = range(4)
_CONTEXTS = 4**5
_MARGIN = 400  # of random bases around a genome, so that its ends are as deep as its middle


class Machine(NamedTuple):
    qualities: tuple[int, ...]
    shares: tuple[float, ...]  # of each quality
    unevenness: float  # the deviation of the logs of the factors for contexts
    before_sequencing: float  # substitutions by the polymerase, which both mates share
    deletions: tuple[float, ...]  # the chance of losing a base of a homopolymer of 1, 2, 3... bases
    insertions: tuple[float, ...]


_SLIPS = tuple(1e-5 * 2.2**length for length in range(9))
ILLUMINA = Machine((37, 33, 27, 20, 14, 8), (0.76, 0.12, 0.06, 0.03, 0.02, 0.01), 0.9, 2e-4, _SLIPS, _SLIPS)
NANOPORE = Machine(
    (32, 26, 21, 16, 12, 8, 5),
    (0.13, 0.24, 0.24, 0.17, 0.11, 0.07, 0.04),
    1.0,
    2e-4,
    (0.008, 0.025, 0.06, 0.12, 0.22, 0.34, 0.45, 0.52, 0.56),
    (0.008, 0.012, 0.02, 0.035, 0.05, 0.07, 0.08, 0.09, 0.09),
)


def paired_reads(prefix: Path, mixture, depth, seed, length=150, machine=ILLUMINA, amplicons=None) -> list[Path]:
    """Writes PREFIX_R1.fastq and PREFIX_R2.fastq. `mixture` maps each genome to its share; `depth` counts reads.

    `amplicons` are as for `_fragments`.
    """
    random = np.random.default_rng(seed)
    sizes = lambda count: np.clip(random.normal(2.2 * length, length / 3, count), length, None)  # noqa: E731
    bases, lengths = _fragments(random, mixture, depth / (2 * length), sizes, machine, amplicons)
    ends, read = np.cumsum(lengths), np.minimum(lengths, length)
    offsets = _counting(read)
    mates = bases[np.repeat(ends - lengths, read) + offsets], 3 - bases[np.repeat(ends - 1, read) - offsets]
    run = _Run(random, machine)
    return [run.write(Path(f"{prefix}_R{number}.fastq"), mate, read) for number, mate in enumerate(mates, 1)]


def long_reads(prefix: Path, mixture, depth, seed, length=1000, machine=NANOPORE, amplicons=None) -> list[Path]:
    """Writes PREFIX.fastq."""
    random = np.random.default_rng(seed)
    sizes = lambda count: np.clip(random.gamma(4, length / 4, count), 200, None)  # noqa: E731
    bases, lengths = _fragments(random, mixture, depth / length, sizes, machine, amplicons)
    return [_Run(random, machine).write(Path(f"{prefix}.fastq"), bases, lengths)]


def _fragments(random, mixture, per_base, sizes, machine, amplicons):
    """The fragments' bases end to end, half of them turned round, and their lengths.

    An amplicon is (start, stop, left primer, right primer). Its primers replace the genome's own bases.
    """
    parts = []
    for genome, share in mixture.items():
        if amplicons:
            for start, stop, left, right in amplicons:
                product = _numbers(left + genome[start + len(left) : stop - len(right)] + right)
                parts += [product] * random.poisson(per_base * share * len(product))
            continue
        margins = np.random.default_rng(0).integers(4, size=(2, _MARGIN), dtype=np.uint8)
        whole = np.concatenate([margins[0], _numbers(genome), margins[1]])
        longest = int(sizes(1000).max())
        count = random.poisson(per_base * share * (len(whole) + longest))
        starts = random.integers(-longest, len(whole), count)
        spans = zip(starts.tolist(), (starts + sizes(count).astype(int)).tolist(), strict=True)
        parts += [whole[max(start, 0) : stop] for start, stop in spans if min(stop, len(whole)) - max(start, 0) >= 50]
    parts = [parts[index] if turn else 3 - parts[index][::-1] for index, turn in _shuffled(random, len(parts))]
    bases = np.concatenate(parts)
    changed = np.flatnonzero(random.random(len(bases), np.float32) < machine.before_sequencing)
    bases[changed] ^= random.choice(np.array([2, 1, 3], np.uint8), len(changed), p=[0.8, 0.1, 0.1])
    return bases, np.array(list(map(len, parts)))


class _Run:
    def __init__(self, random, machine):
        self._random, self._machine = random, machine
        spread = machine.unevenness
        uneven = lambda *shape: random.lognormal(-(spread**2) / 2, spread, shape).astype(np.float32)  # noqa: E731
        # The columns are what a base's number is XORed with: 2 is a transition.
        self._changes = np.cumsum(uneven(_CONTEXTS, 3) * np.float32([0.25, 0.5, 0.25]), axis=1) * random.uniform(
            0.6, 1.5
        )
        self._losses, self._gains = np.sqrt(uneven(2, _CONTEXTS))

    def write(self, path, bases, lengths):
        random, machine, count = self._random, self._machine, len(bases)
        padded = np.pad(bases, 2).astype(np.int16)
        contexts = sum(padded[offset : offset + count] << 2 * offset for offset in range(5))
        kinds = np.cumsum(machine.shares[:-1], dtype=np.float32).searchsorted(random.random(count, np.float32))
        qualities = np.array(machine.qualities, np.uint8)[kinds]
        draws = random.random(count, np.float32) / (10 ** (-np.float32(machine.qualities) / 10))[kinds]
        wrong = np.flatnonzero(draws < self._changes[contexts, 2])
        read = bases.copy()
        read[wrong] ^= 1 + (draws[wrong, None] >= self._changes[contexts[wrong], :2]).sum(axis=1, dtype=np.uint8)

        starts = np.flatnonzero(np.append(True, bases[1:] != bases[:-1]))
        runs = np.diff(starts, append=count)
        copies, classes = np.ones(count, np.int8), np.minimum(runs, len(machine.deletions)) - 1
        for chances, factors, times in ((machine.insertions, self._gains, 2), (machine.deletions, self._losses, 0)):
            odds = (np.float32(chances) / (1 - np.float32(chances)))[classes] * factors[contexts[starts]]
            slipped = np.flatnonzero(random.random(len(starts), np.float32) < odds / (1 + odds))
            copies[starts[slipped]] = times
            twice = slipped[(runs[slipped] > 1) & (random.random(len(slipped)) < 0.25)]
            copies[starts[twice] + 1] = times
        letters, scores = _LETTERS[np.repeat(read, copies)], np.repeat(qualities, copies) + 33
        added = np.cumsum(copies, dtype=np.int64)[copies == 2] - 1
        foreign = added[random.random(len(added)) < 0.4]
        letters[foreign] = random.choice(_LETTERS, len(foreign))

        ends = np.cumsum(copies, dtype=np.int64)[np.cumsum(lengths) - 1].tolist()
        letters, scores = letters.tobytes(), scores.tobytes()
        spans = enumerate(zip([0, *ends], ends, strict=False))
        path.write_bytes(b"".join(b"@simulated%d\n%s\n+\n%s\n" % (n, letters[a:b], scores[a:b]) for n, (a, b) in spans))
        return path


def _numbers(bases):
    return _NUMBERS[np.frombuffer(bases.encode(), np.uint8)]


def _shuffled(random, count):
    return zip(random.permutation(count).tolist(), random.integers(2, size=count).tolist(), strict=True)


def _counting(lengths):
    """0 up to each length, end to end."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
