"""The names of stored files, and the NAME:VERSION by which a user picks a version."""

import re
import unicodedata

from mutstore.errors import UsageError

DEFAULT_TABLE = "sample_metadata.tsv"
RESULT_PREFIX = "result_of_job_"

_JOB_OUTPUT = re.compile(rf"({RESULT_PREFIX}\d+)(\.vcf\.gz|\.log)", re.IGNORECASE)
_NAME_AND_VERSION = re.compile(r"(.+):([0-9]{1,18})")


def uploaded_name(name: str) -> str:
    """The name to store a file under. It changes only if it would pass for a job's output, or for NAME:VERSION."""
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise UsageError(f"the name {name!a} has a control character or is not UTF-8. Rename the file")
    if match := _JOB_OUTPUT.fullmatch(name):
        return f"{match[1]}.uploaded{match[2]}"
    if match := _NAME_AND_VERSION.fullmatch(name):
        return f"{match[1]}_{match[2]}"
    return name


def split_version(text: str) -> tuple[str, int | None]:
    """The name and the version in NAME:VERSION. A bare name has no version."""
    match = _NAME_AND_VERSION.fullmatch(text)
    return (match[1], int(match[2])) if match else (text, None)


def local_name(name: str) -> str:
    """A name that is safe to download to: it cannot lead out of the folder, as `..` or a slash would."""
    return name.replace("/", "_") if name.strip(".") else f"_{name}"
