"""Gives a tag one type in all the files to be combined. bcftools would read one file's bytes as another's type."""

import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from typing import BinaryIO

from mutstore.subset.vcf_header import Header

_WIDENING = ["Integer", "Float", "Character", "String"]
_DECLARATION = re.compile(rb"##(INFO|FORMAT)=<(?:[^\"]*?,)?ID=([^,>]+)")
_TYPE = re.compile(rb"(?<=[<,]Type=)\w+")

Types = dict[str, str]  # by tag, as in FORMAT/DP


def types_in(header: Header) -> Types:
    declared = ((_tag(line), _TYPE.search(line)) for line in header.meta)
    return {tag: found[0].decode() for tag, found in declared if tag and found and found[0].decode() in _WIDENING}


def widenings(files: Sequence[Types]) -> list[Types]:
    """For each file, the tags that another file gives a wider type."""
    widest: defaultdict[str, str] = defaultdict(lambda: _WIDENING[0])
    for types in files:
        for tag, kind in types.items():
            widest[tag] = max(widest[tag], kind, key=_WIDENING.index)
    return [{tag: widest[tag] for tag, kind in types.items() if kind != widest[tag]} for types in files]


def retype(source: BinaryIO, sink: BinaryIO, types: Types) -> None:
    """A step that copies VCF text with other types in its header."""
    while (line := source.readline()).startswith(b"##"):
        kind = types.get(_tag(line))
        sink.write(_TYPE.sub(kind.encode(), line, 1) if kind else line)
    sink.write(line)
    shutil.copyfileobj(source, sink)


def _tag(line: bytes) -> str:
    found = _DECLARATION.match(line)
    return b"/".join(found.groups()).decode(errors="replace") if found else ""
