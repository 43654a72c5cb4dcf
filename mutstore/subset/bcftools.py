"""Runs the bcftools that pysam bundles: outside this process, inside a job's folder, under limits, with no shell."""

import io
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self, TextIO

import psutil

from mutstore.errors import MutstoreError
from mutstore.subset.plan import NOTE_PREFIX

Feed = Callable[[BinaryIO], object]

_LOOK_EVERY = 0.1  # seconds
_MOST_SAID = 4000  # bytes of one step's messages
_MOST_LOGGED = 1000  # different lines of them in a job
_OUT_OF_MEMORY = re.compile(r"MemoryError|(not|n't|ailed to) allocate|ut of memory")


class JobLimits(NamedTuple):
    seconds: float = 12 * 3600
    memory: int = 2 * 10**9  # bytes, of all the job's processes together
    disk: int = 200 * 10**9  # bytes in the job's folder


class PipeStep(NamedTuple):
    """A bcftools command, or as `module:name` a function of its input, its output and the arguments."""

    program: str
    arguments: Sequence[Any]
    doing: str = ""  # for a message

    @staticmethod
    def calling(function: Callable[..., None], *arguments: object) -> "PipeStep":
        return PipeStep(f"{function.__module__}:{function.__name__}", arguments)


def bcftools_step(name: str, arguments: Sequence[str], doing: str) -> PipeStep:
    """It writes plain BCF for the next step, unless `writing` says otherwise."""
    return PipeStep(name, ["--no-version", "-Ou", "-o", "-", *arguments], doing)


def with_output(steps: Sequence[PipeStep], kind: str, name: str = "-") -> list[PipeStep]:
    *earlier, last = steps
    return [*earlier, last._replace(arguments=["--no-version", f"-O{kind}", "-o", name, *last.arguments[4:]])]


class BcftoolsRunner:
    """Use it in a `with` block, whose end is the end of every process that it started."""

    def __init__(self, folder: Path, log: TextIO, stopped: Callable[[], bool], limits: JobLimits) -> None:
        self.folder, self._log, self._stopped, self._limits = folder.absolute(), log, stopped, limits
        self._deadline = time.monotonic() + limits.seconds
        self._next_look = 0.0
        self._files = 0
        self._logged: set[str] = set()

    def __enter__(self) -> Self:
        self._line, theirs = socket.socketpair()
        environment = {
            "TMPDIR": str(self.folder),
            "HOME": str(self.folder),
            "PYTHONPATH": os.pathsep.join(os.path.abspath(place) for place in sys.path if place),
            "PYTHONUTF8": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        # The watch on memory gives the clearer message. The system's own limit is for what happens between two looks.
        numbers = self._limits.memory + 10**9, self._limits.disk
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "mutstore.subset.bcftools_child", *map(str, numbers)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd=self.folder,
                env=environment,
                start_new_session=True,
            )
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._line.close()
        self._child.wait()

    def new_name(self, suffix: str) -> str:
        self._files += 1
        return f"part-{self._files}{suffix}"

    def list_file(self, lines: Sequence[str]) -> str:
        name = self.new_name(".txt")
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return name

    def note(self, text: str) -> None:
        """Once, for whoever fetches the result."""
        if text not in self._logged:
            self._logged.add(text)
            print(NOTE_PREFIX + text, file=self._log)

    def run(self, steps: Sequence[PipeStep], feed: Feed | None = None) -> None:
        """Each step reads what the one before it writes, and the first what `feed` writes."""
        (self.folder / "steps.json").write_text(json.dumps([step[:2] for step in steps]))
        source, sink = os.pipe()
        with suppress(ConnectionError), _WatchedPipe(sink, self._watch) as pipe:  # the reply explains a broken pipe
            with open(source, "rb"):
                socket.send_fds(self._line, [b"!"], [source])
            if feed:
                with io.BufferedWriter(pipe, 1 << 16) as out:
                    feed(out)
        self._judge(steps, self._exit_codes())

    def _exit_codes(self) -> list[int]:
        self._watch()
        replied = select.poll()
        replied.register(self._line, select.POLLIN)
        while not replied.poll(_LOOK_EVERY * 1000):
            self._watch()
        with suppress(ConnectionError):
            if reply := self._line.recv(1 << 16):
                return list(json.loads(reply))
        raise MutstoreError("the process that runs bcftools died, perhaps for lack of memory. Submit the job again")

    def _judge(self, steps: Sequence[PipeStep], codes: list[int]) -> None:
        """The first step to fail is the cause: those before it lose their reader, and those after it their input."""
        for number, (step, code) in enumerate(zip(steps, codes, strict=True)):
            said = self._said(number)
            if code == -signal.SIGXFSZ:
                raise self._over("disk")
            if code and _OUT_OF_MEMORY.search(said):
                raise self._over("memory")
            if code and (code != -signal.SIGPIPE or not any(codes[number + 1 :])):
                said = said or (signal.strsignal(-code) if code < 0 else None) or "it gave no message"
                raise MutstoreError(f"bcftools failed {step.doing}: {said}" if step.doing else said)
            for line in said.splitlines():
                if line not in self._logged and len(self._logged) < _MOST_LOGGED:
                    self._logged.add(line)
                    print(f"bcftools, {step.doing}: {line}", file=self._log)

    def _said(self, number: int) -> str:
        with (self.folder / f"step-{number}.log").open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _MOST_SAID, 0))
            return file.read().decode(errors="replace").replace(f"{self.folder}{os.sep}", "").strip()

    def _watch(self) -> None:
        started = time.monotonic()
        if started < self._next_look:
            return
        if self._stopped():
            raise MutstoreError("the job was stopped")
        if started > self._deadline:
            raise self._over("time")
        memory = 0
        with suppress(psutil.Error):
            child = psutil.Process(self._child.pid)
            for own in [child, *child.children()]:
                with suppress(psutil.Error):  # a step has just ended, and the others still count
                    memory += own.memory_info().rss
        if memory > self._limits.memory:
            raise self._over("memory")
        with suppress(FileNotFoundError):  # one of pysam's passing files
            if sum(entry.stat().st_size for entry in os.scandir(self.folder)) > self._limits.disk:
                raise self._over("disk")
        # A look at a folder of thousands of files is slow, so such looks are rarer.
        self._next_look = started + min(max(_LOOK_EVERY, 20 * (time.monotonic() - started)), 1)

    def _over(self, kind: str) -> MutstoreError:
        seconds, memory, disk = self._limits
        amounts = {
            "time": f"{seconds / 3600:.3g} hours",
            "memory": f"{memory / 1e9:g} GB",
            "disk": f"{disk / 1e9:g} GB",
        }
        return MutstoreError(
            f"the job went over its {kind} limit of {amounts[kind]}. Ask for fewer samples, or a smaller region with -r"
        )


class _WatchedPipe(io.FileIO):
    """A writer that keeps watch while its reader is busy."""

    def __init__(self, descriptor: int, watch: Callable[[], None]) -> None:
        super().__init__(descriptor, "wb")
        os.set_blocking(descriptor, False)
        self._watch = watch
        self._ready = select.poll()
        self._ready.register(descriptor, select.POLLOUT)

    def write(self, data: Any) -> int:
        while True:
            self._watch()
            if self._ready.poll(_LOOK_EVERY * 1000):
                with suppress(BlockingIOError):
                    return os.write(self.fileno(), data)
