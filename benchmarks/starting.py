"""How long the command line takes to start."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.measure import MUTSTORE

_STARTS_IN_A_ROUND = 20


def starting(data: Path, scratch: Path, rounds: int) -> None:
    """mutstore --help, against python -c "import click". Both have their bytecode, as after pip install."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(scratch)}
    commands = {"mutstore --help": [MUTSTORE, "--help"], "import click": [sys.executable, "-c", "import click"]}

    def seconds(command: list[str]) -> float:
        # Not measure.run, whose watch on memory would be a good part of so short a time.
        start = time.perf_counter()
        subprocess.run(command, env=environment, cwd=scratch, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    _compiling, *pairs = (list(map(seconds, commands.values())) for _ in range(1 + rounds * _STARTS_IN_A_ROUND))
    ours, theirs = medians = list(map(statistics.median, zip(*pairs, strict=True)))
    for name, median in zip(commands, medians, strict=True):
        print(f"  {name}: {1000 * median:.0f} ms")
    print(f"  {ours / theirs:.2f} times as long, by the medians of {len(pairs)} starts each")
