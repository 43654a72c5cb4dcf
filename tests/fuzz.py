"""Feeds mutated BAMs, raw reads and ADAM rows to the compiled kernels. `make fuzz` runs this under AddressSanitizer.

python -m tests.fuzz [TRIALS [SEED]]
"""

import gzip
import random
import struct
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import mappy
import numpy as np
import pyarrow as pa

from mutstore.engine.progress import SILENT
from mutstore.errors import InputError
from mutstore.genome.annotation import Annotation, Gene
from mutstore.genome.reference import Reference
from mutstore.reads.bam import _columns, _records, bgzf
from mutstore.reads.bam.batch import Flag, ReadBatch
from mutstore.reads.bam.header import SamHeader, read_header
from mutstore.reads.depth.alignment_depth import batch_depth, depth_runs
from mutstore.reads.depth.rules import DepthRules, MateOverlap, ReadExtent
from mutstore.reads.depth.shapes import DepthShape
from mutstore.reads.fastq import _aligning, _pairing, _parsing
from mutstore.reads.fastq.files import RawFile, read_chunks
from mutstore.reads.fastq.pairing import PairingCounts, PairingRules
from mutstore.reads.pileup.codon_counts import CodonTables
from mutstore.reads.pileup.pileup import PileupRules, count_batch
from mutstore.reads.pileup.primers import Primers
from mutstore.reads.pileup.sample_calls import finish_draft, pieces_of, region_drafts
from mutstore.reads.pileup.variant_calling import CallingThresholds
from mutstore.reads.tools.adam import rows
from mutstore.reads.tools.adam._packing import packed
from mutstore.reads.tools.adam._spelling import RowError
from mutstore.reads.tools.duplicates.marking import DuplicateRules, mark_duplicates
from mutstore.reads.tools.stage import ReadStage, new_run, unchanged
from tests.reads.building import random_bases, read_of, repetitive_bases, simulated_reads, write_bam, write_blocks
from tests.reads.tools.converting import TAGS

GENOME = repetitive_bases(300, 1)
REFERENCE = Reference.from_sequences({"c": GENOME})
GENES = [
    Gene("whole", "c", False, ((1, 300),)),
    Gene("spliced", "c", True, ((200, 290), (150, 150), (5, 98))),
    Gene("round", "c", False, ((291, 300), (1, 20))),
]
PRIMERS = {0: Primers(np.array([[10, 30]]), np.array([[200, 220]]))}
COUNTING = PileupRules(
    REFERENCE, ("c",), {"a": 0, "b": 1}, -1, PRIMERS, 13, 0, CodonTables(Annotation(REFERENCE, GENES))
)
DEPTH_RULES = [
    DepthRules(
        without_flags=0,
        min_base_quality=20,
        min_length=3,
        extent=ReadExtent.WITH_DELETIONS,
        overlaps=MateOverlap.CLIPPED,
    ),
    DepthRules(read_groups=("a",), overlaps=MateOverlap.ONCE),
    DepthRules(extent=ReadExtent.FRAGMENT),
]
HEADER = SamHeader((("c", 300),), "@SQ\tSN:c\tLN:300\n@RG\tID:a\tSM:x\tLB:one\n@RG\tID:b\tSM:y\n")
NAMES = rows.HeaderNames.of(HEADER)
ALIGNER = mappy.Aligner(seq=GENOME, preset="sr")  # it names the contig N/A

_COMPLEMENTS = str.maketrans("ACGT", "TGCA")
_STRAYS = [b"", b"", b"9" * 30, b"A" * 300, *(bytes([letter]) for letter in b"\0\t\n\r :/,-.@+*0ABM")]

# A record whose true CIGAR is in a CG tag, behind an array of another type.
_LONG_CIGAR = struct.pack("<iiBBHHHiiii", 0, 299, 2, 60, 0, 2, 0, 8, -1, -1, 0) + b"x\0"
_LONG_CIGAR += struct.pack("<II", 8 << 4 | 4, 9 << 4 | 3) + b"\x12\x48\x12\x48" + b"\x28" * 8
_LONG_CIGAR += b"RGZa\0XXBc\2\0\0\0abCGBI" + struct.pack("<4I", 3, 4 << 4, 1 << 4 | 2, 4 << 4)


def intact_records(folder, seed):
    reads = [read._replace(group="ab"[len(read.name) % 2]) for read in simulated_reads(seed, GENOME, 12)]
    reads = [read._replace(name=f"{read.name}:1:2:{len(read.name)}:4") for read in reads]  # with a place on a tile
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


