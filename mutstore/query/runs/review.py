"""`mutstore qc`: the review of a load or any selection, as tables of samples and amplicons."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from mutstore.errors import some_of
from mutstore.formats.amplicons import Amplicon
from mutstore.formats.control_marks import kinds_by_name, kinds_by_sheet, telling_cells
from mutstore.formats.table import Row, Table
from mutstore.genome import intervals
from mutstore.genome.mutation import MutationKind
from mutstore.genome.part import SamplePart
from mutstore.genome.reference import HAPLOID_BELOW_LENGTH
from mutstore.genome.sample import NEGATIVE, UNSPECIFIED
from mutstore.query.assessed import assessed_rows
from mutstore.query.notes import n_samples
from mutstore.query.runs.dropouts import AmpliconScheme, Unread, recurring_stretches
from mutstore.query.runs.membership import RunMembers, chosen_for_review, load_to_review, loads_of, run_key
from mutstore.query.runs.mixtures import FEWEST_SITES, Genotype, mixture_in
from mutstore.query.runs.verdicts import BAD, FAILED_BELOW, GOOD, STATUSES, ReviewedSample, judge
from mutstore.query.selection import Selection
from mutstore.query.sources.assessment import assessor_of
from mutstore.query.sources.index.index import index_of
from mutstore.store.pieces import read_parts
from mutstore.store.primer_schemes import read_scheme, scheme_of
from mutstore.store.records import SampleRecord
from mutstore.store.settings import read_ploidy
from mutstore.store.snapshot import Snapshot, in_record_batches

_QUALITY = ("clade", "share_covered", "depth", "mixed_sites", "frameshifts", "stops", "private_mutations", "qc_score")
_AMPLICON_COLUMNS = {"amplicon": str, "contig": str, "start": int, "end": int, "dropped": int, "samples": int}
_MOST_IN_COMMAND = 200
_MOST_DROPOUTS_NAMED = 5


class RunReview(Table):
    """A row for each sample and control, the worst first.

    `amplicons` is a table with a row for each amplicon, the most often dropped first. `bad` has the names of the bad
    samples, without controls, and `withdraw_command` withdraws them.
    """

    def __init__(self, samples: list[ReviewedSample], snapshot: Snapshot) -> None:
        kinds, version = assessor_of(snapshot).fields, snapshot.version
        self.contigs = dict(snapshot.reference.lengths)
        self.reviewed = sorted(samples, key=lambda s: (STATUSES.index(s.status), not s.control, s.name))
        quality = {name: kinds[name] for name in _QUALITY if name in kinds}
        columns = {"sample": str, "control": str, "status": str, "reasons": str, **quality}
        columns |= {"minor_share": float, "leaked_from": str, "dropouts": int, "dropped_amplicons": str}
        super().__init__(columns, [_row(sample, quality) for sample in self.reviewed], (), version)
        self.amplicons = _amplicon_table(samples, version)
        self.bad = [sample.name for sample in self.reviewed if sample.status == BAD and not sample.control]
        self.withdraw_command = _command("mutstore withdraw --reason 'failed QC'", self.bad) if self.bad else None


def review(
    snapshot: Snapshot,
    selection: Selection,
    names: Sequence[str] = (),
    load: int | None = None,
    primers: Sequence[Amplicon] | None = None,
) -> RunReview:
    """Of the named samples, a load, a selection, or what they share. With none of them, of the latest load."""
    version = load_to_review(snapshot, selection, names, load)
    chosen, notes = chosen_for_review(snapshot, selection, names, version)
    kinds = assessor_of(snapshot).fields
    quality = (dict(zip(kinds, row, strict=True)) for row in assessed_rows(snapshot, chosen, selection.index))
    reviewer = Reviewer(snapshot, primers)
    reviewer.add(dict(zip(chosen, quality, strict=True)))
    notes += reviewer.judge()
    result = RunReview(reviewer.samples, snapshot)
    what = f"Version {version.number} ({version.summary})" if version else f"Version {snapshot.version}"
    result.notes = [f"{what}: {_tally(reviewer.samples)}.", *notes, *_advice(result)]
    elsewhere = []
    if load is None and version:  # the plain command also looks for the controls of earlier runs
        ledger = index_of(snapshot, selection.index).ledger
        elsewhere = ledger.names[ledger.held_at(snapshot.version)].tolist()
    result.notes += _unmarked_controls(snapshot, reviewer, elsewhere)
    result.amplicons.notes[:0] = result.notes[:1]
    return result


class Reviewer:
    """Reads each sample once, and keeps only what its verdict needs."""

    def __init__(self, snapshot: Snapshot, primers: Sequence[Amplicon] | None = None) -> None:
        self._snapshot = snapshot
        self.samples: list[ReviewedSample] = []
        self._members = RunMembers(snapshot)
        self.cells: dict[str, Mapping[str, str]] = {}  # by sample, those that may mark a control
        self._given = None if primers is None else AmpliconScheme(primers)
        self._scheme = cache(lambda digest: AmpliconScheme(read_scheme(snapshot.store, digest)))
        self._is_small = snapshot.reference.total_length < HAPLOID_BELOW_LENGTH
        # In a diploid, every heterozygous site would pass for a mixture.
        self._may_be_mixed = self._is_small and read_ploidy(snapshot.store, snapshot.reference).is_haploid

    def add(self, quality: Mapping[str, Mapping[str, Any]]) -> None:
        """Takes each sample's assessed fields, by its name."""
        snapshot = self._snapshot
        with snapshot.progress.task("Reviewing") as advance:
            for names in in_record_batches(list(quality)):
                records = list(snapshot.records(names))
                for record, load in zip(records, loads_of(snapshot, records), strict=True):
                    self.samples.append(self._reviewed(record, load, quality[record.name]))
                    self._members.add(record.name, self.samples[-1].run, load)
                advance(len(self.samples) / len(quality))

    def _reviewed(self, record: SampleRecord, load: int, quality: Mapping[str, Any]) -> ReviewedSample:
        snapshot = self._snapshot
        parts = list(read_parts(snapshot.store, record)) if self._is_small or record.control else []
        fractions = [part.calls.table["fraction"][part.calls.table["kind"] == MutationKind.MUT] for part in parts]
        called = sum(int(np.count_nonzero(of_part >= 0.1)) for of_part in fractions)
        unread = _unread(snapshot, parts) if self._is_small else {}
        sample = ReviewedSample(
            record.name, record.control, run_key(record, load), quality, record.assumed_read, called, unread
        )
        if self._may_be_mixed and sum(np.count_nonzero(of_part < 0.95) for of_part in fractions) >= FEWEST_SITES:
            sample.mixture = mixture_in(Genotype(snapshot.reference, parts))
        if self._is_small and not record.assumed_read:
            sample.scheme = self._given or (self._scheme(digest) if (digest := scheme_of(record)) else None)
        if not record.control and (cells := telling_cells(record.metadata)):
            self.cells[record.name] = cells
        return sample

    def judge(self) -> list[str]:
        """Returns the notes."""
        without = [s for s in self.samples if not s.scheme and not s.assumed_read and self._is_small]
        if without:
            inferred = recurring_stretches(self._snapshot.reference, [s.unread for s in without if _has_amplified(s)])
            for sample in without:
                sample.scheme = inferred
        return judge(self._snapshot, self.samples, self._members, self._may_be_mixed)


