"""The help, the reference that is made from it, and shell completion."""

import os
import shlex
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import click
import pytest

from mutstore.cli.commands import mutstore as command_line
from tests import pins
from tests.builders import MUTSTORE, run


def test_the_reference_is_current():
    assert pins.CLI_REFERENCE.read_text() == pins.cli_reference(), pins.STALE


def command_of(example):
    """Reads it as far as click does before it runs a command, so that a wrong option or value raises."""
    words = list(takewhile(lambda word: word not in ("|", ">", "<"), shlex.split(example, comments=True)))
    context = command_line.make_context(words[0], words[1:])
    while isinstance(group := context.command, click.Group):
        name, command, rest = group.resolve_command(context, [*context._protected_args, *context.args])
        context = command.make_context(name, rest, context)
    return context.command_path


def test_every_command_has_an_example_of_itself_that_parses():
    for path, command in pins.every_command():
        lines = map(str.strip, command.help.partition("Example:\n")[2].splitlines())
        shown = [command_of(line) for line in lines if line.startswith("mutstore ")]
        assert any(f"{own} ".startswith(f"{path} ") for own in shown), path


def test_the_top_help_lists_every_command_with_its_whole_summary():
    said = " ".join(run("--help").stdout.split())
    for name, command in command_line.commands.items():
        assert f" {name} {command.help.splitlines()[0].partition('. ')[0]}" in said


def test_help_imports_only_the_command_line():
    probe = """if True:
        import atexit, sys, click
        before = set(sys.modules)
        atexit.register(lambda: print(*set(sys.modules) - before, file=sys.stderr))
        from mutstore.cli import main
        main()
    """
    done = subprocess.run([sys.executable, "-c", probe, "--help"], capture_output=True, text=True, check=True)
    others = {name for name in done.stderr.split() if name.partition(".")[0] not in {*sys.stdlib_module_names, "click"}}
    light = {
        "mutstore",
        "mutstore.errors",
        "mutstore.options",
        "mutstore.wording",
        "mutstore.engine",
        "mutstore.engine.memory",
        "mutstore.engine.progress",
    }
    assert {name for name in others if not name.startswith("mutstore.cli")} == light


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_completion_script(shell):
    assert f"={shell}_complete" in run(env=os.environ | {"_MUTSTORE_COMPLETE": f"{shell}_source"}).stdout


def test_bash_completes_commands_options_choices_and_files(tmp_path):
    """In a real bash on a terminal. A comment sign goes in front of each completed line, so it is kept and not run."""
    (tmp_path / "genomes.fasta").touch()
    completed = {
        "freq\t--group-\t": "frequency --group-by",
        "files uplo\tgen\t": "files upload genomes.fasta",
        "samples --by mo\t-o gen\t": "samples --by month -o genomes.fasta",
        "--store gen\t": "--store genomes.fasta",
    }
    keys = 'eval "$(_MUTSTORE_COMPLETE=bash_source mutstore)"\n'
    keys += "".join(f"mutstore {typed}\x01#\n" for typed in completed) + "history -w typed; exit\n"
    keyboard, terminal = os.openpty()
    os.write(keyboard, keys.encode())
    environment = {"PATH": f"{Path(MUTSTORE).parent}:{os.defpath}", "HOME": str(tmp_path), "TERM": "dumb"}
    bash = ["bash", "--norc", "-i"]
    ends = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    subprocess.run(bash, cwd=tmp_path, env=environment, start_new_session=True, timeout=120, check=True, **ends)
    os.close(keyboard)
    os.close(terminal)
    lines = (tmp_path / "typed").read_text().splitlines()[1:-1]
    assert [line.strip() for line in lines] == [f"#mutstore {line}" for line in completed.values()]
