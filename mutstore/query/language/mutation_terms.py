"""Terms about a sequence: every mutation, and the forms that only a query has."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.genome.annotation import BASES
from mutstore.genome.consequences import deletion_notes
from mutstore.genome.mutation import IUPAC, Mutation, MutationKind
from mutstore.genome.notation import NucleotideSite
from mutstore.genome.protein_notation import (
    RESIDUES,
    AminoAcidChange,
    QueriedVariant,
    fitting_genes,
    parse_unambiguously,
)
from mutstore.query.classify import AlleleEvidence, evidence_of
from mutstore.query.language.syntax_tree import MutationTerm
from mutstore.query.sources.indexed_samples import IndexedSamples
from mutstore.query.variants import stored_form, variant_named
from mutstore.store.snapshot import Snapshot

_BASE_CODES = {"N": "", **IUPAC}
_RESIDUE_CODES = {"X": "", "B": "DN", "Z": "EQ", "J": "IL"}
_LONGEST_SHOWN = 100
_FURTHEST_SLIDE = 10_000  # positions between two ways to write one insertion

_REFERENCE_LETTER = re.compile(r"(?<![^:])[A-Z*](?=[0-9]+(?:fs|del|[A-Z*.-])?$)", re.IGNORECASE)
_LETTER_AT = re.compile(r"(?P<site>.*[0-9])(?P<letter>[A-Z])", re.IGNORECASE | re.ASCII)
_INSERTION = re.compile(
    r"(?P<outer>.{1,200}:)?ins_(?P<inner>.{1,200}:)?(?P<at>[0-9]{1,12}):(?P<letters>[A-Z*?]+)", re.IGNORECASE
)


class AmbiguityCode(NamedTuple):
    """N, X or an IUPAC code at one site."""

    site: NucleotideSite | AminoAcidChange
    allows: str  # empty for N and X


class InsertionPattern(NamedTuple):
    """Those that can be written after one position with letters that fit a pattern."""

    site: NucleotideSite | AminoAcidChange
    pattern: str


ResolvedTerm = QueriedVariant | AmbiguityCode | InsertionPattern


def resolve_term(snapshot: Snapshot, change: MutationTerm) -> ResolvedTerm:
    if not snapshot.reference.lengths:
        raise UsageError(f"{change.text} cannot be a mutation, since the store has no reference")
    text = _REFERENCE_LETTER.sub("", change.text.strip()) if change.lenient else change.text.strip()
    try:
        return parse_unambiguously(snapshot.annotation, text, partial(_meaning, snapshot))
    except UsageError as error:
        if len(text) > _LONGEST_SHOWN:
            raise UsageError(str(error).replace(text, f"{text[:_LONGEST_SHOWN]}...")) from error
        raise


def _meaning(snapshot: Snapshot, text: str) -> ResolvedTerm:
    try:
        return variant_named(snapshot, text)
    except UsageError:
        if wider := _unknown(snapshot, text) or _insertions(snapshot, text):
            return wider
        raise


def notes_on(snapshot: Snapshot, change: MutationTerm, meaning: ResolvedTerm) -> list[str]:
    if isinstance(meaning, AmbiguityCode) and (genes := fitting_genes(snapshot.annotation, change.text)):
        return [f"{change.text} is taken for an uncertain base. For an amino acid, write {' or '.join(genes[:5])}."]
    return deletion_notes(snapshot.annotation, [meaning]) if isinstance(meaning, QueriedVariant) else []


def evidence_for(samples: IndexedSamples, meaning: QueriedVariant | InsertionPattern) -> AlleleEvidence:
    if not isinstance(meaning, InsertionPattern):
        return evidence_of(samples, meaning)
    contig, position, of_codons = _place(samples, meaning.site)
    members, fractions = samples.calls(_fitting(samples, meaning), of_codons)
    read = np.ones(len(samples), bool)
    read[samples.unread_at(contig, position, position + 1, of_codons)] = False
    read[members[fractions < 0]] = False
    held = np.asarray(np.bincount(members, fractions.clip(0), len(samples)), np.float64)
    return AlleleEvidence(held, np.zeros(len(samples), bool), read)


def shows_ambiguity_code(
    samples: IndexedSamples, unknown: AmbiguityCode
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The members that have just this code, and those whose code allows at least as much."""
    fraction, _, read = evidence_of(samples, unknown.site)
    unread, of_codons = ~read & (fraction == 0), isinstance(unknown.site, AminoAcidChange)
    if of_codons and not unknown.allows:
        return unread, unread
    own = _allowed(samples, unknown.site)
    wanted = sum(1 << (RESIDUES if of_codons else BASES).index(letter) for letter in unknown.allows)
    wider = (own == 0) | ((own & wanted == wanted) & bool(wanted))
    return unread & (own == wanted), unread & wider


