"""What a subset job reads and does. It is fixed at submit. Only a withdrawal or a purge can still change it."""

from typing import NamedTuple

from mutstore.files.versions import FileVersion

NOTE = "Note: "  # begins a line of a job's log that whoever fetches the result is shown
COUNTED = "Samples: "  # begins the line that lists them, for a result with no sample columns


class Region(NamedTuple):
    contig: str
    start: int = 1
    stop: int | None = None  # none for the contig's end


class Dimensions(NamedTuple):
    """What a source VCF holds."""

    samples: list[str]  # in column order, as the store names them
    contigs: list[str]  # those with a record, in the file's order
    records: int


class Source(NamedTuple):
    file: FileVersion
    selected: list[str]  # in column order


class Choice(NamedTuple):
    """The selected samples, and where each is read from."""

    sources: list[Source]  # by name
    built: list[str]  # loaded samples that no file holds: their VCF is built from stored calls
    version: int  # of the store, for those
    every_sample: bool  # --all-samples
    warnings: list[str]
    include_withdrawn: bool = False


class Plan(NamedTuple):
    choice: Choice
    command: str
    combine_first: bool
