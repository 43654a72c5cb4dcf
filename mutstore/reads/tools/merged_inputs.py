"""Makes one collection of the reads of several inputs, under one header."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import InputError, some_of
from mutstore.reads.bam import _records
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.bam.header import SamHeader, header_lines
from mutstore.reads.tools.stage import ReadStage

_SIZE_AT, _CONTIG_AT, _MATE_CONTIG_AT = 0, 4, 24  # in a record

Suffixes = dict[str, str]  # what is added to each ID that another input uses for something else


class MergedInputs:
    """Contigs are matched by name. A read group or program whose ID is taken by a different one gets a suffix."""

    def __init__(self, names: Sequence[Path], headers: Sequence[SamHeader]) -> None:
        self.notes: list[str] = []
        self.header = headers[0]
        self.contig_numbers: list[Sequence[int]] = [range(len(self.header.contigs))]  # joined, by each input's own
        self._suffixes: list[dict[str, Suffixes]] = [{}]
        if len(headers) == 1:
            return
        contigs = self._contigs(names, headers)
        numbers = {name: number for number, name in enumerate(contigs)}
        self.contig_numbers = [[numbers[name] for name, _ in header.contigs] for header in headers]
        taken: dict[str, dict[str, dict[str, str]]] = {"RG": {}, "PG": {}}
        self._suffixes = [{kind: _add(lines, kind, own) for kind, lines in taken.items()} for own in headers]
        for name, suffixes in zip(names, self._suffixes, strict=True):
            if renamed := [f"{old} is now {old}{suffix}" for old, suffix in suffixes["RG"].items()]:
                self.notes.append(f"{name}: an earlier input has another read group of one ID, so {some_of(renamed)}.")
        lines = ["@HD\tVN:1.6\tSO:unsorted", *(_line("SQ", fields) for fields in contigs.values())]
        lines += [_line(kind, fields) for kind, own in taken.items() for fields in own.values()]
        lines += dict.fromkeys(line for own in headers for line in own.text.split("\n") if line.startswith("@CO"))
        self.header = SamHeader(tuple((name, int(own["LN"])) for name, own in contigs.items()), "\n".join([*lines, ""]))

    def _contigs(self, names: Sequence[Path], headers: Sequence[SamHeader]) -> dict[str, dict[str, str]]:
        """In the order of the input that has the most."""
        contigs: dict[str, dict[str, str]] = {}
        homes: dict[str, Path] = {}
        for path, header in sorted(zip(names, headers, strict=True), key=lambda both: -len(both[1].contigs)):
            stated = {line.get("SN"): line for line in header_lines(header.text, "@SQ")}
            if contigs and (new := [name for name, _ in header.contigs if name not in contigs]):
                self.notes.append(f"{path} has contigs that other inputs lack: {some_of(new)}.")
            for name, length in header.contigs:
                own = {"SN": name, "LN": ""} | stated.get(name, {}) | {"LN": str(length)}
                known, home = contigs.setdefault(name, own), homes.setdefault(name, path)
                for key, what in (("LN", "length"), ("M5", "MD5 checksum")):
                    if key in own and known.setdefault(key, own[key]).lower() != own[key].lower():
                        cause = f"the {what} of its contig {name} is {own[key]}, but {known[key]} in {home}"
                        raise InputError(path, f"{cause}. The inputs must be aligned to one reference")
        return contigs

    def stage(self, stages: Sequence[ReadStage]) -> ReadStage:
        """The reads of one input after those of the other."""
        if len(stages) == 1:
            return stages[0]
        parts = [
            stage.then(partial(_adapted, np.array([*numbers, -1], "<i4"), len(self.header.contigs), suffixes))
            for stage, numbers, suffixes in zip(stages, self.contig_numbers, self._suffixes, strict=True)
        ]

        def items() -> Iterator[tuple[Callable[[Any], ReadBatch], Any]]:
            return ((part.batch, item) for part in parts for item in part.items())

        def scan(function: Callable[[ReadBatch], Any]) -> Iterator[Any]:
            return (result for part in parts for result in part.scan(function))

        size, releases_gil = sum(part.size for part in parts), all(part.releases_gil for part in parts)
        is_costly = any(part.is_costly for part in parts)
        return ReadStage(parts[0].run, self.header, items, _batch, size, releases_gil, is_costly, scan)


def _add(taken: dict[str, dict[str, str]], kind: str, header: SamHeader) -> Suffixes:
    own = {line["ID"]: line for line in header_lines(header.text, f"@{kind}") if "ID" in line}
    suffixes: Suffixes = {}
    for name, line in own.items():
        if line.get("PP") in suffixes:
            line["PP"] += suffixes[line["PP"]]
        for suffix in (f".{n}" if n else "" for n in count()):
            renamed = line | {"ID": name + suffix}
            if not (suffix and name + suffix in own) and taken.setdefault(name + suffix, renamed) == renamed:
                suffixes |= {name: suffix} if suffix else {}
                break
    return suffixes


def _line(kind: str, fields: Mapping[str, str]) -> str:
    return "\t".join([f"@{kind}", *(f"{key}:{value}" for key, value in fields.items() if key)])


def _batch(item: tuple[Callable[[Any], ReadBatch], Any]) -> ReadBatch:
    return item[0](item[1])


def _adapted(numbers: NDArray[np.int32], contigs: int, suffixes: Mapping[str, Suffixes], batch: ReadBatch) -> ReadBatch:
    if (numbers[:-1] != np.arange(len(numbers) - 1)).any():
        data, starts = _own_copy(batch)
        _put(data, starts + _CONTIG_AT, numbers[batch.records["contig"]])
        _put(data, starts + _MATE_CONTIG_AT, numbers[batch.records["mate_contig"]])
        batch = ReadBatch.parse(data, contigs)[0]
    for tag, own in suffixes.items():
        batch = _with_suffixes(batch, contigs, tag.encode(), own) if own else batch
    return batch


def _with_suffixes(batch: ReadBatch, contigs: int, tag: bytes, suffixes: Suffixes) -> ReadBatch:
    ids = sorted(name.encode() for name in suffixes)
    which = _records.read_groups(batch.data, batch.records, ids, tag)
    if not (chosen := which >= 0).any():
        return batch
    (data, starts), rows, which = _own_copy(batch), batch.records[chosen], which[chosen]
    endings = np.array([suffixes[name.decode()].encode() for name in ids])[which]
    sizes, letters = np.strings.str_len(endings), endings.view(np.uint8)
    _put(data, starts[chosen] + _SIZE_AT, rows["size"] - 4 + sizes)
    values = _records.text_tags(batch.data, rows, tag) - rows["offset"] + starts[chosen]
    ends = values + np.array([len(name) for name in ids])[which]
    return ReadBatch.parse(np.insert(data, np.repeat(ends, sizes), letters[letters > 0]), contigs)[0]


def _own_copy(batch: ReadBatch) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The records end to end, and where each begins."""
    sizes = batch.records["size"].astype(np.int64)
    return _records.gather(batch.data, batch.records), np.cumsum(sizes) - sizes


def _put(data: NDArray[np.uint8], places: NDArray[np.int64], words: NDArray[Any]) -> None:
    data[places[:, None] + np.arange(4)] = words.astype("<i4").view(np.uint8).reshape(-1, 4)
