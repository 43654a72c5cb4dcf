"""Runs one loader without a store, and shows what it found in plain Python values."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from xopen import xopen

from mutstore.engine.pool import Engine
from mutstore.genome import intervals
from mutstore.genome.annotation import Annotation
from mutstore.genome.pieces import Layer, unpack_depth, unpack_part
from mutstore.genome.reference import Ploidy, Reference
from mutstore.loaders.contract import (
    EVERY_SAMPLE,
    CoverageFile,
    FileNote,
    LoaderJob,
    LoadOptions,
    ParsedSample,
    RejectedRecord,
)

ANY_REFERENCE = Reference.from_sequences({"c": "ACGT"})


@dataclass
class Seen:
    """One sample. A reference of one contig needs no contig argument."""

    reference: Reference
    found: list[ParsedSample] = field(default_factory=list)

    def pieces(self, layer, contig=None):
        contig = contig or next(iter(self.reference.lengths))
        return [p for found in self.found for p in found.pieces if p.layer is layer and p.contig == contig]

    def calls(self, contig=None):
        """Key -> (fraction, depth)."""
        parts = map(unpack_part, self.pieces(Layer.CALLS, contig))
        return {c.mutation.key(self.reference): (c.fraction, c.depth) for p in parts for c in p.calls.on(p.contig)}

    def unread(self, contig=None):
        contig = contig or next(iter(self.reference.lengths))
        parts = {piece.region: unpack_part(piece) for piece in self.pieces(Layer.CALLS, contig)}
        stretches = []
        for region in self.reference.regions(contig):
            whole = [self.reference.bounds(contig, region)]
            stretches += map(tuple, parts[region].unread.tolist()) if region in parts else whole
        return [tuple(pair) for pair in intervals.merged(stretches).tolist()]

    def depth(self, contig=None):
        contig = contig or next(iter(self.reference.lengths))
        depth = np.zeros(self.reference.lengths[contig], np.uint32)
        for piece in self.pieces(Layer.DEPTH, contig):
            start, stop = self.reference.bounds(contig, piece.region)
            depth[start - 1 : stop] = unpack_depth(piece)
        return depth


@dataclass
class Outcome:
    samples: dict[str, Seen]
    rejected: list[RejectedRecord]
    notes: list[str]

    @property
    def only(self):
        (sample,) = self.samples.values()
        return sample


DIPLOID = Ploidy(2)


def run_loader(
    loader, path, reference, *, min_depth=10, workers=1, genes=(), coverage=None, more=(), ploidy=DIPLOID, **options
):
    """`coverage` is one file for every sample, or what `Job.coverage` is."""
    if not isinstance(coverage, dict):
        coverage = {EVERY_SAMPLE: (CoverageFile(Path(coverage)),)} if coverage else {}
    with tempfile.TemporaryDirectory() as scratch, Engine(workers) as engine:
        job = LoaderJob(
            Path(path),
            reference,
            min_depth,
            LoadOptions(**options),
            engine,
            Path(scratch),
            lambda share: None,
            Annotation(reference, genes),
            coverage=coverage,
            extra_vcfs=tuple(more),
            ploidy=ploidy,
        )
        findings = list(loader.read(job))
    rejected = [finding for finding in findings if isinstance(finding, RejectedRecord)]
    dropped = {(record.name, record.place) for record in rejected}
    samples = {}
    for finding in findings:
        if isinstance(finding, ParsedSample) and (finding.name, finding.place) not in dropped:
            samples.setdefault(finding.name, Seen(reference)).found.append(finding)
    return Outcome(samples, rejected, [finding.text for finding in findings if isinstance(finding, FileNote)])


def read_sequences(path):
    """Header -> letters, by the plainest possible reading of a FASTA file."""
    with xopen(path) as file:
        records = [record.partition("\n") for record in ("\n" + file.read()).split("\n>")[1:]]
    return {header.strip(): letters.replace("\n", "") for header, _, letters in records}


def read_reference(path, aliases=None):
    return Reference.from_sequences({h.split()[0]: letters for h, letters in read_sequences(path).items()}, aliases)
