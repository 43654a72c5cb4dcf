"""Runs the samtools that pysam bundles, to decode and encode CRAM and SAM and to sort.

It runs in a process of its own, with the file as its standard input. That keeps its messages from the user, its
crashes from the load, and its search for indexes and references away from the file's folder and the network.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple, cast

from mutstore.reads.bam.bgzf import Damage

_PROGRAM = """
import sys, pysam
try:
    getattr(pysam.samtools, sys.argv[1])(*sys.argv[2:], catch_stdout=False)
except pysam.SamtoolsError as error:
    sys.exit(error.value.partition("stderr=")[2])
"""

# htslib only warns of a SAM record on a contig that the header lacks, and goes on without it.
_LOSS = re.compile(r"unrecognized reference name \S+(?=;)")


class HtslibError(Damage):
    def __init__(self, log: str) -> None:
        loss = _LOSS.search(log)
        errors = re.findall(r"(?m)^\[(?:E::\w+|W::sam_read1\w*)\] (.*)", log)[:2] or log.strip().splitlines()[-1:]
        super().__init__(loss[0] if loss else "; ".join(errors) or "htslib stopped without a message")
        self.log = log


class SamtoolsOutput(NamedTuple):
    stream: BinaryIO
    share_read: Callable[[], float]


def sequences_folder(scratch: Path) -> Path:
    """The one place where htslib may find a sequence by its checksum."""
    return scratch / "sequences"


def _command(arguments: Sequence[str]) -> list[str]:
    return [sys.executable, "-P", "-c", _PROGRAM, *arguments, "--no-PG", "-o", "/dev/stdout", "-"]


def _environment(scratch: Path) -> dict[str, str]:
    sequences = str(sequences_folder(scratch) / "%s")
    return os.environ | {"REF_PATH": sequences, "REF_CACHE": sequences, "TMPDIR": str(scratch.absolute())}


@contextmanager
def samtools(arguments: Sequence[str], path: Path, scratch: Path) -> Iterator[SamtoolsOutput]:
    """What a samtools command writes for a file. Read it to its end: leaving the block then checks how it ended."""
    size = max(path.stat().st_size, 1)
    with (
        path.open("rb", buffering=0) as source,
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            _command(arguments),
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=log,
            env=_environment(scratch),
            pipesize=1 << 20,
        ) as process,
    ):
        stream = cast(BinaryIO, process.stdout)
        try:
            yield SamtoolsOutput(stream, lambda: source.tell() / size)
        except Damage:
            # Output that stops short is explained by the log.
            if stream.read(1) or not process.wait():
                raise
        else:
            process.wait()
        finally:
            process.kill()
        said = _text_of(log)
    if process.returncode or _LOSS.search(said):
        raise HtslibError(said)


def samtools_into(target: BinaryIO, arguments: Sequence[str], source: Iterable[bytes], scratch: Path) -> None:
    """Runs a samtools command on the bytes, and copies its output: samtools would not say why a write failed."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            _command(arguments), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=_environment(scratch)
        )
        _pump(source, process, target)
        if process.returncode:
            raise HtslibError(_text_of(log))


def _text_of(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace")


def _pump(source: Iterable[bytes], process: subprocess.Popen[bytes], target: BinaryIO) -> None:
    pipe = cast(BinaryIO, process.stdin)

    def copy() -> None:
        with cast(BinaryIO, process.stdout) as output:
            shutil.copyfileobj(output, target)

    with ThreadPoolExecutor(1) as copier:
        copied = copier.submit(copy)
        try:
            for chunk in source:
                try:
                    pipe.write(chunk)
                except BrokenPipeError:  # the copy or the log says why it stopped reading
                    break
        except BaseException:
            process.kill()
            raise
        finally:
            with suppress(BrokenPipeError):
                pipe.close()
            process.wait()
    copied.result()
