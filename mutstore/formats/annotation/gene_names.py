"""Chooses one name for each protein among the labels of its feature, and its aliases. See docs/proteins.md."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mutstore.errors import some_of
from mutstore.formats.annotation.features import CodingFeature, FeatureFile
from mutstore.genome.annotation import GENE_NAME, with_plain_primes

LONGEST_NAME = 64

_GENE_KEYS = ("name", "gene", "gene_name")
_LOCUS_KEYS = ("locus_tag", "old_locus_tag", "gene_id")
_GENERIC = re.compile(r"\s+(CDS|gene|(poly)?protein|peptide)$", re.IGNORECASE)
_SYMBOL = re.compile(r"(?![DR]NA$)(?=.*[A-Za-z])(?=.*\d|[A-Z]+'*$)[A-Za-z0-9]{1,8}'{0,2}")  # nsp12, 2A, RT, NS1'
_NUMBERED_STEM = re.compile(r"([A-Za-z]{1,5}\d+)[A-Za-z0-9]*[_-]")  # the nsp13 of nsp13_ZBD


class NameCandidates(NamedTuple):
    """What a protein might be called."""

    feature: CodingFeature
    names: list[str]  # best first
    aliases: list[str]
    last_resorts: list[str]  # names that are not worth keeping as aliases


def usable_name(text: str) -> str:
    """The label, changed if need be so that it can stand before a colon, in a list and in a query."""
    name = with_plain_primes(text.strip()).strip("_.-")
    return name if len(name) <= LONGEST_NAME and re.fullmatch(GENE_NAME, name) else _unpunctuated(text)


def _unpunctuated(text: str) -> str:
    """The label with no character that a shell would act on."""
    return re.sub(r"[^\w.-]+", "_", text.replace("'", ""))[:LONGEST_NAME].strip("_.-")


def gene_name_candidates(feature: CodingFeature) -> NameCandidates:
    stated_name = _stated_name(feature)
    gene_tag = feature.tag("gene", "gene_name")
    inherited = next(filter(None, map(feature.gene_tags.get, _GENE_KEYS)), "")
    # A CDS's own `gene` is not kept where it contradicts the gene that it fills: it may mean another numbering.
    gene_name = inherited if inherited and (feature.fills_gene or not (gene_tag or stated_name)) else gene_tag
    is_description = " " in stated_name and bool(gene_name or feature.tag("locus_tag"))
    product = feature.tag("product")
    names = [
        "" if is_description else stated_name,
        gene_name,
        _symbol(_GENERIC.sub("", product)),
        feature.tag("locus_tag") or (feature.gene_tags.get("locus_tag", "") if not stated_name else ""),
        _product_name(product),
        feature.tag("protein_id"),
    ]
    ids = [feature.gene_tags.get("id", ""), *map(feature.tag, ("gene_id", "id", "transcript_id"))]
    last_resorts = (
        _fallback_names(feature, stated_name or gene_tag)
        if stated_name or gene_tag
        else [*ids, _name_by_position(feature)]
    )
    synonyms = feature.gene_tags.get("gene_synonym", "") if gene_name == inherited else ""
    aliases = [stated_name, product, _symbol_in_note(feature), *re.split("[,;]", synonyms), *_locus_tags(feature)]
    return _candidates(feature, names, aliases, last_resorts)


def _locus_tags(feature: CodingFeature) -> list[str]:
    stated = (tags.get(key, "") for tags in (feature.tags, feature.gene_tags) for key in _LOCUS_KEYS)
    return [tag for tags in stated for tag in re.split("[,;]", tags)]


def rna_names(features: Sequence[CodingFeature], reserved: Iterable[str]) -> list[list[str]]:
    """For each non-coding RNA, the labels that nothing else has, best first. A name by position is the last resort."""
    labels = []
    for feature in features:
        of_gene = [feature.gene_tags.get(key, "") for key in _GENE_KEYS]
        own = [*map(feature.tag, _GENE_KEYS), *_locus_tags(feature), feature.tag("product")]
        labels.append(_distinct([*of_gene, *own, feature.tag("transcript_id")]))
    uses = Counter(label.casefold() for group in (*labels, reserved) for label in group)
    return [
        [label for label in group if uses[label.casefold()] == 1] or [usable_name(_name_by_position(feature))]
        for feature, group in zip(features, labels, strict=True)
    ]


def peptide_name_candidates(feature: CodingFeature, fallback: str) -> NameCandidates:
    """A peptide's `gene` and `locus_tag` are those of its polyprotein, so they are not used."""
    stated_name = _stated_name(feature)
    product = feature.tag("product")
    last_word = "".join(_GENERIC.sub("", product).split()[-1:])
    names = [
        stated_name,
        _symbol(last_word),
        _symbol_in_note(feature),
        _product_name(product),
        feature.tag("protein_id"),
    ]
    return _candidates(
        feature,
        names,
        [product],
        _fallback_names(feature, stated_name) if stated_name else [feature.tag("id"), fallback],
    )


