"""Takes samples out of the stored files, results and jobs. The caller holds the lease.

Each file changes all at once, and what is left to do is found from the files themselves, so it can be stopped anywhere
and run again. Results change before their sources, since only a source tells which alleles were the samples' own.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from mutstore.admin.purge.jobs import affected_jobs, break_off_uploads, mend_history, stop_jobs
from mutstore.admin.purge.sheets import copy_without_rows, find_rows
from mutstore.admin.purge.survey import FileAction, FileSurvey
from mutstore.admin.purge.vcf import PrivateAlleles, purge_vcf
from mutstore.engine.progress import Progress
from mutstore.errors import InputError, some_of
from mutstore.files.download import local_copy
from mutstore.files.indexer import prepare_file
from mutstore.files.names import DEFAULT_TABLE, RESULT_PREFIX
from mutstore.files.vcf_index import read_summaries
from mutstore.files.versions import (
    FileEntry,
    FileVersion,
    NewFile,
    change_files,
    read_files,
    sweep_blobs,
    write_unlisted,
)
from mutstore.store.registers import OWNERS, put_entries
from mutstore.store.withdrawals import erase_from_withdrawal_lists

_SHOWN = 20
_REWRITING = (FileAction.CUT_VCF, FileAction.CUT_TABLE, FileAction.BLANK_LOG)
_LEFT = "mention the samples and cannot be rewritten"
_REMEDY = "Upload a copy without them under another name, take these out with `mutstore files rm`, and purge again"

Steps = Sequence[tuple[FileVersion, FileAction]]


def preview_files(survey: FileSurvey, steps: Steps) -> list[str]:
    def named(*kinds: FileAction) -> list[str]:
        return [version.name for version, step in steps if step in kinds]

    spared = {(v.name, v.version) for v, step in steps if step is FileAction.DELETE}
    entries = read_files(survey.store).items()
    staying = [name for name, entry in entries if any((name, v.version) not in spared for v in entry.versions)]
    changing = {version.content.id for version, step in steps if step is not FileAction.LEAVE}
    return [
        *_note("Stored files to rewrite", named(*_REWRITING)),
        *_note("Results to clear of variants that only they carried", named(FileAction.CHECK_RESULT)),
        *_note("Stored files to delete", named(FileAction.DELETE)),
        *_note("Stored files to rename", _to_rename(survey, staying, named(FileAction.LEAVE))),
        *_note("Jobs to stop", map(str, affected_jobs(survey.store, survey.mentions, changing))),
        *_note(f"Stored files that {_LEFT}", named(FileAction.LEAVE), _REMEDY),
    ]


class FilePurge:
    def __init__(self, survey: FileSurvey, progress: Progress) -> None:
        self._survey, self._store, self._progress = survey, survey.store, progress
        self._private = PrivateAlleles()
        self._done: defaultdict[str, list[str]] = defaultdict(list)
        self._left: list[str] = []

    def close(self) -> None:
        self._private.close()

    def run(self) -> None:
        """Until a look finds nothing more: jobs and uploads need no lease, and may have added files meanwhile."""
        store, survey = self._store, self._survey
        while True:
            self._done["Uploads that were broken off, and must be run again"] += break_off_uploads(store)
            stopped = self._stop_jobs([])
            steps = survey.look()
            if self._stop_jobs(steps):
                stopped, steps = True, survey.look()  # one of them may have just ended with a result
            self._take(steps)
            if not (steps or stopped):
                break
        self._rename()
        mend_history(store, survey.in_logs)
        owners = store.read_entries(OWNERS).items()
        put_entries(store, OWNERS, {blob: None for blob, owner in owners if owner in survey.mentions.names})
        erase_from_withdrawal_lists(store, survey.mentions.names, survey.in_logs.blanked)

    def notes(self) -> list[str]:
        notes = [note for what, names in self._done.items() for note in _note(what, names)]
        return notes + _note(f"Warning: stored files that {_LEFT}", self._left, _REMEDY)

    def _stop_jobs(self, steps: Steps) -> bool:
        changing = {version.content.id for version, step in steps if step is not FileAction.LEAVE}
        stop_jobs(self._store, ids := affected_jobs(self._store, self._survey.mentions, changing))
        self._done["Jobs that were stopped, and must be submitted again"] += map(str, ids)
        return bool(ids)

    def _take(self, steps: Steps) -> None:
        # Versions that share a content share its rewritten form too.
        todo = {version.content.id: (version, step) for version, step in steps if step is not FileAction.DELETE}
        sources: list[tuple[FileVersion, FileVersion]] = []
        with self._progress.task("Rewriting stored files") as advance:
            for done, (old, step) in enumerate(sorted(todo.values(), key=lambda own: not own[0].dimensions), 1):
                new = self._rewritten(old, step)
                self._survey.settled.add((new or old).content.id)
                if new and old.dimensions:
                    sources.append((old, new))
                elif new:
                    self._replace(old, new)
                advance(done / len(todo))
        for old, new in sources:
            self._replace(old, new)
        # Last, since only these files tell a second try which names to take out of logs and errors.
        mend_history(self._store, self._survey.in_logs)
        self._delete([version for version, step in steps if step is FileAction.DELETE])
        sweep_blobs(self._store)

    def _delete(self, versions: Sequence[FileVersion]) -> None:
        ids = {version.content.id for version in versions}

        def drop(_: str, entry: FileEntry) -> None:
            entry.drop([version for version in entry.versions if version.content.id in ids])

        change_files(self._store, names := list(dict.fromkeys(version.name for version in versions)), drop)
        self._done["Stored files that were deleted"] += names

    def _rewritten(self, old: FileVersion, step: FileAction) -> FileVersion | None:
        """Written, but not listed. None if the file stays as it is."""
        try:
            if step is not FileAction.LEAVE:
                with local_copy(self._store, old) as path:
                    file = self._copy(old, step, path)
                    return file and write_unlisted(self._store, [file])[0]
        except InputError as error:
            self._progress.say(f"{old.name}:{old.version} cannot be rewritten: {error.cause}")
        if read_files(self._store, [old.name]).get(old.name, FileEntry()).removed:
            self._delete([old])
        else:
            self._left.append(old.name)
        return None

    def _copy(self, old: FileVersion, step: FileAction, path: Path) -> NewFile | None:
        mentions, private = self._survey.mentions, self._private
        copy = path.with_name(f"copy{Path(old.name).suffix}")
        if step is FileAction.BLANK_LOG:
            copy.write_text(self._survey.in_logs.blanked(path.read_text("utf-8", "replace")), "utf-8")
        elif step is FileAction.CUT_TABLE:
            rows = find_rows(path, mentions, self._survey.others)
            assert rows, "the survey found them"
            copy_without_rows(path, copy, rows, mentions.unmistakable())
        elif old.is_result:
            if not purge_vcf(path, copy, mentions.names, mentions, is_suspect=private.holds):
                return None
        else:
            renamed = read_summaries(self._store, [old])[0].renamed
            columns = mentions.names - renamed.keys() | {own for own, name in renamed.items() if name in mentions.names}
            purge_vcf(path, copy, columns, mentions, on_removed=private.add)
            return prepare_file(copy, old.name, path.parent, renamed)._replace(name=old.name)
        return NewFile(old.name, copy, is_result=old.is_result)

    def _replace(self, old: FileVersion, new: FileVersion) -> None:
        """In every version that had the old content. Each keeps its number and date."""

        def replace(_: str, entry: FileEntry) -> None:
            sharing = [version for version in entry.versions if version.content == old.content]
            fresh = [version._replace(content=new.content, dimensions=new.dimensions) for version in sharing]
            if fresh:
                entry.adopt(fresh[0])
                entry.drop(sharing)
                entry.versions = sorted(entry.versions + fresh[1:])
            else:  # an earlier try landed, or it expired meanwhile
                entry.loose = [own._replace(writer="") if own.blob in new.blobs else own for own in entry.loose]

        if owner := self._store.read_entries(OWNERS, [old.content.id]):
            put_entries(self._store, OWNERS, {new.content.id: owner[old.content.id]})
        change_files(self._store, [old.name], replace)
        self._done["Stored files that were rewritten"].append(old.name)

    def _rename(self) -> None:
        taken = {name for name, entry in read_files(self._store).items() if entry.versions}
        for old in _to_rename(self._survey, sorted(taken), self._left):
            stand_ins = ("purged" if number == 1 else f"purged{number}" for number in count(1))
            new = next(name for word in stand_ins if (name := self._survey.mentions.blanked(old, word)) not in taken)
            taken.add(new)
            self._move(old, new)
            self._done["Stored files that were renamed"].append(f"{old} to {new}")

    def _move(self, old: str, new: str) -> None:
        moving = FileEntry()

        def move(name: str, entry: FileEntry) -> None:
            if name == old:
                moving.versions, moving.removed, entry.versions = entry.versions, entry.removed, []
            elif moving.versions:
                last = max((version.version for version in entry.versions), default=0)
                entry.versions += [v._replace(name=new, version=last + v.version) for v in moving.versions]
                entry.removed = moving.removed

        change_files(self._store, [old, new], move)


def _to_rename(survey: FileSurvey, names: Iterable[str], left: Sequence[str]) -> list[str]:
    """A file that could not be cleared keeps the name by which the user is told of it."""
    free = (name for name in names if name != DEFAULT_TABLE and name not in left and not name.startswith(RESULT_PREFIX))
    return [name for name in free if survey.mentions.are_in(name)]


def _note(what: str, names: Iterable[str], advice: str = "") -> list[str]:
    distinct = list(dict.fromkeys(names))
    shown = some_of(distinct, len(distinct) if advice else _SHOWN)
    return [f"{what}: {shown}.{advice and f' {advice}.'}"] if distinct else []