def mutated_records(content, chance):
    records, places = ReadBatch.of(content, 1).records, []
    for _ in range(chance.randint(1, 5)):
        row = records[chance.choice([-1, chance.randrange(len(records))])]
        in_cigar = int(row["cigar_at"]) + chance.randrange(4 * int(row["operations"]) or 1)
        places.append(
            int(row["offset"]) + chance.choice([chance.randrange(int(row["size"])), chance.randrange(36), in_cigar])
        )
    return mutated(content, places, chance)


def try_records(content, chance, folder):
    data, count = mutated_records(content, chance), len(ReadBatch.of(content, 1).records)
    _records.guess_first_record(data[chance.randrange(len(data) + 1) :], 1)
    batch, _ = ReadBatch.parse(data, 1)
    thresholds = CallingThresholds(1, 0, chance.random() < 0.5)
    for draft in region_drafts([count_batch(COUNTING, batch)], COUNTING, thresholds, folder, in_order=False):
        part = finish_draft(REFERENCE, thresholds, draft)
        assert part is None or ((part.calls.table["fraction"] <= 1).all() and part.depth.max() <= count)
        assert bool(pieces_of(REFERENCE, thresholds, draft)) == (part is not None)
        for positions, _, fraction, depth in np.concatenate(draft.called.codons()).tolist():
            assert 0 < fraction <= 1
            assert depth <= part.depth[positions - 1].min()
    for field in _columns.Text:
        _columns.texts(batch.data, batch.records, field)
    rules = chance.choice(DEPTH_RULES)
    runs = list(depth_runs(batch_depth(rules, batch).parts, rules.overlaps))
    assert all(0 <= own.depths.min() <= own.depths.max() <= count for own in runs)
    for task in DepthShape.of(*chance.choice([("blocks", None), ("windows", 7)]), zeros=True).tasks(
        runs, [("c", 300)], None
    ):
        task().text("tsv")


def try_blocks(content, chance, folder):
    path, blocks = folder / "mutated.bam", (folder / "blocks.bam").read_bytes()
    path.write_bytes(mutated(blocks, chance.choices(range(len(blocks)), k=chance.randint(1, 3)), chance))
    for piece in bgzf.file_slices(path, 0, path.stat().st_size << 16, 500):
        piece.inflated()
    with path.open("rb") as file:
        read_header(file)


def try_duplicates(content, chance, folder):
    twice = content * 2  # so that there are duplicates, and names that come again
    batch, _ = ReadBatch.parse(mutated_records(twice, chance), 1)
    rules = DuplicateRules(chance.choice(["primary", "template"]), False, "All", chance.choice([0, 100, 1 << 20]))
    with new_run(1) as run:
        stage = ReadStage(run, HEADER, lambda: [batch], unchanged, len(twice))
        [marked] = mark_duplicates(stage, rules, folder / "metrics.txt").batches()
    assert not ((marked.records["flag"] ^ batch.records["flag"]) & ~np.uint16(Flag.DUPLICATE)).any()
    assert all((marked.records[field] == batch.records[field]).all() for field in ("start", "stop", "bases"))


def try_to_adam(content, chance, folder):
    batch, _ = ReadBatch.parse(mutated_records(content, chance), 1)
    table = rows.to_rows(NAMES, batch)
    for own in table.to_batches():
        assert records_from(own).records["bases"].tolist() == batch.records["bases"].tolist()


def try_from_adam(content, chance, folder):
    listed = rows.to_rows(NAMES, ReadBatch.of(content, 1)).to_pylist()
    for row in chance.choices(listed, k=chance.randint(1, 2)):
        row["attributes"] = "\t".join(chance.sample(TAGS, 5))
        name = chance.choice(["readName", "cigar", "sequence", "qualityScores", "attributes", "attributes"])
        row[name] = mutated_text((row[name] or "*").encode(), chance).decode(errors="ignore")
        row["start"] = chance.choice([row["start"], row["start"], None, (1 << 31) - 1])
    assert len(records_from(pa.RecordBatch.from_pylist(listed, rows.SCHEMA)).records) == len(listed)


def records_from(own):
    """What the kernel packs must be sound. It gets copies, since Arrow's padding would hide a stray read."""

    def exactly(numbers, edges, letters):
        return packed(numbers, edges, [text[:stop].copy() for text, stop in zip(letters, edges[:, -1], strict=True)])

    with patch.object(rows, "packed", exactly):
        records = rows.from_rows(NAMES, own)
    try:
        return ReadBatch.of(records, 1)
    except bgzf.Damage as damage:
        raise AssertionError(f"a record that was packed is damaged: {damage}") from damage