def _fallback_names(feature: CodingFeature, name: str) -> list[str]:
    """Fallback names for a feature whose name another has too.

    GFF3 rows with one name and contig and no ID may be meant as one CDS. They get equal fallbacks, and so are refused.
    """
    is_whole = feature.line is None or feature.tag("id")
    return [f"{feature.contig[:30]}_{name}", *([feature.tag("id"), _name_by_position(feature)] if is_whole else [])]


def _name_by_position(feature: CodingFeature) -> str:
    return "{}_{}-{}".format(feature.contig[:40], *feature.span)


def _candidates(
    feature: CodingFeature, names: Iterable[str], aliases: Iterable[str], last_resorts: list[str]
) -> NameCandidates:
    others = re.split("[,;]", f"{feature.tag('alias')},{feature.tag('gene_synonym')}")
    return NameCandidates(feature, _distinct(names), _distinct([*aliases, *others]), _distinct(last_resorts))


def _distinct(texts: Iterable[str]) -> list[str]:
    """The usable names, without repeats in any letter case."""
    first: dict[str, str] = {}
    for name in filter(None, map(usable_name, texts)):
        first.setdefault(name.casefold(), name)
    return list(first.values())


def _stated_name(feature: CodingFeature) -> str:
    """The name that the file gives the feature outright, without a generic last word such as "protein"."""
    name = feature.tag("name", "standard_name", "label")
    return "" if name == feature.tag("protein_id") else _GENERIC.sub("", name)


def _symbol(text: str) -> str:
    """The text if it looks like a gene symbol, such as nsp12. Otherwise empty."""
    return text if _SYMBOL.fullmatch(text) else ""


def _product_name(product: str) -> str:
    """A name made of the product, without its generic last word if one telling word remains."""
    short = _GENERIC.sub("", product)
    return product if " " in short or short.lower() in ("hypothetical", "putative", "unknown") else short


def _symbol_in_note(feature: CodingFeature) -> str:
    """The symbol that the feature's note opens with, if any."""
    opening = feature.tag("note").partition(";")[0].strip()
    stem = _NUMBERED_STEM.match(opening)
    return _symbol(opening) or (stem[1] if stem else "")


def choose_names(file: FeatureFile, proteins: Sequence[NameCandidates], taken: set[str], notes: list[str]) -> list[str]:
    """A distinct name for each protein.

    In each round, every protein without a name claims its best one that is still free. Of rivals for a name at most one
    wins, and the others try again. Every name that was claimed is added to `taken`, in lower case.
    """
    names = [""] * len(proteins)
    choices = [iter(protein.names + protein.last_resorts) for protein in proteins]
    waiting = list(range(len(proteins)))
    shared: dict[str, list[int]] = {}  # the proteins that had each name as their first choice
    while waiting:
        claims: defaultdict[str, list[int]] = defaultdict(list)
        for number in waiting:
            names[number] = next((name for name in choices[number] if name.casefold() not in taken), "")
            if not names[number]:
                raise _no_name_error(file, proteins[number])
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
        examples = [f"{name} ({some_of([names[number] for number in rivals], 3)})" for name, rivals in shared.items()]
        notes.append(f"Proteins that share a name are told apart: {some_of(examples)}.")
    return names


def _winner(name: str, rivals: dict[int, CodingFeature]) -> int | None:
    """Which rival keeps a name: the one whose product has it too, or else the longest if the others lie within it."""
    called = [
        number
        for number, rival in rivals.items()
        if usable_name(_GENERIC.sub("", rival.tag("product"))).casefold() == name
    ]
    if called:
        return called[0] if len(called) == 1 else None
    longest = max(rivals, key=lambda number: rivals[number].length)
    contig = rivals[longest].contig
    start, stop = rivals[longest].span
    within = all(
        other.contig == contig and start <= other.span[0] <= other.span[1] <= stop for other in rivals.values()
    )
    return longest if within else None


def _no_name_error(file: FeatureFile, protein: NameCandidates) -> Exception:
    """The error for a protein that has run out of names."""
    name = protein.names[0] if protein.names else ""
    if not name:
        return file.error(protein.feature, "needs a name with letters or digits")
    others = (
        other
        for other in (*file.coding, *file.peptides)
        if other is not protein.feature and name.casefold() in map(str.casefold, gene_name_candidates(other).names)
    )
    other = next(others, None)
    where = "another"
    if other is not None:
        where = f"the one on line {other.line}" if other.line else str(other)
    joining = "give them one ID" if protein.feature.line else "join them"
    cure = f"Rename one, or if they are parts of one CDS, {joining}"
    return file.error(protein.feature, f"has the same name, {name}, as {where}. {cure}")


def choose_aliases(
    proteins: Sequence[NameCandidates], names: Sequence[str], reserved: Iterable[str]
) -> list[tuple[str, ...]]:
    """For each protein, those of its other labels that no other protein or contig has."""
    labels = []
    for protein in proteins:
        written = _distinct([*protein.names, *protein.aliases])
        # erm_37 spares a shell the brackets of erm(37). A prime alone is not dropped: NS1' is another protein than NS1.
        for_shell = [_unpunctuated(name) for name in written if re.search("[(/]", name)]
        labels.append(_distinct(written + for_shell))
    uses = Counter(label.casefold() for group in (*labels, names, reserved) for label in group)
    return [tuple(label for label in group if uses[label.casefold()] == 1) for group in labels]
