"""Which files of a folder a load takes. docs/inputs.md states the rules."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from mutstore.errors import InputError, some_of
from mutstore.loaders.contract import LoadOptions
from mutstore.loaders.kinds import UNALIGNED, is_index, kind_of
from mutstore.loaders.raw.names import has_raw_name, named

# FASTA and tables are not taken, since a reference or a sheet looks the same.
_ENDINGS = {"alignment files": r"\.(bam|cram|sam)", "VCFs": r"\.(g?vcf|bcf)"}


def files_in(folder: Path, options: LoadOptions, notes: list[str]) -> tuple[list[Path], list[Path]]:
    """Its raw reads, and those of its alignments and VCFs that were not made from other files in it."""
    # Alignments that an earlier load saved there are its output.
    seen = {options.save_bam.resolve()} if options.save_bam else set()
    files = [path for path in _walked(folder, seen) if not is_index(path) and path.name != "_SUCCESS"]
    raw = [path for path in files if has_raw_name(path.name)]
    samples = {named(path).sample for path in raw}
    counts = {"files of raw reads": len(raw)}
    taken: list[Path] = []
    derived: list[Path] = []
    for kind, ending in _ENDINGS.items():
        own: list[Path] = []
        for path in files:
            if re.search(rf"{ending}(\.(b?gz|bz2|xz|zst))?$", path.name, re.IGNORECASE):
                (own if samples.isdisjoint(_names(path.relative_to(folder))) else derived).append(path)
        samples |= _stems(own)
        counts[kind] = len(own)
        taken += own
    if taken:
        listed = ", ".join(f"{kind} ({count:,})" for kind, count in counts.items() if count)
        notes.append(f"Taken from {folder}: {listed}.")
    if derived:
        names = some_of([path.name for path in derived], 3)
        notes.append(f"Passed over, since {folder} also has the reads that they are named for: {names}.")
    known = {*raw, *taken, *derived}
    others = [path.name for path in files if path not in known and not options.names_file(path)]
    if known and others:
        notes.append(f"Only reads and VCFs are taken from a folder, so these were passed over: {some_of(others, 3)}.")
    return raw, taken


def _names(path: Path) -> Iterator[str]:
    """Each sample that a file may be named for: P7/a_b.bam gives P7, a and a_b."""
    yield from path.parent.parts
    yield from (path.name[: mark.start()] for mark in re.finditer(r"[._ -]", path.name))


def _stems(paths: Iterable[Path]) -> set[str]:
    """P7.bam and P7.trimmed.bam could count one sample twice. Unaligned files say whose they are."""
    stems: dict[str, Path] = {}
    for path in paths:
        if (other := stems.setdefault(path.name.partition(".")[0], path)) != path and not (
            kind_of(path) is kind_of(other) is UNALIGNED
        ):
            raise InputError(path, f"it and {other} may hold the same sample. Name the files to load, not their folder")
    return set(stems)


def _walked(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Follows links, and unlike `rglob` fails at a folder that it cannot read."""
    seen.add(folder.resolve())
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(folder, f"cannot read this folder: {error.strerror}") from error
    for path in paths:
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _walked(path, seen)
