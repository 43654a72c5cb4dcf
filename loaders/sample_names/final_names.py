"""Gives each record in the spool the final name of its sample, or rejects it if its label could be read in two ways."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from mutstore.errors import some_of
from mutstore.formats.fasta import isolate_in_title
from mutstore.formats.generic_names import is_generic
from mutstore.genome.reference import Reference
from mutstore.loaders.batches import group_by
from mutstore.loaders.contract import LoadOptions, name_without_extensions
from mutstore.loaders.file_selection.files import InputFile
from mutstore.loaders.file_selection.plan import PlannedInput
from mutstore.loaders.kinds import CONSENSUS, NEXTCLADE, VCF
from mutstore.loaders.report import LoadReport, Rejection
from mutstore.loaders.sample_names import segments
from mutstore.loaders.sample_names.labels import label_rules, name_by_pattern, sample_name_in, undecorated
from mutstore.loaders.sample_names.segments import NamedRecord
from mutstore.loaders.sample_names.stored_names import FormerName, records_named, stored_names
from mutstore.loaders.steps.spool import Spool
from mutstore.store.snapshot import Snapshot

_SEQUENCE_KINDS = CONSENSUS, NEXTCLADE  # each of their records lies on one contig, and so may be a segment
_RECORDS_SEARCHED_FOR_EXAMPLES = 1000


def settle_names(
    spool: Spool,
    inputs: Sequence[PlannedInput],
    files: Sequence[InputFile],
    newest: Snapshot,
    options: LoadOptions,
    report: LoadReport,
) -> None:
    """`files` are all that file selection looked at, including those that it passed over."""
    if options.sample:
        return
    reference = newest.reference
    is_segmented = label_rules(reference).is_segmented
    records = _names_from_labels(spool, inputs, reference, options.name_pattern)
    if is_segmented:
        _join_segments(records, spool, inputs, newest)
    _keep_rivals_apart(records, inputs, spool, reference)
    examples = [
        f"{record.name} for {record.label}"
        for record in records[:_RECORDS_SEARCHED_FOR_EXAMPLES]
        if record.name != record.spooled_name and not record.doubt
    ]
    if examples:
        report.notes.append(f"Names were taken from headers or columns, such as {' and '.join(examples[:2])}.")
    spool.rename(
        (record.name, record.label, record.spooled_name, record.file, record.place)
        for record in records
        if record.name != record.spooled_name
    )

    record_labels = (FormerName(record.name, record.label, inputs[record.file].path) for record in records)
    if stored := stored_names(chain(record_labels, _labels_of_files(files)), newest, spool, options, report.notes):
        _keep_stored_names(stored, records, spool, newest)
        kept = [label for labels in stored.values() for label in labels]
        report.notes.append(f"Samples that keep the names they were stored under: {len(kept):,} ({some_of(kept, 3)}).")

    for record in records:
        if record.doubt:
            spool.drop(record.name, record.file, record.place)
            report.rejected.append(Rejection(str(inputs[record.file].path), record.place, record.label, record.doubt))
    if is_segmented and not options.name_pattern and spool.has_only_lone_segments():
        cause = "The records lie on several contigs, but no sample has more than one"
        report.notes.append(f"{cause}. Are some the segments of one sample? {segments.USE_A_PATTERN}.")


def _names_from_labels(
    spool: Spool, inputs: Sequence[PlannedInput], reference: Reference, pattern: str | None
) -> list[NamedRecord]:
    """Name each record by its label alone, and return those whose name has changed or still may.

    The others keep their plain labels. They may be millions, so they are not held.
    """
    rules = label_rules(reference)
    records = []
    nameless = []  # their labels name no sample, so they take their file's name
    inputs_with_names: set[int] = set()
    for file, place, contig, spooled_name, label in spool.records():
        planned = inputs[file]
        if planned.raw_sample or planned.chain:
            continue
        label = label or spooled_name
        is_sequence = planned.kind in _SEQUENCE_KINDS
        # Where file selection only followed a FASTA header, the record's contig may yet show it to be wrong.
        is_planned = planned.sample_name and (
            pattern or not is_sequence or rules.sample_in(label) != planned.sample_name
        )
        is_settled = True
        if is_planned or planned.kind == VCF:
            name = spooled_name
        else:
            name = name_by_pattern(label, pattern)
            if not name and not is_sequence:
                name = undecorated(label) or label
            elif not name:
                name = rules.sample_in(label, keep_numbers=True)
                is_settled = False
                if not name:
                    file_name = name_without_extensions(planned.path)
                    nameless.append(NamedRecord(file, place, contig, spooled_name, label, file_name, True))
                    continue
        if file not in inputs_with_names and name != name_without_extensions(planned.path) and not name.isdecimal():
            inputs_with_names.add(file)
        if name != label or (rules.is_segmented and not is_settled and segments.may_be_segment(name)):
            records.append(NamedRecord(file, place, contig, spooled_name, label, name, is_settled))
    # Among named samples, a record with the reference's name is the reference's isolate, not the file's sample.
    for record in nameless:
        if record.file in inputs_with_names:
            record.name = (rules.is_segmented and isolate_in_title(record.label)) or record.label
    return records + nameless


def _join_segments(records: list[NamedRecord], spool: Spool, inputs: Sequence[PlannedInput], newest: Snapshot) -> None:
    # Reads or calls of the same name show that it is a sample's.
    names_by_input = spool.names_by_file(
        {number for number, planned in enumerate(inputs) if planned.kind not in _SEQUENCE_KINDS}
    )
    samples = set(chain.from_iterable(names_by_input.values()))
    unsettled = [record for record in records if not record.is_settled and record.name not in samples]
    segments.restore_false_marks(unsettled, newest.reference)
    segments.join_numbered(
        unsettled, newest.reference, lambda names: {record.name for record in records_named(newest, names)}
    )
    segments.join_isolates(unsettled)


def _keep_rivals_apart(
    records: list[NamedRecord], inputs: Sequence[PlannedInput], spool: Spool, reference: Reference
) -> None:
    """Records that one file lists apart on one contig are not one sample, however alike their names have become."""
    renamed = (record for record in records if not record.doubt and record.name != record.label)
    for group in group_by(renamed, lambda record: (record.file, record.name)):
        first = group[0]
        if inputs[first.file].kind not in _SEQUENCE_KINDS:
            # The columns run1/P7.bam and run2/P7.bam stay two samples, under their whole labels.
            if len(group) > 1 or any(file == first.file for file, _ in spool.places(first.name)):
                for record in group:
                    record.name = record.spooled_name
        elif len(group) > 1:
            for rivals in group_by(group, lambda record: record.contig):
                if doubt := _doubt_about(rivals, reference):
                    for record in group:
                        record.doubt = doubt


def _doubt_about(rivals: list[NamedRecord], reference: Reference) -> str:
    """Why sequences with one name, in one file and on one contig, must be rejected. Empty if they need not be."""
    labels = list(dict.fromkeys(record.label for record in rivals))
    if len(labels) > 1:
        cause = f"{some_of(labels, 3)} would each be {rivals[0].contig} of the sample {rivals[0].name}"
        return f"{cause}. Keep one, unless they are several samples. {segments.USE_A_PATTERN}"
    if len(rivals) > 1 and not sample_name_in(labels[0], reference):
        return f"several records are called {labels[0]}, which names no sample. Load each sample's own file"
    return ""


def _labels_of_files(files: Iterable[InputFile]) -> Iterator[FormerName]:
    """What each file of one sample calls that sample, or else the file's own name."""
    for file in files:
        if file.kind and file.has_one_sample and file.sample:
            for label in file.labels or [""]:
                yield FormerName(
                    file.sample, name_without_extensions(file.path) if is_generic(label) else label, file.path
                )


def _keep_stored_names(
    stored: dict[str, list[str]], records: list[NamedRecord], spool: Spool, newest: Snapshot
) -> None:
    """Rename samples back to the names that the store has them under. `stored` is from `stored_names`."""
    renamed = [record for record in records if record.label in stored.get(record.name, ())]
    spool.rename((record.label, record.name, record.name, record.file, record.place) for record in renamed)
    for record in renamed:
        record.name, record.doubt = record.label, ""
    # The sample's further segments and files join it there.
    stored_under_both = {record.name for record in records_named(newest, stored)}
    moved = {name: min(labels) for name, labels in stored.items() if name not in stored_under_both}
    spool.rename([(label, name, name, *place) for name, label in moved.items() for place in spool.places(name)])
    for record in records:
        record.name = moved.get(record.name, record.name)