def has_iupac_code(samples: IndexedSamples, meaning: ResolvedTerm) -> NDArray[np.bool_]:
    """At a single base, a code rules out whatever it does not allow."""
    if isinstance(meaning, NucleotideSite) or (isinstance(meaning, Mutation) and meaning.kind is MutationKind.MUT):
        return _allowed(samples, meaning) > 0
    return np.zeros(len(samples), bool)


def _unknown(snapshot: Snapshot, text: str) -> AmbiguityCode | None:
    if not (match := _LETTER_AT.fullmatch(text)):
        return None
    try:
        site = variant_named(snapshot, match["site"])
    except UsageError:
        return None
    codes = _RESIDUE_CODES if isinstance(site, AminoAcidChange) else _BASE_CODES
    if isinstance(site, Mutation) or match["letter"].upper() not in codes:
        return None
    return AmbiguityCode(site, codes[match["letter"].upper()])


def _insertions(snapshot: Snapshot, text: str) -> InsertionPattern | None:
    if not (match := _INSERTION.fullmatch(text)):
        return None
    position, letters = int(match["at"]), match["letters"].upper()
    site = _site(snapshot, f"{match['outer'] or ''}{match['inner'] or ''}{max(position, 1)}", text)
    if isinstance(site, AminoAcidChange):
        return (
            None if set(letters) - {*RESIDUES, "X", "?"} else InsertionPattern(site._replace(codon=position), letters)
        )
    if isinstance(site, Mutation) or set(letters) - {*BASES, *_BASE_CODES, "U", "?"}:
        return None
    return InsertionPattern(site._replace(position=position), letters.replace("U", "T"))


def _site(snapshot: Snapshot, name: str, within: str) -> QueriedVariant:
    try:
        return variant_named(snapshot, name)
    except UsageError as error:
        raise UsageError(f"{within[:_LONGEST_SHOWN]}: {str(error).removeprefix(f'{name}: ')}") from error


def _place(samples: IndexedSamples, site: QueriedVariant) -> tuple[str, int, bool]:
    target = stored_form(samples.snapshot.annotation, site)
    return target.contig, target.position, isinstance(site, AminoAcidChange)


def _allowed(samples: IndexedSamples, site: QueriedVariant) -> NDArray[np.int32]:
    """For each member, a bit for each letter that its IUPAC code allows."""
    contig, position, of_codons = _place(samples, site)
    bits = np.zeros(len(samples), np.int32)
    for number, letter in enumerate(RESIDUES if of_codons else BASES):
        members, fractions = samples.calls([Mutation.substitution(contig, position, letter)], of_codons)
        bits[members[fractions == 0]] |= 1 << number
    return bits


def _fitting(samples: IndexedSamples, wanted: InsertionPattern) -> list[Mutation]:
    """Insertions are stored at their leftmost, so each is first slid to the position asked for."""
    import re2

    snapshot, (contig, position, of_codons) = samples.snapshot, _place(samples, wanted.site)
    first, last = max(position - _FURTHEST_SLIDE, 0), position + _FURTHEST_SLIDE
    if isinstance(wanted.site, AminoAcidChange):
        gene, proteome = wanted.site.protein.gene, snapshot.annotation.proteome(contig)
        first, last = proteome.offset_of[gene.name], proteome.offset_of[gene.name] + gene.length

    def letter_at(place: int) -> str:
        return chr(proteome.residues[place]) if of_codons else snapshot.reference.fetch(contig, place, place)

    try:
        pattern = re2.compile(".*".join(map(re.escape, re.split(r"\?+", wanted.pattern))))
    except re2.error:
        raise UsageError("the insertion's pattern is too long") from None
    fitting = []
    for shard in samples.shards(list({samples.space_at(contig, end, of_codons) for end in (first, last)})):
        calls = shard.allele_list[0]
        positions = calls.table["position"]
        for call in calls.where(
            (calls.table["kind"] == MutationKind.INS) & (positions >= first) & (positions <= last)
        ).on(contig):
            if (letters := _slid(call.mutation, position, letter_at)) and pattern.fullmatch(letters):
                fitting.append(call.mutation)
    return fitting


def _slid(insertion: Mutation, position: int, letter_at: Callable[[int], str]) -> str:
    """Its letters if it is written after `position`; empty if it cannot be."""
    start, letters = insertion.position, insertion.bases
    passed = range(start + 1, position + 1) if position > start else range(start, position, -1)
    if any(letter_at(place) != letters[(place - start - 1) % len(letters)] for place in passed):
        return ""
    turns = (position - start) % len(letters)
    return letters[turns:] + letters[:turns]
