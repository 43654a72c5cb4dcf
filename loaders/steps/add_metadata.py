"""Gives each sample in the spool the date and metadata that the sheet has for it."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mutstore.engine.pool import Engine
from mutstore.errors import some_of
from mutstore.formats.fasta import ids_in_header
from mutstore.loaders.contract import LoadOptions
from mutstore.loaders.file_selection.plan import LoadPlan
from mutstore.loaders.report import LoadReport, Rejection
from mutstore.loaders.sample_names.labels import undecorated
from mutstore.loaders.steps.spool import Spool, SpooledSheetRow, SpoolPart, read_labels, read_names, write_part

if TYPE_CHECKING:
    from mutstore.loaders.metadata import SheetMatch


def add_metadata(spool: Spool, plan: LoadPlan, options: LoadOptions, report: LoadReport, engine: Engine) -> None:
    """A sample whose row is faulty is rejected. One without a row still loads, and the report lists it."""
    if options.metadata is None or spool.is_empty():
        return
    file_columns: tuple[str, ...] = ()
    if plan.fastq_sheet:
        options = replace(options, id_column=plan.fastq_sheet.id_column)
        file_columns = tuple(plan.fastq_sheet.file_columns)
    spool.publish()
    # Matching holds every name and its row in memory at once, so on a cluster it is an executor's task.
    ((matched, rows),) = engine.map(partial(_match_spooled_names, options, file_columns), [spool.folder])
    spool.add_sheet_rows(rows)
    for name, reason in matched.rejected.items():
        for file, place in spool.places(name):
            spool.drop(name, file, place)
            report.rejected.append(Rejection(str(plan.inputs[file].path), place, name, reason))

    report.notes += matched.notes
    report.without_metadata = matched.unmatched_names
    # A sample that was rejected is reported as such, and not a second time as an id without a sample.
    rejected_labels = {label for record in report.rejected for label in (record.sample, undecorated(record.sample))}
    rejected_ids = rejected_labels.union(*map(ids_in_header, rejected_labels))
    report.without_sample = [sample_id for sample_id in matched.unmatched_ids if sample_id not in rejected_ids]
    if names := report.without_metadata:
        report.notes.append(f"Samples with no row in the sheet: {len(names):,} ({some_of(names)}).")
    if ids := report.without_sample:
        count = matched.unmatched_id_count - len(matched.unmatched_ids) + len(ids)
        report.notes.append(f"Ids in the sheet that match no sample: {count:,} ({some_of(ids, count=count)}).")


def _match_spooled_names(
    options: LoadOptions, left_out: tuple[str, ...], spool: Path
) -> tuple["SheetMatch", SpoolPart]:
    """The match without its rows, which go to a part of the spool so that they need not be sent back."""
    from mutstore.loaders.metadata import match_sheet

    names = read_names(spool)
    matched = match_sheet(options, names, left_out, any_case=True, labels=read_labels(spool))
    rows = (
        SpooledSheetRow.of(name, row[0] if matched.has_dates else None, row[1])
        for name in names
        if (row := matched.get(name))
    )
    return replace(matched, packed_rows={}), write_part(spool, rows)
