"""Reads XML into elements that know their line. No DTD is fetched and no entity is expanded."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from mutstore.errors import InputError


@dataclass
class Element:
    tag: str
    line: int
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)  # of its own text

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    def text_of(self, tag: str) -> str:
        """The text of the first such child on one line, or "" if there is none."""
        return next((" ".join(child.text.split()) for child in self.all(tag)), "")


def read_xml(path: Path, content: bytes) -> Element:
    parser = expat.ParserCreate()
    opened = [Element("", 1)]

    def start(tag: str, attributes: object) -> None:
        element = Element(tag, parser.CurrentLineNumber)
        opened[-1].children.append(element)
        opened.append(element)

    def refuse_entity(name: str, *details: object) -> None:
        cause = f"the entity {name} is not expanded. Write its text in its place"
        raise InputError(path, cause, parser.CurrentLineNumber)

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: opened.pop()
    parser.CharacterDataHandler = lambda text: opened[-1].pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise InputError(path, f"the XML is damaged: {expat.ErrorString(error.code)}", error.lineno) from error
    except (LookupError, ValueError) as error:
        raise InputError(path, f"the XML's encoding cannot be read ({error}). Save it as UTF-8", 1) from error
    return opened[0].children[0]
