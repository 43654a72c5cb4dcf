"""Chooses what tells a field's lineages from their sublineages: a lineage file, or the tree of a data set."""

from collections.abc import Iterable

from mutstore.genome.lineages import Lineages
from mutstore.query.sources.assessment import datasets_of
from mutstore.store.lineages import lineage_file_for, read_lineage_file
from mutstore.store.snapshot import Snapshot


def lineages_of(snapshot: Snapshot, field: str, values: Iterable[str], label: str | None = None) -> Lineages | None:
    """`label` is the field's `assessed_name`, if it has one. None means that only the dotted names count.

    A field's own lineage file comes first. Then a label of the tree goes by that tree. A user's field goes by the file
    for every field or, with no such file, by the label that knows most of its values.
    """
    file = lineage_file_for(snapshot, field)
    if file and (file.field is not None or label is None):
        return read_lineage_file(snapshot.store, file)
    by_field = _of_trees(snapshot)
    if label is not None:
        return by_field.get(label)
    distinct = set(values) - {""}
    best = max(by_field.values(), key=lambda lineages: _known(lineages, distinct), default=None)
    return best if best and 2 * _known(best, distinct) > len(distinct) else None


def _of_trees(snapshot: Snapshot) -> dict[str, Lineages]:
    if not (datasets := datasets_of(snapshot)):
        return {}
    from mutstore.quality.assessing import label_fields

    fields = label_fields(datasets)
    return {
        fields[dataset.contig][label]: lineages
        for dataset in datasets
        for label, lineages in dataset.lineages().items()
    }


def _known(lineages: Lineages, values: set[str]) -> int:
    """How many of the values the tree has, or has an ancestor of."""
    names = lineages.names()
    return sum(not names.isdisjoint(lineages.ancestry([lineages.full_name(value)])) for value in values)
