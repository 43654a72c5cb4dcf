"""Runs the samtools that pysam bundles, to decode CRAM and SAM and to sort.

It runs in a process of its own, with the file as its standard input. That keeps its messages from the user, its
crashes from the load, and its search for indexes and references away from the file's folder and the network.
"""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from mutstore.reads.bgzf import Damage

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


class Output(NamedTuple):
    stream: BinaryIO
    share_read: Callable[[], float]


@contextmanager
def samtools(arguments: Sequence[str], path: Path, scratch: Path) -> Iterator[Output]:
    """What a samtools command writes for a file. Read it to its end: leaving the block then checks how it ended."""
    nowhere = str(scratch / "no-references" / "%s")
    environment = os.environ | {"REF_PATH": nowhere, "REF_CACHE": nowhere, "TMPDIR": str(scratch.absolute())}
    command = [sys.executable, "-P", "-c", _PROGRAM, *arguments, "--no-PG", "-o", "/dev/stdout", "-"]
    log_path, size = scratch / "htslib.log", max(path.stat().st_size, 1)
    with (
        path.open("rb", buffering=0) as source,
        log_path.open("wb") as log,
        subprocess.Popen(
            command, stdin=source, stdout=subprocess.PIPE, stderr=log, env=environment, pipesize=1 << 20
        ) as process,
    ):
        stream = cast(BinaryIO, process.stdout)
        try:
            yield Output(stream, lambda: source.tell() / size)
        except Damage:
            # Output that stops short is explained by the log.
            if stream.read(1) or not process.wait():
                raise
        else:
            process.wait()
        finally:
            process.kill()
    said = log_path.read_text(errors="replace")
    if process.returncode or _LOSS.search(said):
        raise HtslibError(said)
