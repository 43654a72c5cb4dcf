"""The line of a VCF header that names its columns."""

from collections import Counter
from collections.abc import Callable, Sequence

from mutstore.errors import some_of

RECORD_BEFORE_COLUMNS = "a record comes before the #CHROM line. Put the VCF header back"

_OF_SITES = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO"]
_BEFORE_SAMPLES = [*_OF_SITES, "FORMAT"]


def columns_line(samples: Sequence[str]) -> str:
    return "\t".join([*_BEFORE_SAMPLES, *samples] if samples else _OF_SITES)


def read_columns(line: bytes, fault: Callable[[str], Exception]) -> list[str]:
    """Every column's name: the samples begin at the tenth. `fault` makes the error for a cause."""
    try:
        columns = [name.strip() for name in line.decode().rstrip().split("\t")]
    except UnicodeDecodeError:
        raise fault("the sample names are not UTF-8. Save the file again as UTF-8") from None
    if [name.upper() for name in columns[:9]] not in (_BEFORE_SAMPLES, _OF_SITES):
        raise fault(f"expected the columns {' '.join(_OF_SITES)}, separated by tabs")
    samples = columns[9:]
    if repeated := [name for name, count in Counter(samples).items() if count > 1]:
        raise fault(f"several columns are named {some_of(repeated)}. Give each sample its own name")
    if "" in samples:
        raise fault(f"column {samples.index('') + 10} has no sample name. Give it one")
    return columns
