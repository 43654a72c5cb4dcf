"""Writes the files that mosdepth writes, from one stream of runs or from the sections that a cluster renders."""

import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mutstore.engine.parts import Keeper, Part
from mutstore.formats.table_output import text_output
from mutstore.formats.tracks import TrackEncoding, TrackFile, track_file
from mutstore.reads.depth.cluster.kept_rows import Piece, RowJoiner, RowKeeper
from mutstore.reads.depth.cluster.stretches import Render, Rendered
from mutstore.reads.depth.mosdepth.rows import MosdepthRows
from mutstore.reads.depth.mosdepth.summary import Counts, Summary
from mutstore.reads.depth.output import Work
from mutstore.reads.depth.profile import Binned
from mutstore.reads.depth.runs import END, Runs, Section

_RUNS = ("per-base", "quantized")


class _Made(NamedTuple):
    beds: Mapping[str, list[Piece]]
    texts: Mapping[str, Part]
    counts: Counts  # of the contigs in the texts, or of the share of a contig that other tasks have too
    binned: Binned


class MosdepthFiles:
    """An `Output`. All the files appear when the stack closes without an error, and none otherwise."""

    def __init__(self, prefix: Path, rows: MosdepthRows, stack: ExitStack) -> None:
        self._rows, self.profile = rows, rows.profile()
        texts = {name: Path(f"{prefix}.mosdepth.{name}.txt") for name in rows.texts}
        beds = {name: Path(f"{prefix}.{name}.bed.gz") for name in rows.beds}
        self.paths = [*texts.values(), *beds.values()]
        self._texts = {name: stack.enter_context(text_output(path)) for name, path in texts.items()}
        opened = partial(track_file, form="bed", float_format=f".{rows.precision}f", indexed=True)
        self._beds = {name: stack.enter_context(opened(path)) for name, path in beds.items()}
        self._summary = Summary(self._texts, bool(rows.wanted.window), rows.precision)
        self._texts["summary"].write("chrom\tlength\tbases\tmean\tmin\tmax\n")
        if rows.wanted.thresholds:
            levels = "\t".join(f"{threshold}X" for threshold in rows.wanted.thresholds)
            self._beds["thresholds"].write_header(f"#chrom\tstart\tend\tregion\t{levels}\n")

    def work(
        self, stream: Iterator[Runs], section: Section, with_records: set[int]
    ) -> Iterator[tuple[TrackFile, Work]]:
        """The BED files' rows. The other files are written along the way."""
        summarise = partial(_summarise, self._rows, self._summary, with_records)
        for name, task in self._rows.tasks(stream, section, self.profile, summarise):
            yield self._beds[name], task
        self._summary.finish()

    def cut(self, contig: int, position: int) -> int:
        return self._rows.cut(contig, position)

    def render(self, keep: Keeper) -> Render[_Made]:
        return partial(_render, self._rows, {name: file.encoding for name, file in self._beds.items()}, keep)

    def joined(self, sections: Iterable[Rendered[_Made]]) -> Iterator[tuple[TrackFile, Work]]:
        joiners = {name: RowJoiner() for name in self._beds}
        shared, with_records = Counts.none(), set[int]()
        for section, made, has_records, _ in sections:
            for name, pieces in made.beds.items():
                yield from ((self._beds[name], piece) for piece in joiners[name].add(pieces))
            for name, part in made.texts.items():
                self._texts[name].flush()
                part.append_to(self._texts[name].buffer)
            self.profile.join(made.binned, section.stop == END)
            (shared if section.is_shared else self._summary.totals).add(made.counts)
            if section.is_shared and (contig := section.contigs[0]) in self._rows.chosen:
                with_records |= {contig} if has_records else set()
                if section.stop == END:
                    _summarise(self._rows, self._summary, with_records, contig, shared)
                    shared = Counts.none()
        yield from ((self._beds[name], piece) for name, joiner in joiners.items() for piece in joiner.finish())
        self._summary.finish()


def _summarise(rows: MosdepthRows, summary: Summary, with_records: set[int], contig: int, counts: Counts) -> None:
    if contig in with_records:
        summary.add(rows.contigs[contig][0], counts)


def _render(
    rows: MosdepthRows,
    encodings: Mapping[str, TrackEncoding],
    keep: Keeper,
    stream: Iterator[Runs],
    section: Section,
    with_records: set[int],
) -> _Made:
    keepers = {name: RowKeeper(encoding.encoded, keep, name in _RUNS) for name, encoding in encodings.items()}
    texts, profile = {name: io.StringIO() for name in rows.texts}, rows.profile()
    summary = Summary(texts, bool(rows.wanted.window), rows.precision)

    def summarise(contig: int, counts: Counts) -> None:
        if section.is_shared:
            summary.totals.add(counts)
        else:
            _summarise(rows, summary, with_records, contig, counts)

    for name, task in rows.tasks(stream, section, profile, summarise):
        keepers[name].add(task())
    beds = {name: keeper.pieces() for name, keeper in keepers.items()}
    parts = {name: keep(text.getvalue().encode()) for name, text in texts.items()}
    return _Made(beds, parts, summary.totals, profile.binned)
