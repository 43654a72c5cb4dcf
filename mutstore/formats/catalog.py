"""Reads a catalogue of resistance mutations: a user's sheet of amino-acid changes by drug or drug class."""

import re
from collections.abc import Iterator
from pathlib import Path
from unicodedata import normalize

from mutstore.errors import InputError, some_of
from mutstore.formats.sheets.delimited import without_thousands_marks
from mutstore.formats.sheets.sheet import Sheet, first_sheet
from mutstore.genome.protein_notation import RESIDUES
from mutstore.genome.resistance_catalog import DELETION, FRAMESHIFT, INSERTION, CatalogEntry

MOST_ENTRIES = 100_000
LONGEST_CELL = 2000  # characters

# The names that the column of each role may have.
_COLUMNS = {
    "drug": ("drug", "drugs", "drug name", "antiviral", "antibiotic", "inhibitor"),
    "class": ("drug class", "class"),
    "mutation": ("mutation", "mutations", "substitution", "aa change", "amino acid change", "variant"),
    "gene": ("gene", "protein"),
    "position": ("position", "pos", "codon"),
    "residues": ("aa", "aas", "amino acid", "amino acids", "residue", "residues", "alt", "mutant"),
    "wild_type": ("ref", "ref aa", "reference aa", "wild type", "wt"),
}
_WORDS = {
    "del": DELETION,
    "deletion": DELETION,
    "ins": INSERTION,
    "insertion": INSERTION,
    "fs": FRAMESHIFT,
    "stop": "*",
}
_THREE_LETTERS = "ala cys asp glu phe gly his ile lys leu met asn pro gln arg ser thr val trp tyr ter"
_NAMED_RESIDUES = dict(zip(_THREE_LETTERS.split(), RESIDUES, strict=True))

_INSERTED = re.compile(r"ins_(?P<gene>[^:]+):(?P<codon>[0-9]{1,9})(?::(?P<new>[A-Z*]+))?", re.IGNORECASE)
_CHANGED = re.compile(
    r"(?:(?P<gene>.+)[:_])?(?:p\.)?(?P<wild_type>[A-Z*]|[A-Z]{3})?(?P<codon>[0-9]{1,9})(?P<new>[A-Z*/_-]+)",
    re.IGNORECASE,
)


def read_catalog(path: Path) -> tuple[list[CatalogEntry], list[str]]:
    """Each drug's mutations once, and notes for the user."""
    sheet = first_sheet(path, lambda sheet: sheet.find(*_COLUMNS["mutation"], *_COLUMNS["residues"]) is not None)
    columns = _find_columns(sheet)
    entries: dict[tuple[object, ...], CatalogEntry] = {}
    spellings: dict[str, str] = {}  # each drug as it was first written
    has_lists = False
    for line, cells, _ in sheet.rows():
        row = {role: " ".join(normalize("NFKC", cells[index]).split()) for role, index in columns.items()}
        if not any(row.values()):
            continue
        try:
            if max(map(len, row.values())) > LONGEST_CELL:
                raise ValueError(f"a cell has over {LONGEST_CELL:,} characters")
            drugs = [name for role in ("drug", "class") for name in _listed(row.get(role, ""))]
            if not drugs:
                raise ValueError("the row names no drug or class. Fill it in on every row, also below merged cells")
            has_lists |= len(_listed(row.get("mutation", ""))) > 1
            for mutation in _mutations(row):
                for drug in drugs:
                    entry = mutation._replace(drug=spellings.setdefault(drug.casefold().rstrip("."), drug), line=line)
                    entries.setdefault(
                        (entry.drug, entry.gene.casefold(), entry.codon, entry.allele, entry.wild_type), entry
                    )
                if len(entries) > MOST_ENTRIES:
                    raise ValueError(f"a catalogue may have at most {MOST_ENTRIES:,} mutations. Split it")
        except ValueError as error:
            raise InputError(path, str(error), line) from error
    if not entries:
        raise InputError(path, "the sheet has no rows below its header")
    notes = [f"{path}: {note}" for note in sheet.notes]
    if unused := [name for index, name in enumerate(sheet.columns) if index not in columns.values()]:
        notes.append(f"Every row counts as resistance, whatever these columns say: {some_of(unused, 10)}.")
    if has_lists:
        notes.append("Where a cell lists several mutations, each counts by itself.")
    return list(entries.values()), notes


