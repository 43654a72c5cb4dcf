"""Reads a Nextclade data set (version 3) from its folder or zip file."""

import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.annotation.reader import NoGenesError, read_annotation_file
from mutstore.formats.fasta import read_fasta
from mutstore.formats.input_files import open_bytes
from mutstore.genome.annotation import Gene
from mutstore.genome.reference import Reference
from mutstore.quality import deep_json
from mutstore.quality.auspice import tree_of
from mutstore.quality.dataset import Dataset
from mutstore.quality.json_values import object_at, text_at
from mutstore.quality.rules import Rules, rules_of
from mutstore.scratch import working_folder

PATHOGEN = "pathogen.json"
LARGEST_FILE = 256 << 20  # bytes, unpacked

_NOT_A_BASE = re.compile(rb"[^ACGTNRYSWKMBDHV]")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, UnicodeDecodeError)


class NamedSequence(NamedTuple):
    name: str
    bases: str


class DatasetFiles(NamedTuple):
    dataset: Dataset  # on a contig of the reference's name
    reference: NamedSequence
    annotation: str | None  # GFF3
    notes: list[str]  # for the user


def read_dataset(path: Path) -> DatasetFiles:
    """`path` is the folder, its pathogen.json, or a zip of either the files or the folder."""
    with ExitStack() as stack:
        files = _Files(Path(path), stack)
        with files.blamed(PATHOGEN):
            pathogen = _json_object(files.text(PATHOGEN))
            listed = object_at(pathogen, "files")
            fasta = text_at(listed, "reference") or "reference.fasta"
            gff, tree_json = text_at(listed, "genomeAnnotation"), text_at(listed, "treeJson")
            present = {name for name in (fasta, gff, tree_json) if name and files.has(name)}
            rules = rules_of(pathogen)
            title = text_at(object_at(pathogen, "attributes"), "name")
            tag = text_at(object_at(pathogen, "version"), "tag")
        with files.blamed(fasta):
            if fasta not in present:
                raise ValueError("the data set lacks this file, which is its reference")
            reference = _reference(files.unpacked(fasta))
        title = title or reference.name

        annotation = tree = None
        genes: list[Gene] = []
        notes = [
            f"The data set {title} lacks {name}, so it gives no {what}."
            for name, what in ((gff, "genes"), (tree_json, "clades"))
            if name and name not in present
        ]
        if gff in present:
            with files.blamed(gff):
                genes = _genes(files.unpacked(gff), reference, rules)
                annotation = files.text(gff) if genes else None
        if tree_json in present:
            with files.blamed(tree_json):
                tree = tree_of(_json_object(files.text(tree_json)), reference.bases)
    dataset = Dataset(title, tag, reference.name, len(reference.bases), tree, rules, genes)
    return DatasetFiles(dataset, reference, annotation, notes)


