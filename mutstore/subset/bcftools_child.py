"""The child process that runs a job's pipes for `BcftoolsRunner`.

For each pipe, the parent writes steps.json and sends the pipe's input over a socket. This process forks once for each
step, which is far quicker than starting Python again, and replies with the steps' exit codes.

It leads a process group, and kills that group when the socket closes. So nothing outlives a worker, however that ends.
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


def serve(parent: socket.socket, memory_limit: int, disk_limit: int) -> None:
    sys.dont_write_bytecode = True  # the limit on file size could cut a .pyc short, and Python would keep it
    _set_limit(resource.RLIMIT_CORE, 0)
    _set_limit(resource.RLIMIT_NOFILE, 4096)
    try:
        while True:
            request, descriptors, _, _ = socket.recv_fds(parent, 1, 1)
            if not request:
                break
            # Each step inherits `running`, so `all_ended` becomes readable when the last of them exits.
            all_ended, running = os.pipe()
            steps = json.loads(Path("steps.json").read_text())
            children = _start_steps(steps, descriptors[0], parent, memory_limit, disk_limit)
            os.close(running)
            readable, _, _ = select.select([parent.fileno(), all_ended], [], [])
            if parent.fileno() in readable:  # the parent sends nothing during a pipe, so it has gone
                break
            os.close(all_ended)
            codes = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
            parent.sendall(json.dumps(codes).encode())
    finally:
        os.killpg(0, signal.SIGKILL)


def _start_steps(
    steps: list[list[Any]], stdin: int, parent: socket.socket, memory_limit: int, disk_limit: int
) -> list[int]:
    """Forks the steps, each reading from the one before it. Returns their process ids."""
    children = []
    for number, (program, arguments) in enumerate(steps):
        next_stdin, stdout = os.pipe()
        child = os.fork()
        if not child:
            code = 1
            try:
                parent.close()
                stderr = os.open(f"step-{number}.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
                for standard_number, descriptor in enumerate((stdin, stdout, stderr)):
                    os.dup2(descriptor, standard_number)
                    os.close(descriptor)
                os.close(next_stdin)
                _set_limit(resource.RLIMIT_DATA, memory_limit)
                _set_limit(resource.RLIMIT_FSIZE, disk_limit)
                code = _run_step(program, arguments)
            finally:
                os._exit(code)
        children.append(child)
        os.close(stdin)
        os.close(stdout)
        stdin = next_stdin
    os.close(stdin)
    return children


def _set_limit(kind: int, limit: int) -> None:
    _, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (limit if hard == resource.RLIM_INFINITY else min(limit, hard), hard))


def _run_step(program: str, arguments: list[Any]) -> int:
    """Runs in the forked process, and returns its exit code."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    module, _, name = program.rpartition(":")
    code = 1
    messages = ""
    try:
        if module:
            with open(0, "rb", 1 << 20) as source, open(1, "wb", 1 << 20, closefd=False) as sink:
                getattr(importlib.import_module(module), name)(source, sink, *arguments)
        else:
            command = getattr(pysam.bcftools, name)
            command(*arguments, catch_stdout=False)
            messages = command.get_messages()
        code = 0
    except SamtoolsError as error:
        messages = error.value.partition("stderr=")[2]
    except MutstoreError as error:
        messages = str(error)
    except Exception as error:
        messages = repr(error)
    os.write(2, messages.encode(errors="replace"))
    return code


if __name__ == "__main__":
    serve(socket.socket(fileno=os.dup(0)), int(sys.argv[1]), int(sys.argv[2]))