def _unmarked_controls(snapshot: Snapshot, reviewer: Reviewer, elsewhere: Sequence[str]) -> Iterator[str]:
    """Samples that a load would now take for controls, unless someone has said that they are none."""
    counted = {sample.name for sample in reviewer.samples if not sample.control}.union(elsewhere)
    kinds = kinds_by_name(counted, len(counted))[0] | kinds_by_sheet(reviewer.cells, len(reviewer.samples))
    kinds = {name: kind for name, kind in kinds.items() if kind}
    for record in snapshot.history(list(kinds)):
        if record.control or "" in kinds_by_sheet({record.name: telling_cells(record.metadata)}, 1).values():
            kinds.pop(record.name, None)
    kinds |= {sample.name: UNSPECIFIED for sample in reviewer.samples if sample.control == UNSPECIFIED}
    for kind in sorted(set(kinds.values())):
        names = sorted(name for name in kinds if kinds[name] == kind)[:_MOST_IN_COMMAND]
        if kind == UNSPECIFIED:
            command = _command(f"mutstore revise --control {NEGATIVE}", names)
            yield f"Say which kind these controls are, as in: {command}"
        else:
            command = _command(f"mutstore revise --control {kind}", names)
            yield f"These count as samples, but look like {kind} controls. Mark them with: {command}"


