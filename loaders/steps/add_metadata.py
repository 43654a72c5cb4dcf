"""Gives each sample in the spool the date and metadata that the sheet has for it."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mutstore.engine.pool import Engine
from mutstore.errors import some_of
from mutstore.formats.fasta import ids_in_header
from mutstore.loaders.contract import LoadOptions
from mutstore.loaders.fastq.sample_sheet import FastqSheet
from mutstore.loaders.report import LoadReport, Rejection
from mutstore.loaders.sample_names.labels import undecorated
from mutstore.loaders.steps.spool import Described, Spool, SpoolPart, park, read_labels, read_names

if TYPE_CHECKING:
    from mutstore.loaders.metadata import SheetMatch


def describe(
    spool: Spool,
    paths: list[Path],
    options: LoadOptions,
    report: LoadReport,
    listing: FastqSheet | None,
    engine: Engine,
) -> None:
    if options.metadata is None or spool.is_empty():
        return
    if listing:
        options = replace(options, id_column=listing.id_column)
    spool.publish()
    # Matching holds every name and its row at once, so on a cluster it is one executor's task.
    match = partial(_matched, options, tuple(listing.file_columns) if listing else ())
    ((matched, rows),) = engine.map(match, [spool.folder])
    spool.describe(rows)
    for name, reason in matched.rejected.items():
        for file, place in spool.places(name):
            spool.drop(name, file, place)
            report.rejected.append(Rejection(str(paths[file]), place, name, reason))
    report.notes += matched.notes
    report.without_metadata = matched.unmatched_names
    # A sample that was rejected is reported as that, not once more as an id without a sample.
    labels = {form for record in report.rejected for form in (record.sample, undecorated(record.sample))}
    rejected = {id for label in labels for id in ids_in_header(label)} | labels
    report.without_sample = [id for id in matched.unmatched_ids if id not in rejected]
    if names := report.without_metadata:
        report.notes.append(f"Samples with no row in the sheet: {len(names):,} ({some_of(names)}).")
    if ids := report.without_sample:
        count = matched.unmatched_id_count - len(matched.unmatched_ids) + len(ids)
        report.notes.append(f"Ids in the sheet that match no sample: {count:,} ({some_of(ids, count=count)}).")


def _matched(options: LoadOptions, left_out: tuple[str, ...], spool: Path) -> tuple["SheetMatch", SpoolPart]:
    from mutstore.loaders.metadata import match_sheet

    names = read_names(spool)
    matched = match_sheet(options, names, left_out, any_case=True, labels=read_labels(spool))
    rows = (
        Described.of(name, row[0] if matched.has_dates else None, row[1])
        for name in names
        if (row := matched.get(name))
    )
    return replace(matched, packed_rows={}), park(spool, rows)
