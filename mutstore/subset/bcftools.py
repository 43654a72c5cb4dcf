"""Runs pipes of the bcftools that pysam bundles.

They run with no shell, in a child process (bcftools_child.py) and inside the job's folder. This process watches their
time, memory and disk, and whether the job has been stopped.
"""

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

Feed = Callable[[BinaryIO], object]  # writes the input of a pipe's first step

_WATCH_SECONDS = 0.1
_LONGEST_MESSAGES = 4000  # bytes, from the end of what one step wrote to stderr
_MOST_LOGGED_LINES = 1000  # different ones, in a job
_OUT_OF_MEMORY = re.compile(r"MemoryError|(not|n't|ailed to) allocate|ut of memory")
_PIPED_OUTPUT = ["--no-version", "-Ou", "-o", "-"]


class JobLimits(NamedTuple):
    seconds: float = 12 * 3600
    memory: int = 2 * 10**9  # bytes, of all the job's processes together
    disk: int = 200 * 10**9  # bytes in the job's folder


class PipeStep(NamedTuple):
    """One process of a pipe: a bcftools command, or a Python function from python_steps/."""

    program: str  # a command such as `view`, or `module:function`
    arguments: Sequence[Any]  # they are sent as JSON
    purpose: str = ""  # completes the message "bcftools failed ..."

    @staticmethod
    def calling(function: Callable[..., None], *arguments: object) -> "PipeStep":
        return PipeStep(f"{function.__module__}:{function.__name__}", arguments)


def bcftools_step(command: str, arguments: Sequence[str], purpose: str) -> PipeStep:
    """A command that writes uncompressed BCF for the next step, unless `with_output` changes that."""
    return PipeStep(command, [*_PIPED_OUTPUT, *arguments], purpose)


def with_output(steps: Sequence[PipeStep], output_type: str, file_name: str = "-") -> list[PipeStep]:
    """The steps, with another output for the last, which is a `bcftools_step`. The type is as for `bcftools -O`."""
    *earlier, last = steps
    arguments = ["--no-version", f"-O{output_type}", "-o", file_name, *last.arguments[len(_PIPED_OUTPUT) :]]
    return [*earlier, last._replace(arguments=arguments)]


