"""How long work tells its caller how far it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Shows nothing. The command line has a subclass that draws bars."""

    @contextmanager
    def task(self, description: str) -> Iterator[Callable[[float], None]]:
        """Yields a function that takes the share of the task now done, from 0 to 1."""
        yield lambda share: None

    def say(self, message: str) -> None:
        """Explains a wait."""


SILENT = Progress()
