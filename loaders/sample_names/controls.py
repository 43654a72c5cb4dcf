"""Tells apart the controls of several runs in one load: run1/NTC.bam and run2/NTC.bam are NTC~run1 and NTC~run2."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from mutstore.formats.control_marks import kind_by_name


def controls_by_run(samples: Mapping[Path, str]) -> dict[Path, str]:
    """New names for the files of those controls that several runs have. `samples` has each file's sample.

    Folders are runs if they have the same control and mostly other samples. A pipeline's steps have the same samples.
    """
    paths_of = defaultdict(list)
    for path, name in samples.items():
        paths_of[name].append(path)
    renamed: dict[Path, str] = {}
    for name, paths in paths_of.items():
        if len(paths) < 2 or not kind_by_name(name):
            continue
        parts = [path.absolute().parent.parts for path in paths]
        depth = next((at for at, level in enumerate(zip(*parts, strict=False)) if len(set(level)) > 1), None)
        if depth is None:
            continue
        fellows: dict[tuple[str, ...], set[str]] = {folder[: depth + 1]: set() for folder in parts}
        for path, other in samples.items():
            if (folder := path.absolute().parts[: depth + 1]) in fellows and other and not kind_by_name(other):
                fellows[folder].add(other)
        sizes = list(map(len, fellows.values()))
        repeats = sum(sizes) - len(set().union(*fellows.values()))
        if 2 * repeats < min(sizes):
            renamed |= {path: f"{name}~{folder[depth]}" for path, folder in zip(paths, parts, strict=True)}
    return renamed
