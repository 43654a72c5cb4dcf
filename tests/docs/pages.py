"""The manual's pages, as a Markdown reader sees them."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


class Page:
    def __init__(self, path):
        self.path = path
        self._tokens = MarkdownIt().enable("table").parse(path.read_text())
        self._inline = [child for token in self._tokens for child in token.children or ()]

    def blocks(self, *languages):
        """The language and text of each fenced block in these languages, in order."""
        return [(token.info, token.content) for token in self._tokens if token.info in languages]

    def transcript(self):
        """Each command of the `console` blocks, with the output that stands under it."""
        text = "".join(text for _, text in self.blocks("console"))
        return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)

    def commands(self):
        in_blocks = [line for _, text in self.blocks("sh") for line in shell_lines(text)]
        return in_blocks + [line for command, _ in self.transcript() for line in shell_lines(command)]

    def code_spans(self):
        return [token.content for token in self._inline if token.type == "code_inline"]

    def relative_links(self):
        """The file and the anchor, perhaps empty, of each link and picture."""
        targets = [token.attrs.get("href") or token.attrs.get("src") for token in self._inline]
        split = [target.partition("#") for target in targets if target and "://" not in target]
        return [((self.path.parent / file).resolve() if file else self.path, anchor) for file, _, anchor in split]

    def anchors(self):
        """As GitHub names headings."""
        titles = [self._tokens[at + 1].content for at, token in enumerate(self._tokens) if token.type == "heading_open"]
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def shell_lines(text):
    lines = [line.strip() for line in text.replace("\\\n", "").splitlines()]
    return [line for line in lines if line and not line.startswith("#")]


def name_of(path):
    """A page's path in the repository, such as `docs/cql.md`."""
    return path.resolve().relative_to(ROOT.resolve()).as_posix()


PAGES = {name_of(path): Page(path) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
