"""Selects the samples of a subset, and finds where each is read from: a source VCF, or its stored calls.

A user selects in one of five ways: a filter on a sample table, a list of ids, a file of ids, a query, or all samples.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mutstore.errors import InputError, MutstoreError, UsageError, some_of
from mutstore.formats.generic_names import generic_name_warnings
from mutstore.formats.lists import read_list
from mutstore.query.chosen_samples import select_names
from mutstore.query.notes import n_samples
from mutstore.query.selection import Selection
from mutstore.store.snapshot import Snapshot
from mutstore.subset.plan import SubsetSamples, SubsetSource
from mutstore.subset.project import ProjectSamples
from mutstore.subset.sample_table import project_table
from mutstore.subset.table_filter import filter_table
from mutstore.subset.withdrawn import files_owned_by, left_out_warning

_WAYS = "`tsv_filter=`, `samples=`, `samples_file=`, `all_samples=True` or `where=`"
_DELIMITERS = frozenset(",;\t|")


def select_samples(
    snapshot: Snapshot,
    *,
    tsv_filter: str | None = None,
    samples: Sequence[str] | None = None,
    samples_file: Path | None = None,
    all_samples: bool = False,
    where: Selection | None = None,
    metadata_tsv_name: str | None = None,
    include_withdrawn: bool = False,
) -> SubsetSamples:
    """It is no error here if nobody is selected, or only withdrawn samples are: the result is then empty."""
    ways_used = sum(way is not None for way in (tsv_filter, samples, samples_file, where)) + all_samples
    if ways_used != 1:
        raise UsageError(f"Use only one of {_WAYS}" if ways_used else f"Sample selection is required. Give {_WAYS}")
    project = ProjectSamples(snapshot.at(where.as_of) if where and where.as_of else snapshot)
    warnings: list[str] = []
    if tsv_filter is not None:
        table = project_table(project, metadata_tsv_name)
        names, filter_warnings = filter_table(table, tsv_filter)
        warnings += table.warnings + filter_warnings
    elif samples is not None:
        ids = [sample_id for item in samples for sample_id in item.split(",")]
        names = _names_for_ids(project, ids, "`samples=`")
    elif samples_file is not None:
        names = _names_for_ids(project, _read_ids(project, samples_file), "`samples_file=`")
        if len(names) == 1:
            warnings.append(f"{samples_file} has only one sample id. Put each id on a line of its own.")
    elif where is not None:
        names = _names_for_query(project, where, warnings)
    else:
        names = list((project.names | project.withdrawn) - project.controls)
        if project.controls:
            warnings.append(f"Controls are left out unless they are named: {some_of(sorted(project.controls))}.")
    if metadata_tsv_name is not None and tsv_filter is None:
        warnings.append("`metadata_tsv_name=` has no effect without `tsv_filter=`.")

    excluded = frozenset() if include_withdrawn else project.withdrawn
    selected = project.names.intersection(names) - excluded
    if left_out := sorted(set(names) - selected):
        warnings.append(left_out_warning(left_out))
    sources = _sources(project, selected, excluded, all_samples)
    warnings += generic_name_warnings((source.file.name, source.selected) for source in sources)
    warnings += _warnings_on_result(project, selected, reads_files=bool(sources))
    built = sorted(selected - project.in_files)
    return SubsetSamples(sources, built, project.snapshot.version, all_samples, warnings, include_withdrawn)


def _sources(
    project: ProjectSamples, selected: set[str], excluded: frozenset[str], all_samples: bool
) -> list[SubsetSource]:
    """The files with a selected sample. `all_samples` also takes the files that have no sample column."""
    sites_only = set()
    if all_samples:
        sites_only = {file for file, dimensions in project.files if not dimensions.samples}
        sites_only -= files_owned_by(project.snapshot.store, sites_only, excluded)
    sources = []
    for file, dimensions in project.files:
        names = [name for name in dimensions.samples if name in selected]
        if names or file in sites_only:
            sources.append(SubsetSource(file, names))
    return sources


def _read_ids(project: ProjectSamples, path: Path) -> list[str]:
    lines = read_list(path)
    # A line with a delimiter is fine if it names a sample, since the name of a loaded sample may hold a bar.
    bad = [number for number, line in lines.items() if not _DELIMITERS.isdisjoint(line) and not project.meant_by(line)]
    if bad:
        shown = "; ".join(f"line {number}: {lines[number][:80]!r}" for number in bad[:3])
        rule = "Put one id on each line, with no comma, semicolon, tab or vertical bar"
        raise InputError(path, f"Invalid `samples_file=` format ({shown}). {rule}")
    return list(lines.values())


def _names_for_ids(project: ProjectSamples, ids: list[str], option: str) -> list[str]:
    matches = {sample_id: project.meant_by(sample_id) for sample_id in map(str.strip, ids) if sample_id}
    if not matches:
        raise UsageError(f"{option} has no sample id. Give at least one")
    if unknown := [sample_id for sample_id, names in matches.items() if not names]:
        raise MutstoreError(f"{option} has ids {project.unknown(unknown)}")
    for sample_id, names in matches.items():
        if len(names) > 1:
            raise MutstoreError(f"in {option}, {sample_id} begins several names: {some_of(names)}. Give a whole one")
    return [names[0] for names in matches.values()]


def _names_for_query(project: ProjectSamples, where: Selection, warnings: list[str]) -> list[str]:
    """Adds to `warnings`."""
    if unseen := sorted(project.in_files - project.loaded - project.withdrawn):
        cause = f"`where=` sees only loaded samples, so it cannot select {n_samples(len(unseen))} of the stored files"
        warnings.append(f"{cause}: {some_of(unseen)}. `tsv_filter=` can, from an uploaded table.")
    if withdrawn := sorted(project.withdrawn - project.loaded):
        warnings.append(f"No query selects withdrawn samples: {some_of(withdrawn)}.")
    if not project.loaded:
        return []
    chosen = select_names(project.snapshot, where)
    warnings += chosen.notes() if any(chosen.left_out) else chosen.selection_notes
    if not project.snapshot.is_newest and not project.in_files.isdisjoint(chosen.names):
        warnings.append("`as_of=` chose the samples, but the stored files are read as they are now.")
    return chosen.names


def _warnings_on_result(project: ProjectSamples, selected: set[str], reads_files: bool) -> Iterator[str]:
    """The ways in which the result may not be what its reader takes it for."""
    with_other_inputs = []
    assumed = []
    for record in project.snapshot.records(sorted(selected & project.loaded)):
        if record.name in project.in_files:
            if any(source.kind != "vcf" for source in record.sources):
                with_other_inputs.append(record.name)
        elif record.assumed_read:
            assumed.append(record.name)
    if with_other_inputs:
        names = some_of(with_other_inputs)
        yield f"Read from the stored VCF alone, though also loaded from FASTA, reads or a table: {names}."
    if withdrawn := sorted(selected & project.withdrawn):
        yield f"Withdrawn, but in the result since `include_withdrawn=True` was given: {some_of(withdrawn)}."
    if assumed:
        cause = f"Coverage is assumed for {n_samples(len(assumed))}, whose input did not say where it was unread"
        yield f"{cause}. They have the reference wherever they have no call: {some_of(assumed)}."
    if reads_files and (built := selected - project.in_files):
        yield (
            f"The VCF of {n_samples(len(built))} is built from stored calls. "
            "They are ./. at a site that only a stored file lists, even if they were read there."
        )