class _Files:
    """The files of a folder or a zip, by the names that pathogen.json gives them."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._folder = path.parent if path.name == PATHOGEN and path.is_file() else path
        self._zip: zipfile.ZipFile | None = None
        self._top = PurePosixPath()
        if not path.exists():
            raise InputError(path, "no such file or folder. Download a data set with: nextclade dataset get")
        if not self._folder.is_dir():
            try:
                self._zip = stack.enter_context(zipfile.ZipFile(path))
            except _ZIP_ERRORS as error:
                raise InputError(path, f"a data set is a folder or a zip, and this is neither ({error})") from error
            self._top = self._top_of(self._zip)
        if not self.has(PATHOGEN):
            hint = ". It is of Nextclade 2: get a newer one" if self.has("virus_properties.json") else ""
            raise InputError(path, f"it has no {PATHOGEN}, so it is not a data set of Nextclade 3{hint}")
        self._scratch = stack.enter_context(working_folder())
        self._unpacked: dict[str, Path] = {}

    def _top_of(self, archive: zipfile.ZipFile) -> PurePosixPath:
        tops = [member.parent for member in map(PurePosixPath, archive.namelist()) if member.name == PATHOGEN]
        if len(tops) > 1 and PurePosixPath() not in tops:
            cause = f"it holds several data sets ({some_of(list(map(str, tops)))}). Unpack it, and give each folder"
            raise InputError(self._folder, cause)
        return tops[0] if len(tops) == 1 else PurePosixPath()

    def has(self, name: str) -> bool:
        relative = PurePosixPath(name)
        leaves = relative.is_absolute() or ".." in relative.parts
        if leaves or not (self._zip or (self._folder / name).resolve().is_relative_to(self._folder.resolve())):
            raise InputError(self._folder, f"{name} lies outside the data set. Copy it into the data set's folder")
        return self._member(name) is not None if self._zip else (self._folder / name).is_file()

    def _member(self, name: str) -> zipfile.ZipInfo | None:
        members = self._zip.infolist() if self._zip else []
        return next((member for member in members if PurePosixPath(member.filename) == self._top / name), None)

    def unpacked(self, name: str) -> Path:
        """A plain copy. It is named by us, so that no name in a zip decides where anything is written."""
        if name not in self._unpacked:
            source, copy = self._folder / name, self._scratch / str(len(self._unpacked))
            if self._zip and (member := self._member(name)):
                source = copy.with_suffix(".packed")
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    # zipfile unpacks the other kinds with no limit on memory.
                    raise ValueError("the zip packs it in an unusual way. Unpack the zip, and give the folder")
                try:
                    with self._zip.open(member) as stream:
                        source.write_bytes(_content(stream))
                except _ZIP_ERRORS as error:
                    raise ValueError(f"it cannot be unpacked ({error}). Download the data set again") from error
            with open_bytes(source) as file:
                content = _content(file.stream)
            copy.write_bytes(content)
            self._unpacked[name] = copy
        return self._unpacked[name]

    def text(self, name: str) -> str:
        return self.unpacked(name).read_text("utf-8-sig")

    @contextmanager
    def blamed(self, name: str) -> Iterator[None]:
        """Reports a fault under the name that the user knows the file by."""
        path = self._folder / str(self._top / name).lstrip("/")
        try:
            yield
        except InputError as error:
            raise InputError(path, error.cause, error.line) from error
        except json.JSONDecodeError as error:
            raise InputError(path, f"it is not valid JSON ({error.msg})", error.lineno) from error
        except UnicodeError as error:
            raise InputError(path, "the text is not UTF-8") from error
        except ValueError as error:
            raise InputError(path, str(error)) from error


def _content(stream: IO[bytes]) -> bytearray:
    content = bytearray()
    while block := stream.read(1 << 20):
        content += block
        if len(content) > LARGEST_FILE:
            raise ValueError(f"it unpacks to over {LARGEST_FILE >> 20} MB, which is too much for a data set")
    return content


def _json_object(text: str) -> dict[str, Any]:
    document = deep_json.parsed(text)
    if not isinstance(document, dict):
        raise ValueError("it must hold a JSON object")
    return document


def _reference(path: Path) -> NamedSequence:
    records = read_fasta(path)
    record = next(records, None)
    if record is None or not record.letters or not record.header or next(records, None):
        raise ValueError("a data set's reference must be one named sequence")
    bases = record.letters.upper().replace(b"U", b"T")
    if found := _NOT_A_BASE.search(bases):
        raise ValueError(f"position {found.end():,} has {found[0].decode('latin-1')!r}, which is not a base")
    return NamedSequence(record.header.split()[0], bases.decode())


def _genes(path: Path, sequence: NamedSequence, rules: Rules | None) -> list[Gene]:
    """The genes, under the names that the rules use."""
    # Nextclade does not look at the GFF's first column, so it may call the reference anything.
    with path.open(encoding="utf-8-sig") as lines:
        aliases = {line.partition("\t")[0]: sequence.name for line in lines if "\t" in line}
    try:
        annotation, _ = read_annotation_file(path, Reference.from_sequences({sequence.name: sequence.bases}, aliases))
    except NoGenesError:
        return []
    known = {entry[0] for entry in rules.known_frameshifts} | dict(rules.known_stops).keys() if rules else set()
    named = {name: annotation.find(name) for name in sorted(known)}
    names = {protein.gene: name for name, protein in named.items() if protein and not protein.offset}
    return [Gene(names.get(gene, gene.name), gene.contig, gene.reverse, gene.segments) for gene in annotation.genes]
