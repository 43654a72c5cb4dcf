"""Sends a command a signal at a chosen point of its write, which is followed from outside, in the store's log."""

import time
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import StoreError
from mutstore.store.embedded.store import EmbeddedStore
from tests.faults.children import Child
from tests.store.inside import backend_of

STARTING, WRITING, CLEARING = range(3)


class LogState(NamedTuple):
    holder: str = ""
    ticket: int = 0
    version: int = 0


class Log:
    """That of a store which need not exist yet. `neighbour` is an open store of the same kind."""

    def __init__(self, address, neighbour):
        self._address, self._neighbour = address, backend_of(neighbour)

    def read(self):
        with suppress(StoreError):
            if isinstance(self._neighbour, EmbeddedStore):
                path = Path(self._address)
                opened = (
                    nullcontext(self._neighbour) if path == self._neighbour.address else closing(EmbeddedStore(path))
                )
                with opened as store:
                    head, versions = store.read_log()
                return LogState(head.holder, head.last_ticket, len(versions))
            table = f"{self._address.rpartition('/')[2]}.versions"
            query = f"SELECT holder, last_ticket, version FROM {table} WHERE log = 'main'"
            if rows := self._neighbour.client.run(query):
                return LogState(*rows[0][:2], max(row[2] or 0 for row in rows))
        return LogState()

    def phase_ends(self):
        """For the next command: it has a ticket, it has committed, it has given up the lease."""
        before = self.read()
        return (
            lambda: self.read().ticket > before.ticket,
            lambda: self.read().version > before.version,
            lambda: not self.read().holder,
        )


class Timing:
    """How long a kind of command spends in each phase, learnt from runs since machines and their loads differ."""

    def __init__(self):
        self._seconds = {}

    def rehearse(self, words, log, folder):
        ends = log.phase_ends()
        with Child(words, folder) as child:
            self._follow(child, ends)
            assert child.wait() == 0, child.stderr

    def wait_for(self, child, ends, phase, share):
        """Returns when that share of the phase has passed, or at its end if it was shorter this time."""
        self._follow(child, ends[:phase])
        began = time.monotonic()
        due = began + share * self._seconds[phase]
        child.reaches(lambda: time.monotonic() >= due or ends[phase]())
        if time.monotonic() < due:
            self._seconds[phase] = time.monotonic() - began

    def _follow(self, child, ends):
        began = 0
        for phase, has_ended in enumerate(ends):
            ended = child.reaches(has_ended)
            self._seconds[phase], began = ended - began, ended


def moments(chance):
    """A phase and a share of it, without end. Of every ten, six fall between the ticket and the commit."""
    while True:
        for phase in chance.sample([STARTING, WRITING, CLEARING], 10, counts=[1, 6, 3]):
            yield phase, chance.random()
