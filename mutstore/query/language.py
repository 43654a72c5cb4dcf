"""The query language."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.protein_notation import Subject
from mutstore.query.evidence import Carriage
from mutstore.query.indexed import Samples
from mutstore.query.subjects import subject_named
from mutstore.store.snapshot import Snapshot


class Combination(NamedTuple):
    name: str

    def carriage(self, samples: Samples) -> Carriage:
        raise NotImplementedError


def subject_or_combination(snapshot: Snapshot, text: str) -> Subject | Combination:
    return subject_named(snapshot, text)


def matches(samples: Samples, text: str) -> NDArray[np.bool_]:
    field, value = text.split("=")
    codes, values = samples.column(field)
    return np.asarray(codes == (values.index(value) if value in values else -1))
