"""Refuses an input whose depth would come out wrong."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mutstore.errors import InputError
from mutstore.reads.bam.batch import contig_and_position
from mutstore.reads.depth.partial import ContigPart, Partial
from mutstore.reads.depth.rules import FRAGMENT_REACH
from mutstore.reads.depth.targets import Contigs


@dataclass
class Checks:
    """Of one input, whose partial depths it is shown in order."""

    name: Path
    contigs: Contigs
    refusals: Mapping[str, str]  # by contig
    with_records: set[int] = field(default_factory=set)  # gets the contigs that have any record, counted or not
    last: int = 0  # the place of the last record

    def parts(self, partials: Iterable[Partial]) -> Iterator[ContigPart]:
        for parts, contigs, places, fault in partials:
            if places:
                self._check(fault, *(places if fault == "order" else (self.last, places[0])))
                self.last = places[1]
            self.with_records.update(contigs)
            for part in parts:
                if refusal := self.refusals.get(self.contigs[part.contig][0]):
                    raise InputError(self.name, refusal)
                yield part

    def _check(self, fault: str | None, before: int, after: int) -> None:
        if after < before:
            earlier, later = (f"{self.contigs[c][0]}:{p + 1}" for c, p in map(contig_and_position, (before, after)))
            raise InputError(self.name, f"it is not sorted by position: {later} follows {earlier}. Run samtools sort")
        if fault:
            cause = f"a proper pair spans more than {FRAGMENT_REACH:,} bases, the limit of --fragment-mode"
            raise InputError(self.name, f"{cause}. Leave such pairs out with --max-frag-len")
