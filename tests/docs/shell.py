"""A reader's terminal. mutstore runs inside this process, since most examples take less time than starting Python."""

import io
import os
import shlex
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from itertools import groupby
from pathlib import Path

import click

from mutstore.cli.commands import mutstore
from tests.builders import MUTSTORE
from tests.needs import program

_OPERATORS = {"|", "&&", "||", ";", "<", ">", ">>"}


class _Stream(io.TextIOWrapper):
    def __init__(self, screen, is_terminal):
        super().__init__(screen, "utf-8", write_through=True)
        self.isatty = lambda: is_terminal


def simple_commands(line):
    """The words of each command in a line, which operators such as `|` separate."""
    words = shlex.split(line, comments=True)
    return [list(run) for is_operator, run in groupby(words, _OPERATORS.__contains__) if not is_operator]


def run_line(line, monkeypatch):
    """Runs a line that must succeed, and returns what the terminal then shows."""
    if len(simple_commands(line)) > 1:
        return _bash(line)
    match _bash(f"printf '%s\\0' {line}").split("\0")[:-1]:
        case ["mutstore", *words]:
            return _mutstore(words)
        case ["export", setting]:
            monkeypatch.setenv(*setting.split("=", 1))
        case ["cd", folder]:
            monkeypatch.chdir(folder)
        case _:
            return _bash(line)
    return ""


def _bash(script):
    path = f"{Path(MUTSTORE).parent}{os.pathsep}{os.environ['PATH']}"
    command = [program("bash"), "-e", "-o", "pipefail", "-O", "failglob", "-c", script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, env=os.environ | {"PATH": path})
    assert result.returncode == 0, f"{script}\n{result.stderr}"
    return result.stdout + result.stderr


def _mutstore(words):
    screen, status = io.BytesIO(), 0
    results, notes = _Stream(screen, True), _Stream(screen, False)  # so no progress bars
    with redirect_stdout(results), redirect_stderr(notes):
        try:
            mutstore(words, prog_name="mutstore")
        except SystemExit as exit:
            status = exit.code
    shown = click.unstyle(screen.getvalue().decode(errors="replace"))
    assert not status, f"mutstore {shlex.join(words)}\n{shown}"
    return "".join(f"{line.rstrip()}\n" for line in shown.splitlines())
