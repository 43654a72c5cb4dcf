"""Feeds mutated BAMs to the compiled kernels. `make fuzz` runs this under AddressSanitizer.

python -m tests.fuzz [TRIALS [SEED]]
"""

import gzip
import random
import struct
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from mutstore.depth.partial import partial_depth
from mutstore.depth.rules import DepthRules, Extent, Overlaps
from mutstore.depth.shapes import Shape
from mutstore.depth.stitch import stitched
from mutstore.genome.annotation import Annotation, Gene
from mutstore.genome.reference import Reference
from mutstore.reads import _columns, _records, bgzf
from mutstore.reads.batch import Batch
from mutstore.reads.calling import drafts, finished, finished_codons
from mutstore.reads.codons import CodonTables
from mutstore.reads.counting import Rules, count_batch
from mutstore.reads.header import read_header
from mutstore.reads.pile import Thresholds
from mutstore.reads.primers import Primers
from tests.reads.building import random_bases, read_of, repetitive_bases, simulated_reads, write_bam, write_blocks

GENOME = repetitive_bases(300, 1)
REFERENCE = Reference.from_sequences({"c": GENOME})
GENES = [
    Gene("whole", "c", False, ((1, 300),)),
    Gene("spliced", "c", True, ((200, 290), (150, 150), (5, 98))),
    Gene("round", "c", False, ((291, 300), (1, 20))),
]
PRIMERS = {0: Primers(np.array([[10, 30]]), np.array([[200, 220]]))}
COUNTING = Rules(REFERENCE, ("c",), {"a": 0, "b": 1}, -1, PRIMERS, 13, 0, CodonTables(Annotation(REFERENCE, GENES)))
DEPTH_RULES = [
    DepthRules(
        without_flags=0, min_base_quality=20, min_length=3, extent=Extent.WITH_DELETIONS, overlaps=Overlaps.CLIPPED
    ),
    DepthRules(read_groups=("a",), overlaps=Overlaps.ONCE),
    DepthRules(extent=Extent.FRAGMENT),
]

# A record whose true CIGAR is in a CG tag, behind an array of another type.
_LONG_CIGAR = struct.pack("<iiBBHHHiiii", 0, 299, 2, 60, 0, 2, 0, 8, -1, -1, 0) + b"x\0"
_LONG_CIGAR += struct.pack("<II", 8 << 4 | 4, 9 << 4 | 3) + b"\x12\x48\x12\x48" + b"\x28" * 8
_LONG_CIGAR += b"RGZa\0XXBc\2\0\0\0abCGBI" + struct.pack("<4I", 3, 4 << 4, 1 << 4 | 2, 4 << 4)


def intact_records(folder, seed):
    reads = [read._replace(group="ab"[len(read.name) % 2]) for read in simulated_reads(seed, GENOME, 12)]
    reads.append(read_of(GENOME, 50, "10M40I10M", random_bases(40), group="a"))
    content = gzip.decompress(write_bam(folder / "a.bam", {"c": 300}, reads, {"a": "x", "b": "y"}).read_bytes())
    return content[content.index(b"c\0") + 6 :] + struct.pack("<I", len(_LONG_CIGAR)) + _LONG_CIGAR


def mutated(content, places, chance):
    """In a block of memory of exactly its size, so that the sanitizer sees a read of one byte too many."""
    changed = bytearray(content)
    for at in places:
        changed[at] = chance.choice(
            [0, 1, 127, 128, 255, chance.randrange(256), changed[at] ^ 1 << chance.randrange(8)]
        )
    if chance.random() < 0.1:
        del changed[chance.randrange(len(changed)) :]
    return np.frombuffer(changed, np.uint8).copy()


def try_records(content, chance, folder):
    rows, places = Batch.of(content, 1).records, []
    for _ in range(chance.randint(1, 5)):
        row = rows[chance.choice([-1, chance.randrange(len(rows))])]
        in_cigar = int(row["cigar_at"]) + chance.randrange(4 * int(row["operations"]) or 1)
        places.append(
            int(row["offset"]) + chance.choice([chance.randrange(int(row["size"])), chance.randrange(36), in_cigar])
        )
    data = mutated(content, places, chance)
    _records.guess_first_record(data[chance.randrange(len(data) + 1) :], 1)
    batch, _ = Batch.parse(data, 1)
    for draft in drafts([count_batch(COUNTING, batch)], COUNTING, Thresholds(1, 0), folder, in_order=False):
        part = finished(REFERENCE, Thresholds(1, 0), draft)
        assert part is None or ((part.calls.table["fraction"] <= 1).all() and part.depth.max() <= len(rows))
        for positions, _, fraction, depth in finished_codons(Thresholds(1, 0), draft).tolist():
            assert 0 < fraction <= 1
            assert depth <= part.depth[positions - 1].min()
    for field in _columns.Text:
        _columns.texts(batch.data, batch.records, field)
    rules = chance.choice(DEPTH_RULES)
    runs = list(stitched(partial_depth(rules, batch).parts, rules.overlaps))
    assert all(0 <= own.depths.min() <= own.depths.max() <= len(rows) for own in runs)
    for task in Shape.of(*chance.choice([("blocks", None), ("windows", 7)]), zeros=True).tasks(
        runs, [("c", 300)], None
    ):
        task().text("tsv")


def try_blocks(packed, chance, folder):
    path = folder / "mutated.bam"
    path.write_bytes(mutated(packed, chance.choices(range(len(packed)), k=chance.randint(1, 3)), chance))
    for piece in bgzf.file_slices(path, 0, path.stat().st_size << 16, 500):
        piece.inflated()
    with path.open("rb") as file:
        read_header(file)


def fuzz(trials, seed, folder):
    """How many inputs were taken, and how many refused as damaged. Any other outcome is a fault."""
    chance, outcomes = random.Random(seed), Counter()
    contents = [intact_records(folder, seed + number) for number in range(20)]
    packed = write_blocks(folder / "blocks.bam", gzip.decompress((folder / "a.bam").read_bytes()), 200).read_bytes()
    for trial in range(trials):
        try:
            try_records(chance.choice(contents), chance, folder) if trial % 5 else try_blocks(packed, chance, folder)
            outcomes["taken"] += 1
        except bgzf.Damage:
            outcomes["refused"] += 1
    return outcomes


if __name__ == "__main__":
    trials, seed = [*map(int, sys.argv[1:]), *(50_000, 1)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        print(dict(fuzz(trials, seed, Path(scratch))), "with", _records.__file__)
