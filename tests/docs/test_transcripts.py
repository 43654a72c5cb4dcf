"""The pages that show what their commands print. A line of `...` stands for any lines."""

import re
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.docs.pages import PAGES
from tests.needs import real_data
from tests.web.serving import started

ON_THE_DEMO = [
    name for name, page in PAGES.items() if page.transcript() and name not in ("README.md", "docs/tutorial.md")
]


def replay(name, type_in):
    transcript = PAGES[name].transcript()
    assert transcript
    for command, shown in transcript:
        printed = type_in(command).replace(str(Path.cwd()), "/home/you")
        pattern = "(?:.*\n)+".join(map(re.escape, re.split(r"^\.\.\.\n", shown, flags=re.MULTILINE)))
        assert re.fullmatch(pattern, printed), f"$ {command}\n{printed}"


def test_the_tutorial_prints_what_it_shows(type_in):
    replay("docs/tutorial.md", type_in)


@pytest.mark.long
def test_the_tutorial_ends_in_the_explorer(type_in):
    replay("docs/tutorial.md", type_in)
    assert PAGES["docs/tutorial.md"].blocks("sh")[-1][1] == "mutstore serve\n"
    with started("serve") as server, urlopen(f"{server.url}/api/search?q=Q35R") as reply:
        assert b'"env:Q35R"' in reply.read()


@pytest.mark.long
def test_the_readme_prints_what_it_shows(type_in):
    for file in real_data("sars2-genbank").iterdir():
        Path(file.name).symlink_to(file)
    replay("README.md", type_in)


@pytest.mark.long
@pytest.mark.parametrize("name", ON_THE_DEMO)
def test_a_page_prints_what_it_shows_on_the_demo(name, type_in):
    type_in("mutstore demo --no-serve")
    type_in("cd mutstore-demo")
    replay(name, type_in)