class BcftoolsRunner:
    """Runs the pipes of one job. Use it in a `with` block, whose end kills every process that it started."""

    def __init__(self, folder: Path, log: TextIO, is_stopped: Callable[[], bool], limits: JobLimits) -> None:
        self.folder = folder.absolute()
        self._log = log
        self._is_stopped = is_stopped
        self._limits = limits
        self._deadline = time.monotonic() + limits.seconds
        self._next_watch = 0.0
        self._file_count = 0
        self._logged: set[str] = set()

    def __enter__(self) -> Self:
        self._socket, child_socket = socket.socketpair()
        environment = {
            "TMPDIR": str(self.folder),
            "HOME": str(self.folder),
            "PYTHONPATH": os.pathsep.join(os.path.abspath(place) for place in sys.path if place),
            "PYTHONUTF8": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        # `_watch` gives the clearer message, so the system's own limit is higher. It is for a surge between two checks.
        hard_memory_limit = self._limits.memory + 10**9
        command = [sys.executable, "-P", "-m", "mutstore.subset.bcftools_child"]
        with child_socket:
            self._child = subprocess.Popen(
                [*command, str(hard_memory_limit), str(self._limits.disk)],
                stdin=child_socket.fileno(),
                stdout=subprocess.DEVNULL,
                cwd=self.folder,
                env=environment,
                start_new_session=True,
            )
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._socket.close()
        self._child.wait()

    def new_name(self, suffix: str) -> str:
        """An unused name for a file in the job's folder."""
        self._file_count += 1
        return f"part-{self._file_count}{suffix}"

    def list_file(self, lines: Sequence[str]) -> str:
        """Writes the lines to a new file in the job's folder, and returns its name."""
        name = self.new_name(".txt")
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return name

    def note(self, text: str) -> None:
        """Logs a note, once, that will be shown to whoever fetches the result."""
        if text not in self._logged:
            self._logged.add(text)
            print(NOTE_PREFIX + text, file=self._log)

    def run(self, steps: Sequence[PipeStep], feed: Feed | None = None) -> None:
        """Each step reads what the one before it writes, and the first reads what `feed` writes."""
        (self.folder / "steps.json").write_text(json.dumps([(step.program, step.arguments) for step in steps]))
        read_end, write_end = os.pipe()
        # If the pipe breaks, the steps' exit codes will tell why.
        with suppress(ConnectionError), _WatchedPipe(write_end, self._watch) as pipe:
            with open(read_end, "rb"):  # closes this process's copy once the child has its own
                socket.send_fds(self._socket, [b"!"], [read_end])
            if feed:
                with io.BufferedWriter(pipe, 1 << 16) as out:
                    feed(out)
        self._check_exits(steps, self._wait_for_exit_codes())

    def _wait_for_exit_codes(self) -> list[int]:
        self._watch()
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        while not poller.poll(_WATCH_SECONDS * 1000):
            self._watch()
        with suppress(ConnectionError):
            if reply := self._socket.recv(1 << 16):
                return list(json.loads(reply))
        raise MutstoreError("the process that runs bcftools died, perhaps for lack of memory. Submit the job again")

    def _check_exits(self, steps: Sequence[PipeStep], codes: list[int]) -> None:
        """Raises for the step that caused a failure, and logs the messages of the steps before it."""
        for number, (step, code) in enumerate(zip(steps, codes, strict=True)):
            messages = self._messages_of(number)
            if code == -signal.SIGXFSZ:
                raise self._limit_error("disk")
            if code and _OUT_OF_MEMORY.search(messages):
                raise self._limit_error("memory")
            only_lost_its_reader = code == -signal.SIGPIPE and any(codes[number + 1 :])
            if code and not only_lost_its_reader:
                signal_name = signal.strsignal(-code) if code < 0 else None
                cause = messages or signal_name or "it gave no message"
                raise MutstoreError(f"bcftools failed {step.purpose}: {cause}" if step.purpose else cause)
            for line in messages.splitlines():
                if line not in self._logged and len(self._logged) < _MOST_LOGGED_LINES:
                    self._logged.add(line)
                    print(f"bcftools, {step.purpose}: {line}", file=self._log)

    def _messages_of(self, step_number: int) -> str:
        """The end of what a step wrote to stderr, without the path of the job's folder."""
        with (self.folder / f"step-{step_number}.log").open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _LONGEST_MESSAGES, 0))
            return file.read().decode(errors="replace").replace(f"{self.folder}{os.sep}", "").strip()

    def _watch(self) -> None:
        """Raises if the job was stopped or is over a limit. It is cheap to call often."""
        started = time.monotonic()
        if started < self._next_watch:
            return
        if self._is_stopped():
            raise MutstoreError("the job was stopped")
        if started > self._deadline:
            raise self._limit_error("time")
        if self._memory_in_use() > self._limits.memory:
            raise self._limit_error("memory")
        with suppress(FileNotFoundError):  # one of pysam's temporary files went while being counted
            if sum(entry.stat().st_size for entry in os.scandir(self.folder)) > self._limits.disk:
                raise self._limit_error("disk")
        # A folder of thousands of files is slow to measure, so it is then measured less often.
        took = time.monotonic() - started
        self._next_watch = started + min(max(_WATCH_SECONDS, 20 * took), 1)

    def _memory_in_use(self) -> int:
        memory = 0
        with suppress(psutil.Error):
            child = psutil.Process(self._child.pid)
            for process in [child, *child.children()]:
                with suppress(psutil.Error):  # a step has just ended, and the others still count
                    memory += process.memory_info().rss
        return memory

    def _limit_error(self, kind: str) -> MutstoreError:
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
    """The writing end of a pipe. It keeps calling `watch` while its reader is too busy to take more."""

    def __init__(self, descriptor: int, watch: Callable[[], None]) -> None:
        super().__init__(descriptor, "wb")
        os.set_blocking(descriptor, False)
        self._watch = watch
        self._poller = select.poll()
        self._poller.register(descriptor, select.POLLOUT)

    def write(self, data: Any) -> int:
        while True:
            self._watch()
            if self._poller.poll(_WATCH_SECONDS * 1000):
                with suppress(BlockingIOError):
                    return os.write(self.fileno(), data)
