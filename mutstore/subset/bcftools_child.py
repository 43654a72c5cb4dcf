"""The child process of a job. It forks once for each step, which is far quicker than starting Python again.

It leads a process group, and kills that group when its socket closes: so nothing outlives a worker, however that ends.
"""

import importlib
import json
import os
import resource
import select
import signal
import socket
import sys
from pathlib import Path
from typing import Any

import pysam.bcftools
from pysam.utils import SamtoolsError

from mutstore.errors import MutstoreError


def serve(line: socket.socket, memory: int, disk: int) -> None:
    sys.dont_write_bytecode = True  # the limit on file size would cut a .pyc short, and Python would keep it
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_NOFILE, 4096)
    try:
        while True:
            request, sources, _, _ = socket.recv_fds(line, 1, 1)
            if not request:
                break
            ended, alive = os.pipe()  # each step holds `alive` open until it ends
            children = _start(json.loads(Path("steps.json").read_text()), sources[0], line, memory, disk)
            os.close(alive)
            if line.fileno() in select.select([line.fileno(), ended], [], [])[0]:
                break
            os.close(ended)
            codes = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
            line.sendall(json.dumps(codes).encode())
    finally:
        os.killpg(0, signal.SIGKILL)


def _start(steps: list[list[Any]], source: int, line: socket.socket, memory: int, disk: int) -> list[int]:
    children = []
    for number, (program, arguments) in enumerate(steps):
        following, sink = os.pipe()
        if not (child := os.fork()):
            code = 1
            try:
                line.close()
                said = os.open(f"step-{number}.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
                for standard, own in enumerate((source, sink, said)):
                    os.dup2(own, standard)
                    os.close(own)
                os.close(following)
                _limit(resource.RLIMIT_DATA, memory)
                _limit(resource.RLIMIT_FSIZE, disk)
                code = _run(program, arguments)
            finally:
                os._exit(code)
        children.append(child)
        os.close(source)
        os.close(sink)
        source = following
    os.close(source)
    return children


def _limit(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))


def _run(program: str, arguments: list[Any]) -> int:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    module, _, name = program.rpartition(":")
    code, said = 1, ""
    try:
        if module:
            with open(0, "rb", 1 << 20) as source, open(1, "wb", 1 << 20, closefd=False) as sink:
                getattr(importlib.import_module(module), name)(source, sink, *arguments)
        else:
            command = getattr(pysam.bcftools, name)
            command(*arguments, catch_stdout=False)
            said = command.get_messages()
        code = 0
    except SamtoolsError as error:
        said = error.value.partition("stderr=")[2]
    except MutstoreError as error:
        said = str(error)
    except Exception as error:
        said = repr(error)
    os.write(2, said.encode(errors="replace"))
    return code


if __name__ == "__main__":
    serve(socket.socket(fileno=os.dup(0)), int(sys.argv[1]), int(sys.argv[2]))
