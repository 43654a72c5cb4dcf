"""What the usual name of a file of raw reads says about it. docs/inputs-fastq.md lists the forms."""

import re
from pathlib import Path
from typing import NamedTuple

_COMPRESSED = r"(?:\.(?:gz|bgz|bz2|xz|zst))?$"
_ENDING = re.compile(rf"(?:\.(?:fastq|fq|prq|qseq)(?:\.txt)?|_(?:qseq|sequence)\.txt){_COMPRESSED}", re.IGNORECASE)
_ANY_ENDING = re.compile(rf"(?:\.txt)?{_COMPRESSED}", re.IGNORECASE)
_PART = re.compile(rf"part-r-\d+{_COMPRESSED}")
_QSEQ = re.compile(r"(s_\d+)_\d_\d+")
_NANOPORE = re.compile(
    r"(?P<cell>[^_]+)_(?:(?P<verdict>pass|fail|skip)_)?(?:(?P<alias>.+?)_)??(?P<run>[0-9a-f]{8})(?:_[0-9a-f]{8})?_\d+"
)
# Guppy's names, and MinKNOW's without a verdict or a barcode.
_NANOPORE_RUN = re.compile(
    r"(?:fastq_runid|(?P<cell>[A-Z]{3}\d{3,5}))(?:_(?P<verdict>pass|fail|skip))?"
    r"_(?P<run>[0-9a-f]{8}(?:[0-9a-f]{32})?)(?:_[0-9a-f]{8})?(?:_\d+){1,2}"
)
_BARCODE = re.compile(r"barcode\d+|unclassified")
_NO_BARCODE = re.compile(r"(?:lane\d_)?Undetermined|(?:.+_)?(?:unclassified|undecoded)")
# The last marker counts, since a sample may itself be called R1.
_MARKED = re.compile(
    r"(?P<stem>.+)[._-](?P<kind>R|I|read)(?P<mate>[1-4])(?:_(?P<chunk>\d{3}))?(?P<rest>[._-].*)?", re.IGNORECASE
)
_NUMBERED = re.compile(
    r"(?P<stem>.+?)[._](?P<mate>[1-9]\d{0,8})"
    r"(?P<rest>[PU]|_(?:val|unpaired)_[12]|[._](?:trim|clean|filt|paired|unpaired)[a-z]*)?"
)
_PLACE = re.compile(r"(?P<sample>.+?)(?:_(?P<number>S\d+)(?=_L\d{3}$|$))?(?:_(?P<lane>L\d{3}))?")
_FAILED_FOLDERS = {"fail", "fastq_fail"}
_VERDICT_FOLDERS = {"pass", "fastq_pass", *_FAILED_FOLDERS}
_UNASSIGNED = "reads of no barcode"


class FastqName(NamedTuple):
    path: Path
    sample: str
    origin: str = ""  # files of one sample that differ in this may be two samples, or two copies of the reads
    lane: str = ""
    chunk: str = ""
    mate: int = 0  # 0 if the name does not say
    unmarked: str = ""  # the sample, if the mate's number has no R and so may be part of its name
    aside: str = ""  # why it is no sample's reads


def has_fastq_name(name: str) -> bool:
    return bool(_ENDING.search(name) or _PART.fullmatch(name))


def is_barcode_folder(name: str) -> bool:
    return bool(_BARCODE.fullmatch(name))


def parse_fastq_name(path: Path) -> FastqName:
    ending = _ENDING.search(path.name) or _ANY_ENDING.search(path.name)
    stem, folder = path.name[: ending.start() if ending else None] or path.name, path.absolute().parent
    if _PART.fullmatch(path.name):
        return FastqName(path, _ENDING.sub("", folder.name), str(folder), chunk=stem)
    if qseq := _QSEQ.fullmatch(stem) if "qseq" in path.name.lower() else None:
        return FastqName(path, qseq[1], str(folder), chunk=stem)
    marked = _MARKED.fullmatch(stem)
    if nanopore := _nanopore(path, stem, folder, bool(marked)):
        return nanopore
    found = marked or _NUMBERED.fullmatch(stem)
    place = _PLACE.fullmatch(found["stem"] if found else stem)
    assert place
    rest = re.sub(r"_val_[12]|(?<=_unpaired)_[12]", "", found["rest"] or "") if found else ""
    if marked and re.search(r"\d", rest):  # as in R1_day7, where R1 is a replicate or the day tells samples apart
        name, rest = marked["stem"] + rest, ""
    else:
        name = place["sample"] if marked or place["lane"] else place[0]
    aside = _UNASSIGNED if _NO_BARCODE.fullmatch(name) else ""
    if marked and marked["kind"] in "Ii":
        first_reads = f"{path.name[: marked.start('kind')]}R1{path.name[marked.end('mate') :]}"
        if not (place["number"] or place["lane"] or path.with_name(first_reads).exists()):
            return FastqName(path, stem)
        aside = "index reads"
    chunk, mate = marked["chunk"] or "" if marked else "", int(found["mate"]) if found else 0
    origin = f"{place['number'] or ''} {rest}"
    return FastqName(path, name, origin, place["lane"] or "", chunk, mate, stem if found and not marked else "", aside)


def _nanopore(path: Path, stem: str, folder: Path, is_marked: bool) -> FastqName | None:
    found = _NANOPORE.fullmatch(stem)
    found = found if found and (found["verdict"] or _BARCODE.fullmatch(found["alias"] or "")) else None
    alias = found["alias"] if found else None
    found = found or _NANOPORE_RUN.fullmatch(stem)
    if alias:
        sample = alias
    elif is_barcode_folder(folder.name) and not is_marked:
        sample = folder.name
    elif found and (found["cell"] or folder.name in _VERDICT_FOLDERS):
        sample = found["cell"] or found["run"][:8]
    elif found:  # Guppy's names tell no barcodes apart, so a folder that was renamed must
        sample = folder.name
    else:
        return None
    failed = (found and found["verdict"] in ("fail", "skip")) or _FAILED_FOLDERS & set(folder.parts[-2:])
    aside = "failed reads" if failed else _UNASSIGNED if sample == "unclassified" else ""
    # Only an alias shows that files in different folders are of one barcode.
    origin = (found["run"] if found else re.sub(r"\d+$", "", stem)) + ("" if alias else f" {folder}")
    return FastqName(path, sample, origin, chunk=stem, aside=aside)
