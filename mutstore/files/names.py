"""The names of stored files."""

import re
import unicodedata

from mutstore.errors import UsageError

DEFAULT_TABLE = "sample_metadata.tsv"
RESULT_PREFIX = "result_of_job_"

_OF_A_JOB = re.compile(rf"({RESULT_PREFIX}\d+)(\.vcf\.gz|\.log)", re.IGNORECASE)
_VERSIONED = re.compile(r"(.+):([0-9]{1,18})")


def uploaded_name(name: str) -> str:
    """The name as it is, unless it would read as NAME:VERSION or pass for what a job wrote."""
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise UsageError(f"the name {name!a} has a control character or is not UTF-8. Rename the file")
    if own := _OF_A_JOB.fullmatch(name):
        return f"{own[1]}.uploaded{own[2]}"
    return f"{versioned[1]}_{versioned[2]}" if (versioned := _VERSIONED.fullmatch(name)) else name


def split_version(text: str) -> tuple[str, int | None]:
    return (versioned[1], int(versioned[2])) if (versioned := _VERSIONED.fullmatch(text)) else (text, None)


def local_name(name: str) -> str:
    """One step of a path, whatever the store holds."""
    return name.replace("/", "_") if name.strip(".") else f"_{name}"
