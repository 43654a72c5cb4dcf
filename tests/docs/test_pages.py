"""What can be checked of every page without running it. tests/cli parses the examples of --help."""

import re
import shlex
from contextlib import suppress

import click
import pytest

import mutstore
from mutstore.cli.commands import mutstore as program
from tests.docs.pages import PAGES, name_of
from tests.docs.shell import simple_commands


def parse(words, command=program, parent=None):
    """Reads a command line as the program does, and stops short of running it."""
    context = command.make_context(command.name, list(words), parent)
    if isinstance(command, click.Group):
        rest = command.make_parser(context).parse_args(list(words))[1]
        if rest:
            _, subcommand, rest = command.resolve_command(context, rest)
            parse(rest, subcommand, context)


def refusal(words, *excused):
    try:
        with suppress(click.exceptions.Exit, *excused):
            parse(words)
    except click.UsageError as error:
        return f"mutstore {shlex.join(words)}: {error.format_message()}"
    return None


def test_a_wrong_line_is_noticed():
    assert not refusal(["--store", "a.db", "files", "ls", "-l"])
    for words in (["files", "list"], ["files", "ls", "--wide"], ["frequency"], ["frequency", "3T", "--by", "hour"]):
        assert refusal(words)


def test_every_command_in_a_block_parses():
    commands = [(name, words) for name, p in PAGES.items() for line in p.commands() for words in simple_commands(line)]
    ours = [(name, words[1:]) for name, words in commands if words[0] == "mutstore"]
    assert len(ours) > 100
    assert [(name, why) for name, words in ours if (why := refusal(words))] == []


def test_every_command_in_a_sentence_exists_with_its_options():
    """These may leave out values, put words such as NAME in their place, or bracket what is optional."""
    spans = [(name, span) for name, p in PAGES.items() for span in p.code_spans() if re.match("mutstore [a-z]", span)]
    excused = click.BadParameter, click.BadOptionUsage, click.exceptions.NoArgsIsHelpError
    lines = [(name, shlex.split(re.sub(r"[][]", "", span))[1:]) for name, span in spans]
    assert lines
    assert [(name, why) for name, words in lines if (why := refusal(words, *excused))] == []


def test_every_link_leads_somewhere():
    broken = [
        f"{name}: {file.name}#{anchor}"
        for name, page in PAGES.items()
        for file, anchor in page.relative_links()
        if not file.exists() or (anchor and anchor not in PAGES[name_of(file)].anchors())
    ]
    assert broken == []


def test_every_page_can_be_reached_from_the_readme():
    reached, waiting = set(), {"README.md"}
    while waiting:
        reached |= waiting
        waiting = {
            name_of(file) for name in waiting for file, _ in PAGES[name].relative_links()
        } & PAGES.keys() - reached
    assert reached == PAGES.keys()


def test_the_list_of_pages_is_whole():
    listed = {name_of(file) for file, _ in PAGES["docs/README.md"].relative_links()}
    assert {name for name in PAGES if name.startswith("docs/")} - listed == {"docs/README.md"}


@pytest.mark.parametrize("owner", ["mutstore", "Database", "Table", "LoadReport"])
def test_the_python_page_names_all_that_is_public(owner):
    named = {word for span in PAGES["docs/python.md"].code_spans() for word in re.findall(r"\w+", span)}
    public = {
        "mutstore": mutstore.__all__,
        "Database": dir(mutstore.Database),
        "Table": dir(mutstore.Table({}, [])),
        "LoadReport": dir(mutstore.LoadReport()),
    }
    assert {name for name in public[owner] if not name.startswith("_")} - named == set()
