"""Takes samples out of the stored files and the results of jobs. The caller holds the lease.

Each file changes all at once, and what is left to do is found from the files themselves. So the work can be stopped
anywhere and run again. A result is replaced before the VCF that it was made from, since only that VCF tells which
alleles the purged samples alone carried.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from mutstore.admin.purge.jobs import affected_jobs, break_off_uploads, redact_jobs, stop_jobs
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

_NAMES_SHOWN = 20
_REWRITING = (FileAction.CUT_VCF, FileAction.CUT_TABLE, FileAction.BLANK_LOG)
_UNREWRITABLE = "mention the samples and cannot be rewritten"
_REMEDY = "Upload a copy without them under another name, take these out with `mutstore files rm`, and purge again"

FileActions = Sequence[tuple[FileVersion, FileAction]]


def preview_files(survey: FileSurvey, actions: FileActions) -> list[str]:
    """Notes that say what a purge would do to files and jobs."""

    def named(*kinds: FileAction) -> list[str]:
        return [version.name for version, action in actions if action in kinds]

    deleted = {(version.name, version.version) for version, action in actions if action is FileAction.DELETE}
    entries = read_files(survey.store).items()
    staying = [
        name for name, entry in entries if any((name, version.version) not in deleted for version in entry.versions)
    ]
    changing = {version.content.id for version, action in actions if action is not FileAction.LEAVE}
    return [
        *_note("Stored files to rewrite", named(*_REWRITING)),
        *_note("Results to clear of variants that only they carried", named(FileAction.CHECK_RESULT)),
        *_note("Stored files to delete", named(FileAction.DELETE)),
        *_note("Stored files to rename", _to_rename(survey, staying, named(FileAction.LEAVE))),
        *_note("Jobs to stop", map(str, affected_jobs(survey.store, survey.mentions, changing))),
        *_note(f"Stored files that {_UNREWRITABLE}", named(FileAction.LEAVE), _REMEDY),
    ]


class FilePurge:
    """Carries out a survey's actions, and remembers what it did for the report."""

    def __init__(self, survey: FileSurvey, progress: Progress) -> None:
        self._survey = survey
        self._store = survey.store
        self._progress = progress
        self._private_alleles = PrivateAlleles()
        self._report: defaultdict[str, list[str]] = defaultdict(list)  # names, under the words for what was done
        self._unrewritable: list[str] = []

    def close(self) -> None:
        self._private_alleles.close()

    def run(self) -> None:
        """Repeats until nothing is left to do. Jobs and uploads need no lease, so they may add files meanwhile."""
        store = self._store
        survey = self._survey
        while True:
            self._report["Uploads that were broken off, and must be run again"] += break_off_uploads(store)
            stopped = self._stop_jobs([])
            actions = survey.plan_actions()
            if self._stop_jobs(actions):
                stopped = True
                actions = survey.plan_actions()  # one of those jobs may have just ended with a result
            self._carry_out(actions)
            if not (actions or stopped):
                break
        self._rename_files()
        redact_jobs(store, survey.log_mentions)
        owners = store.read_entries(OWNERS).items()
        put_entries(store, OWNERS, {blob: None for blob, owner in owners if owner in survey.mentions.names})
        erase_from_withdrawal_lists(store, survey.mentions.names, survey.log_mentions.blanked)

    def notes(self) -> list[str]:
        notes = [note for what, names in self._report.items() for note in _note(what, names)]
        return notes + _note(f"Warning: stored files that {_UNREWRITABLE}", self._unrewritable, _REMEDY)

    def _stop_jobs(self, actions: FileActions) -> bool:
        """Stops the jobs that name the samples or read a file that is to change. Returns whether there were any."""
        changing = {version.content.id for version, action in actions if action is not FileAction.LEAVE}
        ids = affected_jobs(self._store, self._survey.mentions, changing)
        stop_jobs(self._store, ids)
        self._report["Jobs that were stopped, and must be submitted again"] += map(str, ids)
        return bool(ids)

    def _carry_out(self, actions: FileActions) -> None:
        # Versions that share a content share its rewritten form too.
        todo = {version.content.id: (version, action) for version, action in actions if action is not FileAction.DELETE}
        # Uploaded VCFs, which have `dimensions`, are rewritten first, to learn the private alleles, and replaced last.
        in_order = sorted(todo.values(), key=lambda item: not item[0].dimensions)
        sources: list[tuple[FileVersion, FileVersion]] = []
        with self._progress.task("Rewriting stored files") as advance:
            for done, (old, action) in enumerate(in_order, 1):
                new = self._rewrite(old, action)
                self._survey.cleared.add((new or old).content.id)
                if new and old.dimensions:
                    sources.append((old, new))
                elif new:
                    self._replace(old, new)
                advance(done / len(todo))
        for old, new in sources:
            self._replace(old, new)
        # Files are deleted last, since only they tell a second try which file names to take out of logs and errors.
        redact_jobs(self._store, self._survey.log_mentions)
        self._delete([version for version, action in actions if action is FileAction.DELETE])
        sweep_blobs(self._store)

    def _delete(self, versions: Sequence[FileVersion]) -> None:
        ids = {version.content.id for version in versions}

        def drop(_: str, entry: FileEntry) -> None:
            entry.drop([version for version in entry.versions if version.content.id in ids])

        names = list(dict.fromkeys(version.name for version in versions))
        change_files(self._store, names, drop)
        self._report["Stored files that were deleted"] += names

    def _rewrite(self, old: FileVersion, action: FileAction) -> FileVersion | None:
        """Stores a purged copy of the file, without listing it yet. None if there is no copy to list.

        A file that cannot be rewritten is deleted if the user has removed it, and reported otherwise.
        """
        try:
            if action is not FileAction.LEAVE:
                with local_copy(self._store, old) as path:
                    file = self._write_purged_copy(old, action, path)
                    return file and write_unlisted(self._store, [file])[0]
        except InputError as error:
            self._progress.say(f"{old.name}:{old.version} cannot be rewritten: {error.cause}")
        if read_files(self._store, [old.name]).get(old.name, FileEntry()).removed:
            self._delete([old])
        else:
            self._unrewritable.append(old.name)
        return None

    def _write_purged_copy(self, old: FileVersion, action: FileAction, path: Path) -> NewFile | None:
        """Writes the copy beside `path`. None for a result that turns out to need no change."""
        mentions = self._survey.mentions
        private = self._private_alleles
        copy = path.with_name(f"copy{Path(old.name).suffix}")
        if action is FileAction.BLANK_LOG:
            copy.write_text(self._survey.log_mentions.blanked(path.read_text("utf-8", "replace")), "utf-8")
        elif action is FileAction.CUT_TABLE:
            rows = find_rows(path, mentions, self._survey.others)
            assert rows, "the survey found them"
            copy_without_rows(path, copy, rows, mentions.unmistakable())
        elif old.is_result:
            if not purge_vcf(path, copy, mentions.names, mentions, is_suspect=private.holds):
                return None
        else:
            renamed = read_summaries(self._store, [old])[0].renamed
            # A load may have given a column's sample another name than the file has for it.
            columns = mentions.names - renamed.keys()
            columns |= {column for column, name in renamed.items() if name in mentions.names}
            purge_vcf(path, copy, columns, mentions, on_removed=private.add)
            return prepare_file(copy, old.name, path.parent, renamed)._replace(name=old.name)
        return NewFile(old.name, copy, is_result=old.is_result)

    def _replace(self, old: FileVersion, new: FileVersion) -> None:
        """Puts the new content in every version that had the old one. Each keeps its number and date."""

        def replace(_: str, entry: FileEntry) -> None:
            sharing = [version for version in entry.versions if version.content == old.content]
            fresh = [version._replace(content=new.content, dimensions=new.dimensions) for version in sharing]
            if fresh:
                entry.adopt(fresh[0])
                entry.drop(sharing)
                entry.versions = sorted(entry.versions + fresh[1:])
            else:  # an earlier try has done it, or the file has expired: leave the new blobs to be swept
                entry.loose = [loose._replace(writer="") if loose.blob in new.blobs else loose for loose in entry.loose]

        if owner := self._store.read_entries(OWNERS, [old.content.id]):
            put_entries(self._store, OWNERS, {new.content.id: owner[old.content.id]})
        change_files(self._store, [old.name], replace)
        self._report["Stored files that were rewritten"].append(old.name)

    def _rename_files(self) -> None:
        """Replaces the samples' names in the names of files with "purged", "purged2" and so on."""
        taken = {name for name, entry in read_files(self._store).items() if entry.versions}
        for old in _to_rename(self._survey, sorted(taken), self._unrewritable):
            stand_ins = ("purged" if number == 1 else f"purged{number}" for number in count(1))
            candidates = (self._survey.mentions.blanked(old, word) for word in stand_ins)
            new = next(name for name in candidates if name not in taken)
            taken.add(new)
            self._move(old, new)
            self._report["Stored files that were renamed"].append(f"{old} to {new}")

    def _move(self, old: str, new: str) -> None:
        moving = FileEntry()

        def move(name: str, entry: FileEntry) -> None:
            if name == old:
                moving.versions = entry.versions
                moving.removed = entry.removed
                entry.versions = []
            elif moving.versions:
                last = max((version.version for version in entry.versions), default=0)
                entry.versions += [
                    version._replace(name=new, version=last + version.version) for version in moving.versions
                ]
                entry.removed = moving.removed

        change_files(self._store, [old, new], move)


def _to_rename(survey: FileSurvey, names: Iterable[str], left: Sequence[str]) -> list[str]:
    """The names that mention a sample. A file in `left` keeps its name, since the user is told to remove it by that."""
    renamable = (
        name for name in names if name != DEFAULT_TABLE and name not in left and not name.startswith(RESULT_PREFIX)
    )
    return [name for name in renamable if survey.mentions.are_in(name)]


def _note(what: str, names: Iterable[str], advice: str = "") -> list[str]:
    """One note that lists the names, or none. With advice the user must act on each, so all are shown."""
    distinct = list(dict.fromkeys(names))
    if not distinct:
        return []
    if advice:
        return [f"{what}: {some_of(distinct, len(distinct))}. {advice}."]
    return [f"{what}: {some_of(distinct, _NAMES_SHOWN)}."]
