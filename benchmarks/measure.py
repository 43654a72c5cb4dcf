"""Times whole processes, and makes the simulated inputs once."""

import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

MUTSTORE = str(Path(sys.executable).with_name("mutstore"))


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the most that the process and its children held at one time

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def run(*words: object, cwd: Path | None = None, beside: int | None = None, alone: bool = False) -> Cost:
    """Runs a command, or a pipeline given as one string, and discards what it prints.

    `beside` is the id of a process that works for it, and whose memory counts too. `alone` leaves children out.
    """
    command = ["bash", "-o", "pipefail", "-c", str(words[0])] if len(words) == 1 else [str(word) for word in words]
    sizes, ended = [0], threading.Event()

    def watch(process: psutil.Process) -> None:
        roots = [process, *([psutil.Process(beside)] if beside else [])]
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                family = (each for root in roots for each in [root, *root.children(recursive=True)])
                sizes.append(sum(each.memory_info().rss for each in ([process] if alone else family)))

    start = time.perf_counter()
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        threading.Thread(target=watch, args=[psutil.Process(process.pid)], daemon=True).start()
        _, complaints = process.communicate()
    seconds = time.perf_counter() - start
    ended.set()
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{complaints}")
    return Cost(seconds, max(sizes) / 1e6)


def compare(rounds: int, contenders: dict[str, Callable[[], Cost]]) -> dict[str, Cost]:
    """Runs the contenders in turn, and prints and returns each one's median time and highest memory."""
    costs = [{name: contender() for name, contender in contenders.items()} for _ in range(rounds)]
    summary = {}
    for name in contenders:
        times = [round[name].seconds for round in costs]
        summary[name] = Cost(statistics.median(times), max(round[name].megabytes for round in costs))
        print(f"  {name}: {summary[name]} (from {min(times):.2f} to {max(times):.2f} s)", flush=True)
    return summary


def simulated(data: Path, name: str, script: str, *options: object) -> Path:
    """The output prefix of one of the simulators, which runs only the first time."""
    done = data / f"{name}.done"
    if not done.exists():
        print(f"  simulating {name}", flush=True)
        data.mkdir(parents=True, exist_ok=True)
        run(sys.executable, Path(__file__).with_name(script), data / name, *options)
        done.touch()
    return data / name


def genome(data: Path, megabases: int = 60) -> Path:
    """A simulated BAM at depth 30."""
    return simulated(data, f"g{megabases}", "make_reads.py", "--length", megabases * 10**6).with_suffix(".bam")
