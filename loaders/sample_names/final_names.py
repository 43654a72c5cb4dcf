"""Gives each record in the spool the name of its sample, or rejects it where two readings are possible."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from mutstore.errors import some_of
from mutstore.formats.fasta import isolate_in_title
from mutstore.formats.generic_names import is_generic
from mutstore.genome.reference import Reference
from mutstore.loaders.contract import LoadOptions, name_without_extensions
from mutstore.loaders.file_selection.files import InputFile
from mutstore.loaders.file_selection.plan import PlannedInput
from mutstore.loaders.kinds import CONSENSUS, NEXTCLADE, VCF
from mutstore.loaders.report import LoadReport, Rejection
from mutstore.loaders.sample_names import segments
from mutstore.loaders.sample_names.labels import label_rules, name_by_pattern, sample_name_in, undecorated
from mutstore.loaders.sample_names.segments import NamedRecord, grouped
from mutstore.loaders.sample_names.stored_names import OtherName, records_named, stored_names
from mutstore.loaders.steps.spool import Spool
from mutstore.store.snapshot import Snapshot

_OF_SEQUENCES = CONSENSUS, NEXTCLADE  # each of their records lies on one contig


def settle_names(
    spool: Spool,
    files: Sequence[PlannedInput],
    planned: Sequence[InputFile],
    newest: Snapshot,
    options: LoadOptions,
    report: LoadReport,
) -> None:
    """`planned` are all the files that the plan looked at, those passed over too."""
    if options.sample:
        return
    reference = newest.reference
    records = _first_reading(spool, files, reference, options.name_pattern)
    if label_rules(reference).is_segmented:
        _join_segments(records, spool, files, newest)
    _refuse_merging(records, files, spool, reference)
    if changed := [f"{r.name} for {r.label}" for r in records[:1000] if r.name != r.spooled and not r.doubt][:2]:
        report.notes.append(f"Names were taken from headers or columns, such as {' and '.join(changed)}.")
    spool.rename((record.name, record.label, record.spooled, record.file, record.place) for record in _changed(records))

    in_files = (OtherName(record.name, record.label, files[record.file].path) for record in records)
    others = chain(in_files, _set_aside(planned))
    if stored := stored_names(others, newest, spool, options, report.notes):
        _keep_stored_names(stored, records, spool, newest)
        kept = [label for labels in stored.values() for label in labels]
        report.notes.append(f"Samples that keep the names they were stored under: {len(kept):,} ({some_of(kept, 3)}).")
    for record in records:
        if record.doubt:
            spool.drop(record.name, record.file, record.place)
            report.rejected.append(Rejection(str(files[record.file].path), record.place, record.label, record.doubt))
    if label_rules(reference).is_segmented and not options.name_pattern and spool.has_only_lone_segments():
        cause = "The records lie on several contigs, but no sample has more than one"
        report.notes.append(f"{cause}. Are some the segments of one sample? {segments.USE_A_PATTERN}.")


def _set_aside(planned: Iterable[InputFile]) -> Iterator[OtherName]:
    """What each file of one sample calls it, or else is called."""
    for file in planned:
        for label in (file.labels or [""]) if file.kind and file.is_lone and file.sample else ():
            yield OtherName(file.sample, name_without_extensions(file.path) if is_generic(label) else label, file.path)


def _changed(records: Iterable[NamedRecord]) -> Iterator[NamedRecord]:
    return (record for record in records if record.name != record.spooled)


def _first_reading(
    spool: Spool, files: Sequence[PlannedInput], reference: Reference, pattern: str | None
) -> list[NamedRecord]:
    """By each label alone. Plain names, of which there may be millions, are not held."""
    rules, records, nameless = label_rules(reference), [], []
    with_names: set[int] = set()
    for file, place, contig, spooled, label in spool.records():
        given = files[file]
        if given.raw or given.chain:
            continue
        label, is_sequence = label or spooled, given.kind in _OF_SEQUENCES
        # Where the plan only followed a header, the record's contig may yet say otherwise.
        is_planned = given.name and (pattern or not is_sequence or rules.sample_in(label) != given.name)
        if is_planned or given.kind == VCF:
            name, is_settled = spooled, True
        elif name := name_by_pattern(label, pattern):
            is_settled = True
        elif not is_sequence:
            name, is_settled = undecorated(label) or label, True
        elif name := rules.sample_in(label, keep_numbers=True):
            is_settled = False
        else:
            nameless.append(NamedRecord(file, place, contig, spooled, label, name_without_extensions(given.path), True))
            continue
        if file not in with_names and name != name_without_extensions(given.path) and not name.isdecimal():
            with_names.add(file)
        if name != label or (rules.is_segmented and not is_settled and segments.may_be_segment(name)):
            records.append(NamedRecord(file, place, contig, spooled, label, name, is_settled))
    # Among named samples, one with the reference's name is the reference's isolate, not the file's sample.
    for record in nameless:
        if record.file in with_names:
            record.name = (rules.is_segmented and isolate_in_title(record.label)) or record.label
    return records + nameless


def _join_segments(records: list[NamedRecord], spool: Spool, files: Sequence[PlannedInput], newest: Snapshot) -> None:
    # Reads or calls of the same name show that it is a sample's.
    called = spool.names_by_file({number for number, given in enumerate(files) if given.kind not in _OF_SEQUENCES})
    samples = set(chain.from_iterable(called.values()))
    unsettled = [record for record in records if not record.is_settled and record.name not in samples]
    segments.keep_false_marks(unsettled, newest.reference)
    segments.join_numbered(unsettled, newest.reference, lambda names: {r.name for r in records_named(newest, names)})
    segments.join_isolates(unsettled)


def _refuse_merging(
    records: list[NamedRecord], files: Sequence[PlannedInput], spool: Spool, reference: Reference
) -> None:
    """What one file lists apart on one contig is not one sample, however alike the names become."""
    for group in grouped((r for r in records if not r.doubt and r.name != r.label), lambda r: (r.file, r.name)):
        first = group[0]
        if files[first.file].kind not in _OF_SEQUENCES:
            # run1/P7.bam and run2/P7.bam stay two samples
            if len(group) > 1 or any(file == first.file for file, _ in spool.places(first.name)):
                for record in group:
                    record.name = record.spooled
            continue
        for rivals in grouped(group, lambda record: record.contig) if len(group) > 1 else ():
            labels = list(dict.fromkeys(record.label for record in rivals))
            if len(labels) > 1:
                cause = f"{some_of(labels, 3)} would each be {rivals[0].contig} of the sample {first.name}"
                doubt = f"{cause}. Keep one, unless they are several samples. {segments.USE_A_PATTERN}"
            elif len(rivals) > 1 and not sample_name_in(labels[0], reference):
                doubt = f"several records are called {labels[0]}, which names no sample. Load each sample's own file"
            else:
                continue
            for record in group:
                record.doubt = doubt


def _keep_stored_names(
    stored: dict[str, list[str]], records: list[NamedRecord], spool: Spool, newest: Snapshot
) -> None:
    renamed = [record for record in records if record.label in stored.get(record.name, ())]
    spool.rename((record.label, record.name, record.name, record.file, record.place) for record in renamed)
    for record in renamed:
        record.name, record.doubt = record.label, ""
    # The sample's further segments and files join it there.
    has_both = {record.name for record in records_named(newest, stored)}
    moved = {name: min(labels) for name, labels in stored.items() if name not in has_both}
    spool.rename([(label, name, name, *place) for name, label in moved.items() for place in spool.places(name)])
    for record in records:
        record.name = moved.get(record.name, record.name)
