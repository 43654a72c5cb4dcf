"""Chooses one name for each protein among the labels of its feature. docs/annotation.md states the rules."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mutstore.errors import some_of
from mutstore.formats.annotation.features import CodingFeature, FeatureFile
from mutstore.genome.annotation import GENE_NAME, with_plain_primes

LONGEST_NAME = 64

_GENE_KEYS = ("name", "gene", "gene_name")
_GENERIC = re.compile(r"\s+(CDS|gene|(poly)?protein|peptide)$", re.IGNORECASE)
_SYMBOL = re.compile(r"(?![DR]NA$)(?=.*[A-Za-z])(?=.*\d|[A-Z]+'*$)[A-Za-z0-9]{1,8}'{0,2}")  # nsp12, 2A, RT, NS1'
_NUMBERED_STEM = re.compile(r"([A-Za-z]{1,5}\d+)[A-Za-z0-9]*[_-]")  # the nsp13 of nsp13_ZBD


class NameCandidates(NamedTuple):
    feature: CodingFeature
    names: list[str]  # best first
    aliases: list[str]
    last_resorts: list[str]  # names that are not worth keeping as aliases


def usable_name(text: str) -> str:
    """Fit to stand before a colon, in a list and in a query."""
    name = with_plain_primes(text.strip()).strip("_.-")
    return name if len(name) <= LONGEST_NAME and re.fullmatch(GENE_NAME, name) else _unpunctuated(text)


def _unpunctuated(text: str) -> str:
    """Fit for a shell too."""
    return re.sub(r"[^\w.-]+", "_", text.replace("'", ""))[:LONGEST_NAME].strip("_.-")


def gene_name_candidates(feature: CodingFeature) -> NameCandidates:
    given, own = _given_name(feature), feature.tag("gene", "gene_name")
    inherited = next(filter(None, map(feature.gene_tags.get, _GENE_KEYS)), "")
    # A CDS's own `gene` is not kept where it contradicts the gene that it fills: it may mean another numbering.
    of_gene = inherited if inherited and (feature.fills_gene or not (own or given)) else own
    wordy = " " in given and bool(of_gene or feature.tag("locus_tag"))
    product = feature.tag("product")
    names = [
        "" if wordy else given,
        of_gene,
        _symbol(_GENERIC.sub("", product)),
        feature.tag("locus_tag") or (feature.gene_tags.get("locus_tag", "") if not given else ""),
        _described(product),
        feature.tag("protein_id"),
    ]
    ids = [feature.gene_tags.get("id", ""), *map(feature.tag, ("gene_id", "id", "transcript_id"))]
    last_resorts = _told_apart(feature, given or own) if given or own else [*ids, _place(feature)]
    synonyms = feature.gene_tags.get("gene_synonym", "") if of_gene == inherited else ""
    aliases = [given, product, _noted(feature), *re.split("[,;]", synonyms)]
    return _labels(feature, names, aliases, last_resorts)


def peptide_name_candidates(feature: CodingFeature, fallback: str) -> NameCandidates:
    """A peptide's `gene` and `locus_tag` are its polyprotein's, and say nothing of it."""
    given, product = _given_name(feature), feature.tag("product")
    last_word = "".join(_GENERIC.sub("", product).split()[-1:])
    names = [given, _symbol(last_word), _noted(feature), _described(product), feature.tag("protein_id")]
    return _labels(feature, names, [product], _told_apart(feature, given) if given else [feature.tag("id"), fallback])


def _told_apart(feature: CodingFeature, name: str) -> list[str]:
    """GFF3 rows of one name and contig that have no ID may be meant as one CDS, so those stay alike and are refused."""
    is_whole = feature.line is None or feature.tag("id")
    return [f"{feature.contig[:30]}_{name}", *([feature.tag("id"), _place(feature)] if is_whole else [])]


def _place(feature: CodingFeature) -> str:
    return "{}_{}-{}".format(feature.contig[:40], *feature.span)


def _labels(
    feature: CodingFeature, names: Iterable[str], aliases: Iterable[str], last_resorts: list[str]
) -> NameCandidates:
    others = re.split("[,;]", f"{feature.tag('alias')},{feature.tag('gene_synonym')}")
    return NameCandidates(feature, _distinct(names), _distinct([*aliases, *others]), _distinct(last_resorts))


def _distinct(texts: Iterable[str]) -> list[str]:
    first: dict[str, str] = {}
    for name in filter(None, map(usable_name, texts)):
        first.setdefault(name.casefold(), name)
    return list(first.values())


def _given_name(feature: CodingFeature) -> str:
    name = feature.tag("name", "standard_name", "label")
    return "" if name == feature.tag("protein_id") else _GENERIC.sub("", name)


def _symbol(text: str) -> str:
    return text if _SYMBOL.fullmatch(text) else ""


def _described(product: str) -> str:
    short = _GENERIC.sub("", product)
    return product if " " in short or short.lower() in ("hypothetical", "putative", "unknown") else short


def _noted(feature: CodingFeature) -> str:
    """The symbol that a note opens with."""
    opening = feature.tag("note").partition(";")[0].strip()
    stem = _NUMBERED_STEM.match(opening)
    return _symbol(opening) or (stem[1] if stem else "")


def choose_names(file: FeatureFile, proteins: Sequence[NameCandidates], taken: set[str], notes: list[str]) -> list[str]:
    """Adds to `taken`, in lower case, the names that it gives out and those that several proteins wanted."""
    names, choices = [""] * len(proteins), [iter(protein.names + protein.last_resorts) for protein in proteins]
    waiting, shared = list(range(len(proteins))), dict[str, list[int]]()
    while waiting:
        claims: defaultdict[str, list[int]] = defaultdict(list)
        for number in waiting:
            names[number] = next((name for name in choices[number] if name.casefold() not in taken), "")
            if not names[number]:
                raise _duplicate(file, proteins[number])
            claims[names[number].casefold()].append(number)
        taken.update(claims)
        waiting = []
        for name, rivals in claims.items():
            if len(rivals) > 1:
                winner = _winner(name, {number: proteins[number].feature for number in rivals})
                waiting += [number for number in rivals if number != winner]
                if name in map(str.casefold, proteins[rivals[0]].names[:1]):
                    shared[names[rivals[0]]] = rivals
    if shared:
        told = [f"{name} ({some_of([names[number] for number in rivals], 3)})" for name, rivals in shared.items()]
        notes.append(f"Proteins that share a name are told apart: {some_of(told)}.")
    return names


def _winner(name: str, rivals: dict[int, CodingFeature]) -> int | None:
    """The one whose product has the name too, else the longest if the others lie within it."""
    called = [
        n for n, rival in rivals.items() if usable_name(_GENERIC.sub("", rival.tag("product"))).casefold() == name
    ]
    if called:
        return called[0] if len(called) == 1 else None
    longest = max(rivals, key=lambda number: rivals[number].length)
    contig, (start, stop) = rivals[longest].contig, rivals[longest].span
    within = all(
        other.contig == contig and start <= other.span[0] <= other.span[1] <= stop for other in rivals.values()
    )
    return longest if within else None


def _duplicate(file: FeatureFile, protein: NameCandidates) -> Exception:
    name = protein.names[0] if protein.names else ""
    if not name:
        return file.error(protein.feature, "needs a name with letters or digits")
    others = (
        other
        for other in (*file.coding, *file.peptides)
        if other is not protein.feature and name.casefold() in map(str.casefold, gene_name_candidates(other).names)
    )
    other = next(others, None)
    where = "another" if other is None else f"the one on line {other.line}" if other.line else str(other)
    cure = "Rename one, or if they are parts of one CDS, " + (
        "give them one ID" if protein.feature.line else "join them"
    )
    return file.error(protein.feature, f"has the same name, {name}, as {where}. {cure}")


def choose_aliases(
    proteins: Sequence[NameCandidates], names: Sequence[str], reserved: Iterable[str]
) -> list[tuple[str, ...]]:
    """The other labels of each protein that nothing else has."""
    labels = [_distinct([*protein.names, *protein.aliases]) for protein in proteins]
    # erm_37 spares a shell the brackets of erm(37). Without its prime alone, NS1' would be another protein.
    labels = [_distinct([*own, *(_unpunctuated(name) for name in own if re.search("[(/]", name))]) for own in labels]
    uses = Counter(label.casefold() for own in (*labels, names, reserved) for label in own)
    return [tuple(label for label in own if uses[label.casefold()] == 1) for own in labels]
