"""Runs the samtools that pysam bundles, to decode and encode CRAM and SAM and to sort.

samtools runs in a separate process, with the file as its standard input. So the user does not see its messages, a crash
does not end the load, and it cannot look for indexes beside the file or for references on the network.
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
_DROPPED_RECORD = re.compile(r"unrecognized reference name \S+(?=;)")


class HtslibError(Damage):
    """samtools failed. The message is the telling part of its log."""

    def __init__(self, log: str) -> None:
        dropped = _DROPPED_RECORD.search(log)
        errors = re.findall(r"(?m)^\[(?:E::\w+|W::sam_read1\w*)\] (.*)", log)[:2] or log.strip().splitlines()[-1:]
        super().__init__(dropped[0] if dropped else "; ".join(errors) or "htslib stopped without a message")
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
    """Runs a samtools command on a file. Read the output to its end; leaving the block then checks for failure."""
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
            # If the output stopped short because samtools failed, its log gives the better message.
            if stream.read(1) or not process.wait():
                raise
        else:
            process.wait()
        finally:
            process.kill()
        log_text = _text_of(log)
    if process.returncode or _DROPPED_RECORD.search(log_text):
        raise HtslibError(log_text)


def samtools_into(target: BinaryIO, arguments: Sequence[str], source: Iterable[bytes], scratch: Path) -> None:
    """Runs a samtools command on the bytes. Python writes the output, since samtools does not say why a write fails."""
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
    """Feeds the process while a thread copies its output."""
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
