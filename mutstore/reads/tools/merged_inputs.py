"""Puts the reads of several inputs under one header, renumbering contigs and renaming read groups as needed."""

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

_SIZE_AT, _CONTIG_AT, _MATE_CONTIG_AT = 0, 4, 24  # offsets of fields in a BAM record

Suffixes = dict[str, str]  # by ID, the suffix that it gets because an earlier input uses it for something else


class MergedInputs:
    """Contigs are matched by name. A read group or program whose ID is taken by a different one gets a suffix."""

    def __init__(self, names: Sequence[Path], headers: Sequence[SamHeader]) -> None:
        self.notes: list[str] = []
        self.header = headers[0]
        # For each input, the number in the common header of each of its contigs.
        self.contig_numbers: list[Sequence[int]] = [range(len(self.header.contigs))]
        self._suffixes: list[dict[str, Suffixes]] = [{}]  # for each input, by tag: RG or PG
        if len(headers) == 1:
            return
        contigs = self._merge_contigs(names, headers)
        numbers = {name: number for number, name in enumerate(contigs)}
        self.contig_numbers = [[numbers[name] for name, _ in header.contigs] for header in headers]
        taken: dict[str, dict[str, dict[str, str]]] = {"RG": {}, "PG": {}}  # header lines, by tag and ID
        self._suffixes = [
            {kind: _add_header_lines(lines, kind, header) for kind, lines in taken.items()} for header in headers
        ]
        for name, suffixes in zip(names, self._suffixes, strict=True):
            if renamed := [f"{old} is now {old}{suffix}" for old, suffix in suffixes["RG"].items()]:
                self.notes.append(f"{name}: an earlier input has another read group of one ID, so {some_of(renamed)}.")
        lines = ["@HD\tVN:1.6\tSO:unsorted", *(_header_line("SQ", fields) for fields in contigs.values())]
        lines += [_header_line(kind, fields) for kind, by_id in taken.items() for fields in by_id.values()]
        comments = (line for header in headers for line in header.text.split("\n") if line.startswith("@CO"))
        lines += dict.fromkeys(comments)
        self.header = SamHeader(
            tuple((name, int(fields["LN"])) for name, fields in contigs.items()), "\n".join([*lines, ""])
        )

    def _merge_contigs(self, names: Sequence[Path], headers: Sequence[SamHeader]) -> dict[str, dict[str, str]]:
        """The @SQ fields of each contig, in the order of the input that has the most contigs."""
        contigs: dict[str, dict[str, str]] = {}
        first_seen_in: dict[str, Path] = {}
        for path, header in sorted(zip(names, headers, strict=True), key=lambda both: -len(both[1].contigs)):
            stated = {line.get("SN"): line for line in header_lines(header.text, "@SQ")}
            if contigs and (new := [name for name, _ in header.contigs if name not in contigs]):
                self.notes.append(f"{path} has contigs that other inputs lack: {some_of(new)}.")
            for name, length in header.contigs:
                fields = {"SN": name, "LN": ""} | stated.get(name, {}) | {"LN": str(length)}
                known = contigs.setdefault(name, fields)
                first_path = first_seen_in.setdefault(name, path)
                for key, what in (("LN", "length"), ("M5", "MD5 checksum")):
                    if key in fields and known.setdefault(key, fields[key]).lower() != fields[key].lower():
                        cause = f"the {what} of its contig {name} is {fields[key]}, but {known[key]} in {first_path}"
                        raise InputError(path, f"{cause}. The inputs must be aligned to one reference")
        return contigs

    def stage(self, stages: Sequence[ReadStage]) -> ReadStage:
        """The reads of one input after those of the other."""
        if len(stages) == 1:
            return stages[0]
        parts = [
            stage.then(partial(_adapt_batch, np.array([*numbers, -1], "<i4"), len(self.header.contigs), suffixes))
            for stage, numbers, suffixes in zip(stages, self.contig_numbers, self._suffixes, strict=True)
        ]

        def items() -> Iterator[tuple[Callable[[Any], ReadBatch], Any]]:
            return ((part.batch, item) for part in parts for item in part.items())

        def scan(function: Callable[[ReadBatch], Any]) -> Iterator[Any]:
            return (result for part in parts for result in part.scan(function))

        size = sum(part.size for part in parts)
        releases_gil = all(part.releases_gil for part in parts)
        is_costly = any(part.is_costly for part in parts)
        return ReadStage(parts[0].run, self.header, items, _batch_of_item, size, releases_gil, is_costly, scan)


