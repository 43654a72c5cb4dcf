"""Selects samples in one of five ways, and finds where each is read from."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mutstore.errors import InputError, MutstoreError, UsageError, some_of
from mutstore.formats.generic_names import generic_name_warnings
from mutstore.formats.lists import read_list
from mutstore.query.notes import n_samples as counted
from mutstore.query.selection import Selection, select_names
from mutstore.store.snapshot import Snapshot
from mutstore.subset.plan import SubsetSamples, SubsetSource
from mutstore.subset.project import ProjectSamples
from mutstore.subset.sample_table import project_table
from mutstore.subset.table_filter import filter_table
from mutstore.subset.withdrawn import left_out, owned_by

_MODES = "`tsv_filter=`, `samples=`, `samples_file=`, `all_samples=True` or `where=`"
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
    """A filter or `where` that selects nobody gives an empty choice, as does a selection of withdrawn samples alone."""
    modes = sum(mode is not None for mode in (tsv_filter, samples, samples_file, where)) + all_samples
    if modes != 1:
        raise UsageError(f"Use only one of {_MODES}" if modes else f"Sample selection is required. Give {_MODES}")
    project = ProjectSamples(snapshot.at(where.as_of) if where and where.as_of else snapshot)
    warnings: list[str] = []
    if tsv_filter is not None:
        table = project_table(project, metadata_tsv_name)
        names, of_filter = filter_table(table, tsv_filter)
        warnings += table.warnings + of_filter
    elif samples is not None:
        names = _named(project, [item for some in samples for item in some.split(",")], "`samples=`")
    elif samples_file is not None:
        names = _named(project, _ids_in(project, samples_file), "`samples_file=`")
        warnings += [f"{samples_file} has only one sample id. Put each id on a line of its own."] * (len(names) == 1)
    elif where is not None:
        names = _matching(project, where, warnings)
    else:
        names = list(project.names | project.withdrawn)
    if metadata_tsv_name is not None and tsv_filter is None:
        warnings.append("`metadata_tsv_name=` has no effect without `tsv_filter=`.")
    chosen = project.names.intersection(names) - (frozenset() if include_withdrawn else project.withdrawn)
    if gone := sorted(set(names) - chosen):
        warnings.append(left_out(gone))
    sources = [SubsetSource(file, [name for name in held.samples if name in chosen]) for file, held in project.files]
    sites_only = {file for file, held in project.files if not held.samples and all_samples}
    sites_only -= owned_by(snapshot.store, sites_only, frozenset() if include_withdrawn else project.withdrawn)
    sources = [source for source in sources if source.selected or source.file in sites_only]
    warnings += generic_name_warnings((file.name, selected) for file, selected in sources)
    warnings += _cautions(project, chosen, bool(sources))
    built = sorted(chosen - project.in_files)
    return SubsetSamples(sources, built, project.snapshot.version, all_samples, warnings, include_withdrawn)


def _ids_in(project: ProjectSamples, path: Path) -> list[str]:
    ids = read_list(path)
    # The name of a loaded sample may itself hold a bar.
    if bad := [n for n, line in ids.items() if not _DELIMITERS.isdisjoint(line) and not project.meant_by(line)]:
        shown = "; ".join(f"line {number}: {ids[number][:80]!r}" for number in bad[:3])
        rule = "Put one id on each line, with no comma, semicolon, tab or vertical bar"
        raise InputError(path, f"Invalid `samples_file=` format ({shown}). {rule}")
    return list(ids.values())


def _named(project: ProjectSamples, items: list[str], flag: str) -> list[str]:
    found = {sample_id: project.meant_by(sample_id) for sample_id in map(str.strip, items) if sample_id}
    if not found:
        raise UsageError(f"{flag} has no sample id. Give at least one")
    if unknown := [sample_id for sample_id, names in found.items() if not names]:
        raise MutstoreError(f"{flag} has ids {project.unknown(unknown)}")
    for sample_id, names in found.items():
        if len(names) > 1:
            raise MutstoreError(f"in {flag}, {sample_id} begins several names: {some_of(names)}. Give a whole one")
    return [names[0] for names in found.values()]


def _matching(project: ProjectSamples, where: Selection, warnings: list[str]) -> list[str]:
    if unseen := sorted(project.in_files - project.loaded - project.withdrawn):
        cause = f"`where=` sees only loaded samples, so it cannot select {counted(len(unseen))} of the stored files"
        warnings.append(f"{cause}: {some_of(unseen)}. `tsv_filter=` can, from an uploaded table.")
    if gone := sorted(project.withdrawn - project.loaded):
        warnings.append(f"No query selects withdrawn samples: {some_of(gone)}.")
    if not project.loaded:
        return []
    chosen = select_names(project.snapshot, where)
    warnings += chosen.notes() if chosen.undated or chosen.vague else chosen.selection_notes
    if not project.snapshot.is_newest and not project.in_files.isdisjoint(chosen.names):
        warnings.append("`as_of=` chose the samples, but the stored files are read as they are now.")
    return chosen.names


def _cautions(project: ProjectSamples, chosen: set[str], reads_files: bool) -> Iterator[str]:
    """Where the result may not be what its reader takes it for."""
    twice, assumed = [], []
    for record in project.snapshot.records(sorted(chosen & project.loaded)):
        if record.name not in project.in_files:
            assumed += [record.name] * record.assumed_read
        elif any(source.kind != "vcf" for source in record.sources):
            twice.append(record.name)
    if twice:
        yield f"Read from the stored VCF alone, though also loaded from FASTA, reads or a table: {some_of(twice)}."
    if withdrawn := sorted(chosen & project.withdrawn):
        yield f"Withdrawn, but in the result since `include_withdrawn=True` was given: {some_of(withdrawn)}."
    if assumed:
        cause = f"Coverage is assumed for {counted(len(assumed))}, whose input did not say where it was unread"
        yield f"{cause}. They have the reference wherever they have no call: {some_of(assumed)}."
    if reads_files and (built := chosen - project.in_files):
        yield (
            f"The VCF of {counted(len(built))} is built from stored calls. "
            "They are ./. at a site that only a stored file lists, even if they were read there."
        )
