"""Runs the real `mutstore serve` on a free loopback port."""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.builders import MUTSTORE


class Server(NamedTuple):
    url: str
    process: subprocess.Popen
    log: Path


@contextmanager
def started(*arguments, cwd=None, seconds=120):
    """Runs a command that ends in serving, from when it prints its URL."""
    with tempfile.NamedTemporaryFile(prefix="mutstore-serve-") as file:
        log, deadline = Path(file.name), time.monotonic() + seconds
        command = [MUTSTORE, *map(str, arguments), "--port", "0"]
        process = subprocess.Popen(command, stdout=file, stderr=file, cwd=cwd)
        try:
            while not (announced := re.search(r" at (http://\S+)/ ", log.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield Server(announced[1], process, log)
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()
                sys.stderr.write(log.read_text())  # pytest shows it beside a failure


@contextmanager
def serving(address, *options):
    """Yields the server's URL, such as http://127.0.0.1:40123, with no slash at its end."""
    with started("serve", "--store", address, *options) as server:
        yield server.url
