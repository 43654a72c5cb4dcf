"""An engine with a cluster's habits and no JVM: everything is pickled, and every item runs twice."""

import pickle

import cloudpickle
import pytest

from mutstore.engine import choice
from mutstore.engine.pool import Engine


class Distant(Engine):
    sending_is_costly = True
    shares_environment = False

    def __init__(self, workers=None):
        super().__init__(workers or 2)
        self.bytes_exchanged = 0

    def map(self, function, items, *, releases_gil=False):
        work = cloudpickle.dumps(function)
        for number, item in enumerate(items):
            sent = cloudpickle.dumps(item)
            attempts = [cloudpickle.dumps(pickle.loads(work)(pickle.loads(sent))) for _ in range(2)]
            self.bytes_exchanged += len(sent) + len(attempts[0])
            yield pickle.loads(attempts[number % 2])


@pytest.fixture
def distant(monkeypatch):
    """Any `--engine` but local is then a Distant. The fixture is the list of those that were opened."""
    opened = []
    monkeypatch.setattr(choice, "open_spark", lambda workers, *_: opened.append(Distant(workers)) or opened[-1])
    return opened
