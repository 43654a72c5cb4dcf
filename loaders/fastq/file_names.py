"""Reads the sample, lane and mate from the name of a FASTQ file. docs/inputs-fastq.md lists the known schemes."""

import re
from pathlib import Path
from typing import NamedTuple

_COMPRESSED = r"(?:\.(?:gz|bgz|bz2|xz|zst))?$"
_ENDING = re.compile(rf"(?:\.(?:fastq|fq|prq|qseq)(?:\.txt)?|_(?:qseq|sequence)\.txt){_COMPRESSED}", re.IGNORECASE)
_ANY_ENDING = re.compile(rf"(?:\.txt)?{_COMPRESSED}", re.IGNORECASE)
_HADOOP_PART = re.compile(rf"part-r-\d+{_COMPRESSED}")
_QSEQ = re.compile(r"(s_\d+)_\d_\d+")
# MinKNOW's names, such as FAQ12345_pass_barcode01_1a2b3c4d_0.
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
# As in P7_R1_001. The last marker counts, since a sample may itself be called R1.
_MARKED_MATE = re.compile(
    r"(?P<stem>.+)[._-](?P<kind>R|I|read)(?P<mate>[1-4])(?:_(?P<chunk>\d{3}))?(?P<rest>[._-].*)?", re.IGNORECASE
)
# As in SRR123_1, or Trimmomatic's P7_1P.
_BARE_NUMBER = re.compile(
    r"(?P<stem>.+?)[._](?P<mate>[1-9]\d{0,8})"
    r"(?P<rest>[PU]|_(?:val|unpaired)_[12]|[._](?:trim|clean|filt|paired|unpaired)[a-z]*)?"
)
# As in Illumina's P7_S3_L001.
_SAMPLE_AND_LANE = re.compile(r"(?P<sample>.+?)(?:_(?P<number>S\d+)(?=_L\d{3}$|$))?(?:_(?P<lane>L\d{3}))?")
_FAILED_FOLDERS = {"fail", "fastq_fail"}
_VERDICT_FOLDERS = {"pass", "fastq_pass", *_FAILED_FOLDERS}
_UNASSIGNED = "reads of no barcode"


class FastqName(NamedTuple):
    """What the path of one file says."""

    path: Path
    sample: str
    # The rest of the name, such as the run. Files of one sample that differ in it may be two samples, or copies.
    origin: str = ""
    lane: str = ""
    chunk: str = ""  # where a lane is split into several files
    mate: int = 0  # 0 if the name does not say
    name_with_number: str = ""  # for x_1.fastq, x_1: the name to use if the 1 proves not to be a mate's number
    passed_over: str = ""  # why these are no sample's reads, such as "index reads"


def has_fastq_name(name: str) -> bool:
    return bool(_ENDING.search(name) or _HADOOP_PART.fullmatch(name))


def is_barcode_folder(name: str) -> bool:
    return bool(_BARCODE.fullmatch(name))


def parse_fastq_name(path: Path) -> FastqName:
    ending = _ENDING.search(path.name) or _ANY_ENDING.search(path.name)
    stem = path.name[: ending.start() if ending else None] or path.name
    folder = path.absolute().parent
    if _HADOOP_PART.fullmatch(path.name):
        return FastqName(path, _ENDING.sub("", folder.name), str(folder), chunk=stem)
    if "qseq" in path.name.lower() and (qseq := _QSEQ.fullmatch(stem)):
        return FastqName(path, qseq[1], str(folder), chunk=stem)
    marked = _MARKED_MATE.fullmatch(stem)
    return _nanopore_name(path, stem, folder, bool(marked)) or _illumina_name(path, stem, marked)


def _illumina_name(path: Path, stem: str, marked: re.Match[str] | None) -> FastqName:
    """Also for any name without a scheme. `marked` is the match of a mate's marker, such as R1."""
    mate = marked or _BARE_NUMBER.fullmatch(stem)
    parts = _SAMPLE_AND_LANE.fullmatch(mate["stem"] if mate else stem)
    assert parts
    # Trim Galore repeats the mate's number after it.
    rest = re.sub(r"_val_[12]|(?<=_unpaired)_[12]", "", mate["rest"] or "") if mate else ""
    if marked and re.search(r"\d", rest):  # as in R1_day7, where R1 is a replicate or the day tells samples apart
        sample = marked["stem"] + rest
        rest = ""
    else:
        sample = parts["sample"] if marked or parts["lane"] else parts.group()
    passed_over = _UNASSIGNED if _NO_BARCODE.fullmatch(sample) else ""
    if marked and marked["kind"] in "Ii":
        # I1 marks index reads only in a name of Illumina's, or beside an R1. Otherwise it is part of the name.
        first_reads = f"{path.name[: marked.start('kind')]}R1{path.name[marked.end('mate') :]}"
        if not (parts["number"] or parts["lane"] or path.with_name(first_reads).exists()):
            return FastqName(path, stem)
        passed_over = "index reads"
    return FastqName(
        path,
        sample,
        origin=f"{parts['number'] or ''} {rest}",
        lane=parts["lane"] or "",
        chunk=(marked["chunk"] or "") if marked else "",
        mate=int(mate["mate"]) if mate else 0,
        name_with_number=stem if mate and not marked else "",
        passed_over=passed_over,
    )


def _nanopore_name(path: Path, stem: str, folder: Path, has_marked_mate: bool) -> FastqName | None:
    """None unless the name is MinKNOW's or Guppy's, or the file lies in a barcode's folder."""
    match = _NANOPORE.fullmatch(stem)
    if match and (match["verdict"] or _BARCODE.fullmatch(match["alias"] or "")):
        alias = match["alias"]
    else:
        alias = None
        match = _NANOPORE_RUN.fullmatch(stem)

    if alias:
        sample = alias
    elif is_barcode_folder(folder.name) and not has_marked_mate:
        sample = folder.name
    elif match and (match["cell"] or folder.name in _VERDICT_FOLDERS):
        sample = match["cell"] or match["run"][:8]
    elif match:  # Guppy's names do not tell barcodes apart, so the folder's name is used
        sample = folder.name
    else:
        return None

    if (match and match["verdict"] in ("fail", "skip")) or _FAILED_FOLDERS & set(folder.parts[-2:]):
        passed_over = "failed reads"
    else:
        passed_over = _UNASSIGNED if sample == "unclassified" else ""
    origin = match["run"] if match else re.sub(r"\d+$", "", stem)
    if not alias:  # only an alias shows that files in different folders are of one barcode
        origin += f" {folder}"
    return FastqName(path, sample, origin, chunk=stem, passed_over=passed_over)
