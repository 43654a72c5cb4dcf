"""Names the samples of a VCF that has several."""

from collections.abc import Sequence

from mutstore.genome.reference import Reference
from mutstore.loaders.sample_names.labels import sample_name_in


def column_sample_names(columns: Sequence[str], reference: Reference, pattern: str | None) -> list[str]:
    """Without what callers put around a name, such as a BAM's path, unless only that tells the columns apart."""
    names = [sample_name_in(column, reference, pattern) or column for column in columns]
    return names if len(set(names)) == len(names) else list(columns)