def _add_header_lines(taken: dict[str, dict[str, str]], kind: str, header: SamHeader) -> Suffixes:
    """Adds one input's @RG or @PG lines to `taken`. A line that equals an earlier one is shared with it."""
    lines = {line["ID"]: line for line in header_lines(header.text, f"@{kind}") if "ID" in line}
    suffixes: Suffixes = {}
    for name, line in lines.items():
        if line.get("PP") in suffixes:  # the program before this one was renamed
            line["PP"] += suffixes[line["PP"]]
        for suffix in (f".{n}" if n else "" for n in count()):
            renamed = line | {"ID": name + suffix}
            if not (suffix and name + suffix in lines) and taken.setdefault(name + suffix, renamed) == renamed:
                if suffix:
                    suffixes[name] = suffix
                break
    return suffixes


def _header_line(kind: str, fields: Mapping[str, str]) -> str:
    return "\t".join([f"@{kind}", *(f"{key}:{value}" for key, value in fields.items() if key)])


def _batch_of_item(item: tuple[Callable[[Any], ReadBatch], Any]) -> ReadBatch:
    batch_of, inner_item = item
    return batch_of(inner_item)


def _adapt_batch(
    numbers: NDArray[np.int32], contigs: int, suffixes: Mapping[str, Suffixes], batch: ReadBatch
) -> ReadBatch:
    """Rewrites one input's records for the common header. `numbers` ends in -1, for reads on no contig."""
    if (numbers[:-1] != np.arange(len(numbers) - 1)).any():
        data, starts = _writable_copy(batch)
        _put_int32(data, starts + _CONTIG_AT, numbers[batch.records["contig"]])
        _put_int32(data, starts + _MATE_CONTIG_AT, numbers[batch.records["mate_contig"]])
        batch = ReadBatch.parse(data, contigs)[0]
    for tag, of_tag in suffixes.items():
        if of_tag:
            batch = _with_suffixes(batch, contigs, tag.encode(), of_tag)
    return batch


def _with_suffixes(batch: ReadBatch, contigs: int, tag: bytes, suffixes: Suffixes) -> ReadBatch:
    """Appends its suffix to each RG or PG value that was renamed, in all records at once."""
    ids = sorted(name.encode() for name in suffixes)
    id_numbers = _records.read_groups(batch.data, batch.records, ids, tag)
    is_renamed = id_numbers >= 0
    if not is_renamed.any():
        return batch
    data, starts = _writable_copy(batch)
    rows, starts, id_numbers = batch.records[is_renamed], starts[is_renamed], id_numbers[is_renamed]
    endings = np.array([suffixes[name.decode()].encode() for name in ids])[id_numbers]
    sizes = np.strings.str_len(endings)
    letters = endings.view(np.uint8)  # padded with zeros
    _put_int32(data, starts + _SIZE_AT, rows["size"] - 4 + sizes)  # a record's size field does not count itself
    value_starts = _records.text_tags(batch.data, rows, tag) - rows["offset"] + starts
    value_ends = value_starts + np.array([len(name) for name in ids])[id_numbers]
    return ReadBatch.parse(np.insert(data, np.repeat(value_ends, sizes), letters[letters > 0]), contigs)[0]


def _writable_copy(batch: ReadBatch) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The records end to end, and where each begins."""
    sizes = batch.records["size"].astype(np.int64)
    return _records.gather(batch.data, batch.records), np.cumsum(sizes) - sizes


def _put_int32(data: NDArray[np.uint8], places: NDArray[np.int64], words: NDArray[Any]) -> None:
    data[places[:, None] + np.arange(4)] = words.astype("<i4").view(np.uint8).reshape(-1, 4)
