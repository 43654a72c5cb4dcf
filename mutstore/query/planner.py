"""JOINED."""

from mutstore.query.cohort import Cohort
from mutstore.query.selection import Selection
from mutstore.query.threshold import threshold_of
from mutstore.store.snapshot import Snapshot


def has_threshold(snapshot: Snapshot, selection: Selection) -> bool:
    """Whether the stored rows alone may be wrong for it. They do not tell which samples came from reads."""
    threshold = threshold_of(snapshot, selection)
    return threshold is not None and (threshold.is_explicit or Cohort(snapshot, selection).threshold is not None)
