"""Simulates a lane of paired reads as PREFIX_R1.fastq.gz and PREFIX_R2.fastq.gz, with Casava 1.8 headers.

Bases are random. Qualities fall along the read, in four bins. Clusters come tile by tile and row by row, as a
sequencer writes them, which is not the byte order of their ids.
"""

import argparse

import numpy as np
from xopen import xopen

_IN_TILE = 20_000


def _tile(random, tile, count, length):
    """The text of read 1 and of read 2."""
    places = np.sort(random.choice(30_000**2, count, replace=False))
    flags = np.where(random.random(count) < 0.02, "Y", "N").tolist()
    names = [f"@SIM01:42:HXXXXDSXX:1:{tile}:{place % 30_000}:{place // 30_000}" for place in places.tolist()]
    for number in (1, 2):
        bases = np.frombuffer(b"ACGT", np.uint8)[random.integers(4, size=(count, length), dtype=np.uint8)]
        bases[random.random(count) < 0.01, 20:] = ord("N")
        is_poor = random.random((count, length), np.float32) < np.linspace(0.03, 0.2, length)
        poor = np.frombuffer(b":,#", np.uint8)[random.integers(3, size=(count, length), dtype=np.uint8)]
        qualities = np.where(is_poor, poor, np.uint8(ord("F")))
        rows = (array.view(f"S{length}").ravel().tolist() for array in (bases, qualities))
        yield b"".join(
            b"%s\n%s\n+\n%s\n" % (f"{name} {number}:{flag}:0:GATCAGAT".encode(), letters, scores)
            for name, flag, letters, scores in zip(names, flags, *rows, strict=True)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix")
    parser.add_argument("--pairs", type=int, default=2_000_000)
    parser.add_argument("--length", type=int, default=150)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    paths = [f"{options.prefix}_R{number}.fastq.gz" for number in (1, 2)]
    with (
        xopen(paths[0], "wb", compresslevel=2, threads=0) as one,
        xopen(paths[1], "wb", compresslevel=2, threads=0) as two,
    ):
        for tile, done in enumerate(range(0, options.pairs, _IN_TILE), 1101):
            texts = _tile(random, tile, min(_IN_TILE, options.pairs - done), options.length)
            for file, text in zip((one, two), texts, strict=True):
                file.write(text)


if __name__ == "__main__":
    main()
