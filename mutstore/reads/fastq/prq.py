"""Writes paired reads as a folder of prq parts."""

import glob
import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from mutstore.engine.parts import Keeper, Part
from mutstore.engine.shuffle import Bucket
from mutstore.errors import InputError, UsageError
from mutstore.formats.output_files import atomic_folder
from mutstore.reads.fastq._pairing import by_hash
from mutstore.reads.fastq.files import RawFile
from mutstore.reads.fastq.pairing import Pairer, paired
from mutstore.reads.fastq.rules import Counters, PairingRules
from mutstore.reads.tools.stage import ToolRun

_ORPHANS_NAMED = 10


def input_files(inputs: Iterable[str]) -> list[Path]:
    """The files that names, folders and patterns stand for."""
    found: dict[Path, Path] = {}
    for given in inputs:
        matches = [given] if os.path.exists(given) else sorted(glob.glob(given))
        files = [
            file for match in map(Path, matches) if match == Path(given) or _is_shown(match) for file in _in(match)
        ]
        if not files:
            raise InputError(given, "it holds no file to read" if matches else "no file matches")
        for file in files:
            if file.resolve() in found:
                raise UsageError(f"{file} is given twice, and its reads would count twice")
            found[file.resolve()] = file
    return list(found.values())


def _is_shown(path: Path) -> bool:
    return not path.name.startswith(("_", "."))


def _in(path: Path) -> list[Path]:
    files = sorted(filter(_is_shown, path.iterdir())) if path.is_dir() else [path]
    for folder in filter(Path.is_dir, files):
        raise InputError(folder, f"a folder inside an input folder is not read. To read it too, give '{path}/*'")
    return files


def write_prq(run: ToolRun, files: Sequence[RawFile], rules: PairingRules, output: Path, parts: int = 1) -> Counters:
    counted: list[Counters] = []
    orphans: list[str] = []
    _check_new(output)
    with atomic_folder(output) as draft:
        paths = [draft / f"part-r-{part:05}" for part in range(parts)]
        for path in paths:
            path.touch()
        reads = paired(run, files, rules)
        deal = partial(_dealt, run.engine.keeper(run.scratch), Pairer(tuple(files), rules), parts)
        results = run.engine.map(deal, reads.items(), releases_gil=True)
        with run.progress.task("Pairing") as report:
            for texts, counters, own_orphans in results:
                for part, text in texts.items():
                    with paths[part].open("ab") as file:
                        text.append_to(file)
                counted.append(counters)
                orphans += own_orphans[: _ORPHANS_NAMED - len(orphans)]
                report(len(counted) / reads.item_count)
        _check_new(output)  # one made meanwhile would be replaced
    total = Counters.total(counted)
    if total.unpaired > len(orphans):
        orphans.append(f"{total.unpaired - len(orphans):,} more reads have no mate, and are dropped")
    run.notes += [f"Warning: {doubt}" for doubt in reads.encoding_doubts + orphans]
    return total


def _dealt(keep: Keeper, lines: Pairer, parts: int, item: Bucket) -> tuple[dict[int, Part], Counters, list[str]]:
    text, counters, orphans = lines.with_orphans(item)
    texts = by_hash(text, parts) if parts > 1 else {0: text}
    return {part: keep(own) for part, own in texts.items()}, counters, orphans


def _check_new(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already. The last argument names a new folder for the output")
