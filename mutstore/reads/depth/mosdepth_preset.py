"""`mutstore coverage --preset mosdepth`: mosdepth's options, and its files."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mutstore.engine.progress import Progress
from mutstore.errors import UsageError, some_of
from mutstore.reads.depth.mosdepth import MosdepthFiles, MosdepthOptions, MosdepthRows, parse_bins
from mutstore.reads.depth.output import write_tasks
from mutstore.reads.depth.profile import DepthProfile
from mutstore.reads.depth.regions import parse_thresholds, read_targets
from mutstore.reads.depth.rules import DEFAULT_MASK, DepthRules, MateOverlap, ReadExtent, parse_flags
from mutstore.reads.depth.runs import END
from mutstore.reads.depth.shapes import DepthShape
from mutstore.reads.depth.source import DEPTH_SLICE_SIZE, DepthSource, open_depth_source


@dataclass(frozen=True)
class MosdepthPreset:
    file: Path
    reference: Path | None = None
    flag: int | str = DEFAULT_MASK
    include_flag: int | str = 0
    mapq: int = 0
    read_groups: str | None = None
    chrom: str | None = None
    min_frag_len: int = 0
    max_frag_len: int = END
    fast_mode: bool = False
    fragment_mode: bool = False
    by: str | None = None
    use_median: bool = False
    thresholds: str | None = None
    quantize: str | None = None
    no_per_base: bool = False
    mark_duplicates: bool = False
    workers: int | None = None
    engine: str | None = None
    split_size: int = DEPTH_SLICE_SIZE

    def write(self, prefix: Path, plot: Callable[[DepthProfile], None] | None, progress: Progress) -> list[str]:
        """Returns the notes."""
        with ExitStack() as stack:
            source = stack.enter_context(
                open_depth_source(
                    [self.file], self.reference, self.workers, progress, self.mark_duplicates, self.engine
                )
            )
            chosen = self._contigs(source)
            outputs, notes = self._outputs(source)
            rules = self._rules(source, chosen)
            if outputs.targets is not None and not (outputs.per_base or outputs.thresholds or outputs.bins):
                chosen = [contig for contig in chosen if contig in outputs.targets]  # mosdepth leaves the others out
            files = MosdepthFiles(prefix, MosdepthRows(source.contigs, chosen, outputs, plot is not None), stack)
            advance = stack.enter_context(progress.task("Counting"))
            read = {contig: np.array([[1, END]]) for contig in chosen}
            regions = read if len(read) < len(source.contigs) else None
            write_tasks(*source.work(files, rules, regions, self.split_size, advance))
        if plot:
            plot(files.profile)
        return [*source.notes, *notes, *(f"Wrote {path}." for path in files.paths)]

    def _contigs(self, source: DepthSource) -> list[int]:
        names = [name for name, _ in source.contigs]
        if self.chrom and self.chrom not in names:
            raise UsageError(f"--chrom {self.chrom} is not a contig of {self.file}, which has {some_of(names)}")
        return [names.index(self.chrom)] if self.chrom else list(range(len(names)))

    def _rules(self, source: DepthSource, chosen: list[int]) -> DepthRules:
        if self.fast_mode and self.fragment_mode:
            raise UsageError("give either --fast-mode or --fragment-mode, not both")
        if self.max_frag_len < self.min_frag_len:
            raise UsageError("--max-frag-len is below --min-frag-len")
        groups = tuple(group.strip() for group in self.read_groups.split(",")) if self.read_groups else ()
        known = source.headers[0].samples()
        if known and (unknown := [group for group in groups if group not in known]):
            raise UsageError(f"{self.file} has no read group {some_of(unknown)}. It has {some_of(list(known))}")
        lengths = self.min_frag_len, min(self.max_frag_len, END)
        extent = (
            ReadExtent.SPAN if self.fast_mode else ReadExtent.FRAGMENT if self.fragment_mode else ReadExtent.ALIGNED
        )
        return DepthRules(
            without_flags=parse_flags(self.flag),
            any_flags=parse_flags(self.include_flag),
            min_mapping_quality=self.mapq,
            fragment_lengths=None if lengths == (0, END) else lengths,
            read_groups=groups,
            extent=extent,
            overlaps=MateOverlap.ONCE if extent is ReadExtent.ALIGNED else MateOverlap.TWICE,
            region=(chosen[0], 0, END) if self.chrom else None,
        )

    def _outputs(self, source: DepthSource) -> tuple[MosdepthOptions, list[str]]:
        if not self.by and (self.thresholds or self.use_median):
            raise UsageError("--thresholds and --use-median need --by")
        levels = parse_thresholds(self.thresholds) if self.thresholds else []
        window, targets, notes = None, None, list[str]()
        if self.by and self.by.isdecimal():
            window = DepthShape.of("windows", int(self.by), zeros=True).window
        elif self.by:
            targets, notes = read_targets(source.contigs, Path(self.by))
        bins = parse_bins(self.quantize) if self.quantize else []
        return MosdepthOptions(not self.no_per_base, window, targets, self.use_median, sorted(levels), bins), notes
