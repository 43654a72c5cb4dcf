"""Recognises the placeholders, such as SAMPLE, that variant callers write when they were not told a sample's name."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from mutstore.errors import some_of

_GENERIC_NAMES = frozenset({"", "sample", "unknown", "default"})


def is_generic(name: str) -> bool:
    return name.lower() in _GENERIC_NAMES


def generic_name_warnings(files: Iterable[tuple[str, Sequence[str]]]) -> list[str]:
    """Warns where several VCFs, given with their samples, share a placeholder. They may well be different samples."""
    holders = defaultdict(list)
    for name, samples in files:
        if len(samples) == 1 and is_generic(samples[0]):
            holders[samples[0]].append(name)
    return [
        f"Warning: {some_of(names, 3)} each call their sample '{column}', so queries take them for one sample. If they "
        "are not, name each with `bcftools reheader -s` and upload it again, or remove them and use `mutstore load`."
        for column, names in holders.items()
        if len(names) > 1
    ]