def mutated_text(text, chance):
    changed = bytearray(text)
    for _ in range(chance.randint(0, 3)):
        at = chance.randrange(len(changed) + 1)
        changed[at : at + chance.choice([0, 1, 1, 9])] = chance.choice([*_STRAYS, bytes([chance.randrange(256)])])
    return bytes(changed[: chance.randrange(len(changed) + 1)] if chance.random() < 0.1 else changed)


def raw_text(form, chance):
    for x in range(4):
        start = chance.randrange(200)
        mates = [GENOME[start : start + 60], GENOME[start + 40 : start + 100][::-1].translate(_COMPLEMENTS)]
        if form == "prq":
            yield f"r{x}\t{mates[0]}\t{'h' * 60}\t{mates[1]}\t{'h' * 60}\n"
        for number, bases in enumerate(mates * (form != "prq"), 1):
            header = f"M:7:F:1:2:{x}:-4 {number}:N:0:AC" if x % 2 else f"r{x}/{number}"
            qseq = f"M\t7\t1\t2\t{x}\t-4\tA.\t{number}\t{bases}\t{'h' * 60}\t1\n"
            yield qseq if form == "qseq" else f"@{header}\n{bases}\n+\n{'h' * 60}\n"


def try_raw(content, chance, folder):
    form = chance.choice(["fastq", "fastq", "qseq", "prq"])
    (path := folder / "raw").write_bytes(mutated_text("".join(raw_text(form, chance)).encode(), chance))
    switches = {name: chance.random() < 0.5 for name in ("warn_if_unpaired", "traditional_ids", "for_alignment")}
    rules, parcels = PairingRules(0, num_reads=chance.choice([1, 2, 2]), **switches), []
    for number, chunk in enumerate(read_chunks([RawFile(path, form)], chance.choice([50, 5000]), SILENT)):
        text = np.frombuffer(chunk.text, np.uint8).copy()
        _parsing.whole_records(text, 4)
        reads = _parsing.parse(chunk._replace(text=text), rules)[0]
        _pairing.reads_at(reads, np.arange(0, len(reads), 97))
        parcels += _pairing.by_range(reads, number, b"r", np.array([0, 1]), np.array([0])).values()
    lines, counts, _ = _pairing.pair(parcels, rules)
    fields = [line.split(b"\t") for line in lines.split(b"\n")[:-1]]
    assert all(len(one) == len(ones) and len(other) == len(others) for _, one, ones, other, others in fields)
    assert len(fields) <= PairingCounts(*counts).reads - PairingCounts(*counts).dropped <= 2 * len(fields)
    assert sorted(b"".join(_pairing.by_hash(lines, 3).values()).split(b"\n")) == sorted(lines.split(b"\n"))
    if rules.for_alignment:
        records, pairs, singles, _ = _aligning.aligned(ALIGNER, lines, {"N/A": 0}, b"1", chance.random() < 0.5)
        batch, rest = ReadBatch.parse(np.frombuffer(records, np.uint8), 1)
        assert (int((~batch.has(Flag.SUPPLEMENTARY)).sum()), rest) == (2 * pairs + singles, b"")


TARGETS = [try_records] * 4 + [try_blocks, try_raw, try_raw, try_duplicates, try_to_adam, try_from_adam]


def fuzz(trials, seed, folder, targets=TARGETS):
    """How many inputs each target took, and how many it refused as damaged. Any other outcome is a fault."""
    chance, outcomes = random.Random(seed), defaultdict(Counter)
    contents = [intact_records(folder, seed + number) for number in range(20)]
    write_blocks(folder / "blocks.bam", gzip.decompress((folder / "a.bam").read_bytes()), 200)
    for target in islice(cycle(targets), trials):
        try:
            target(chance.choice(contents), chance, folder)
            outcomes[target.__name__]["taken"] += 1
        except (bgzf.Damage, InputError, _pairing.Mismatch, RowError):
            outcomes[target.__name__]["refused"] += 1
    return outcomes


if __name__ == "__main__":
    trials, seed = [*map(int, sys.argv[1:]), *(100_000, 1)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        for name, outcome in fuzz(trials, seed, Path(scratch)).items():
            print(f"{name}: {outcome['taken']:,} taken, {outcome['refused']:,} refused")
    print("with", _records.__file__)