def _unread(snapshot: Snapshot, parts: Sequence[SamplePart]) -> Unread:
    reference = snapshot.reference
    gaps = {(part.contig, part.region): part.unread for part in parts}
    return {
        contig: intervals.joined(
            [
                gaps[contig, region] if (contig, region) in gaps else np.array([reference.bounds(contig, region)])
                for region in reference.regions(contig)
            ]
        )
        for contig in reference.lengths
    }


def _has_amplified(sample: ReviewedSample) -> bool:
    """Only these tell of the primers: a failed sample lacks every amplicon, and a negative control should."""
    return not sample.control and sample.share_covered >= FAILED_BELOW


def _row(sample: ReviewedSample, quality: Mapping[str, type]) -> Row:
    is_negative = sample.control == NEGATIVE
    dropped = sample.amplicon_names(False) if sample.scheme and not is_negative else None
    values = sample.quality
    if is_negative:  # a score would call it bad for being clean
        values = {name: values[name] for name in ("depth", "share_covered") if not sample.assumed_read}
    return (
        sample.name,
        sample.control or None,
        sample.status,
        "; ".join(sample.reasons) or None,
        *map(values.get, quality),
        sample.mixture.share if sample.mixture and not is_negative else None,
        ", ".join(sample.sources) or None,
        None if dropped is None else len(dropped),
        some_of(dropped, _MOST_DROPOUTS_NAMED) if dropped else None,
    )


def _amplicon_table(samples: Sequence[ReviewedSample], version: int) -> Table:
    by_scheme = defaultdict(list)
    for sample in samples:
        if sample.scheme and _has_amplified(sample):
            by_scheme[sample.scheme].append(sample)
    rows = []
    for scheme, members in by_scheme.items():
        dropped = np.zeros(len(scheme.amplicons), int)
        for sample in members:
            dropped += ~sample.amplicons_read()
        rows += [
            (*amplicon, count, len(members), count / len(members))
            for amplicon, count in zip(scheme.amplicons, dropped.tolist(), strict=True)
        ]
    notes = [f"Controls, and samples with under {FAILED_BELOW:.0%} of the genome covered, are not counted here."]
    if any(scheme.is_inferred for scheme in by_scheme):
        notes.append("Where the primer scheme is not known, recurring unread stretches stand in for amplicons.")
    return Table(_AMPLICON_COLUMNS | {"share_dropped": float}, sorted(rows, key=lambda row: -row[-1]), notes, version)


def _tally(samples: Sequence[ReviewedSample]) -> str:
    counts = Counter(sample.status for sample in samples if not sample.control)
    controls = len(samples) - counts.total()
    listed = ", ".join(f"{counts[status]:,} {status}" for status in reversed(STATUSES))
    return f"{n_samples(counts.total())} ({listed}) and {controls:,} control{'' if controls == 1 else 's'}"


def control_warnings(samples: Sequence[ReviewedSample]) -> Iterator[str]:
    for control in samples:
        if control.control and control.status == BAD:
            yield f"Control {control.name}: {'; '.join(control.reasons)}."


def _advice(result: RunReview) -> Iterator[str]:
    yield from control_warnings(result.reviewed)
    if any(s.control == NEGATIVE and s.status == BAD for s in result.reviewed):
        yield "What reached a negative control may have reached any sample of its run, most of all the weak ones."
    if often := [row for row in result.amplicons if row["dropped"] > 1 and row["share_dropped"] >= 0.1]:
        named = [f"{row['amplicon']} in {row['dropped']:,} of {row['samples']:,}" for row in often]
        yield f"Dropouts across the run: {some_of(named)}. `amplicons=True` lists them all."
    if len(result.bad) > _MOST_IN_COMMAND:
        yield (
            f"The {len(result.bad):,} bad samples are too many to name. To withdraw all in the store that are bad by "
            "their own score: mutstore withdraw --reason 'failed QC' --where mutstore_qc_status=bad"
        )
    elif result.withdraw_command:
        yield f"Withdraw the bad samples with: {result.withdraw_command}"


def needing_a_look(samples: Sequence[ReviewedSample]) -> list[str]:
    return [sample.name for sample in samples if sample.status != GOOD]


def _command(words: str, names: Sequence[str]) -> str:
    dashes = ["--"] * any(name.startswith("-") for name in names)
    return " ".join([words, *dashes, *map(_quoted, names)])


def _quoted(name: str) -> str:
    """A terminal would hide a control character, and a front end reword what lies between backticks."""
    if name.isprintable() and "`" not in name:
        return shlex.quote(name)
    plain = "".join(chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\{byte:03o}" for byte in name.encode())
    return f"$'{plain}'"