def _find_columns(sheet: Sheet) -> dict[str, int]:
    """The index of the column for each role of `_COLUMNS` that the sheet has."""
    columns = {role: index for role, names in _COLUMNS.items() if (index := sheet.find(*names)) is not None}
    if "mutation" in columns:
        columns = {role: index for role, index in columns.items() if role not in ("position", "residues", "wild_type")}
    if columns.keys() & {"drug", "class"} and (
        "mutation" in columns or columns.keys() >= {"gene", "position", "residues"}
    ):
        return columns
    cause = "a catalogue needs a column drug or drug_class, and either mutation or all of gene, position and aa"
    raise InputError(sheet.path, f"{cause}. The columns are {some_of(sheet.columns, 20)}", sheet.header_line)


def _listed(cell: str) -> list[str]:
    return [item for item in map(str.strip, re.split("[,;]", cell)) if item]


def _mutations(row: dict[str, str]) -> Iterator[CatalogEntry]:
    """The changes that a row lists, still without their drug."""
    gene = row.get("gene", "")
    if "mutation" not in row:
        codon = re.fullmatch(r"([0-9]{1,9})(?:[.,]0+)?", without_thousands_marks(row["position"]))
        if not codon:
            raise ValueError(f"the position '{row['position']}' is not a codon's number")
        yield from _entries(gene, int(codon[1]), row.get("wild_type", ""), row["residues"])
        return
    for text in _listed(row["mutation"]) or [""]:
        if re.search("[+&]", text):
            raise ValueError(
                f"'{text}' is a combination, and a catalogue lists only mutations that count by themselves"
            )
        text = re.sub("^aa:(?=.+:)", "", text)  # as mutstore prints it, where a contig has the gene's name
        if match := _INSERTED.fullmatch(text):
            yield CatalogEntry("", match["gene"], int(match["codon"]), INSERTION + (match["new"] or "").upper())
        elif match := _CHANGED.fullmatch(re.sub(" ?: ?| ", ":", text)):
            # Only the first of a list need name the gene.
            gene = match["gene"] or gene
            if ":" in gene:
                raise ValueError(f"'{text}' looks like several mutations. Put commas between them")
            if match["gene"] and row.get("gene", "").casefold() not in ("", gene.casefold()):
                raise ValueError(f"'{text}' is in another gene than the row's, {row['gene']}")
            yield from _entries(gene, int(match["codon"]), match["wild_type"] or "", match["new"])
        else:
            raise ValueError(f"cannot read the mutation '{text}'. Write it like RT:K103N, RT:69del or RT:69ins")


def _entries(gene: str, codon: int, wild_type: str, new: str) -> Iterator[CatalogEntry]:
    """An entry for each of the residues in `new`, as in K103NS."""
    if not gene:
        raise ValueError("the row names no gene. A catalogue lists amino-acid changes, such as RT:K103N")
    has_capitals = (gene + wild_type + new) != (gene + wild_type + new).lower()
    wild_type = _NAMED_RESIDUES.get(wild_type.lower(), wild_type.upper())
    alleles = [allele for word in re.findall(r"[^\s/,;]+", new) for allele in _alleles(word, has_capitals)]
    if not alleles:
        raise ValueError(f"the row names no residue for {gene} {codon}")
    if wild_type in alleles:
        raise ValueError(
            f"{gene}:{wild_type}{codon}{new} lists {wild_type} as wild type and as resistant. Leave one out"
        )
    return (CatalogEntry("", gene, codon, allele, wild_type) for allele in alleles)


def _alleles(word: str, has_capitals: bool) -> list[str]:
    """The residues or indel that a word names.

    Several letters are alternatives, so V179DEL may be three residues, and is never guessed to be a deletion.
    """
    letters = word.upper()
    named = (_WORDS | _NAMED_RESIDUES).get(word.lower())
    is_a_word = word not in (letters, word.lower()) or len(set(letters)) < len(letters) or word == "any"
    are_alternatives = set(letters) <= {*RESIDUES, DELETION, INSERTION} and not is_a_word
    if named and (not are_alternatives or word in _WORDS):
        return [named]
    if named:
        raise ValueError(f"'{word}' can be read in two ways. Write {word.title()} or {'/'.join(letters)}")
    if not are_alternatives:
        raise ValueError(f"cannot read the residues '{word}'. Use {RESIDUES}, - for a deletion and _ for an insertion")
    if has_capitals and set(word) & set("id"):
        raise ValueError(f"in '{word}', a small i or d may be a residue or an indel. Write I, D, ins or del")
    if re.search("_[A-Z]", letters):
        raise ValueError(f"in '{word}', the residues after _ may be inserted ones or alternatives. Put the _ last")
    return list(letters)
