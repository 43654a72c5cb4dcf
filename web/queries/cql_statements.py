"""The CQL that gives one mutation's frequency, as docs/cql.md explains it."""

from collections.abc import Iterator
from datetime import date, timedelta

from mutstore.genome.dates import Precision
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.language.combinations import Combination, variant_or_combination
from mutstore.query.planner import slices_can_answer
from mutstore.query.selection import Selection
from mutstore.query.sources.index.index import index_of
from mutstore.query.variants import stored_form, stored_placements
from mutstore.store.snapshot import Snapshot

_MOST_LISTED = 100  # keys or bins in one statement
_FINE_ENOUGH = {"day": 1, "week": 1, "month": 2, "year": 3, None: 4}  # how many of the precisions, from the finest


def frequency_statements(snapshot: Snapshot, text: str, selection: Selection, by: str | None) -> list[str] | None:
    """For all periods together. None unless the sliced tables alone can tell."""
    if selection.include_mixed or not slices_can_answer(snapshot, selection):
        return None
    variant, annotation = variant_or_combination(snapshot, text), snapshot.annotation
    if isinstance(variant, Combination):
        return None
    allele = stored_form(annotation, variant)
    if not isinstance(allele, Mutation):
        return None
    placements = stored_placements(snapshot, allele, isinstance(variant, AminoAcidChange))
    if isinstance(variant, AminoAcidChange):
        keys = [AminoAcidChange.at(annotation, placed).key(annotation) for placed in placements]
        owner, start = f"gene = {_quoted(variant.protein.gene.name)}", variant.protein.offset + variant.codon
        calls, unread, bins = f"aa_mutations\nWHERE {owner}", f"aa_unread\nWHERE {owner}", []
    else:
        keys = [placed.key(snapshot.reference) for placed in placements]
        owner, start = f"contig = {_quoted(allele.contig)}", allele.position
        bins = list(map(str, snapshot.settings.bins(max(start, 1), allele.stop)))
        calls, unread = f"mutations\nWHERE {owner}", f"unread\nWHERE {owner} AND {_among('bin', bins)}"
    if max(len(keys), len(bins)) > _MOST_LISTED:
        return None
    calls += f" AND {_among('mutation', list(map(_quoted, keys)))}"
    enough = f"fraction >= {selection.min_fraction!r}"
    at_site = f"start <= {start + allele.stop - allele.position} AND stop >= {start} ALLOW FILTERING;"
    statements = []
    for whose, rows in _slices(snapshot, selection, by):
        if by:
            whose += f", all {by}s together"
        if allele.kind is MutationKind.MUT:
            statements += [
                f"-- Count, {whose}\nSELECT count(*) FROM {calls} AND {rows}\n  AND {enough} ALLOW FILTERING;",
                f"-- Total, {whose}\nSELECT count(*) FROM samples_by_date\nWHERE {rows};",
                f"-- Unread, {whose}. Covered is total less unread\n"
                f"SELECT count(*) FROM {unread} AND {rows}\n  AND {at_site}",
            ]
        else:
            statements += [
                f"-- Calls, {whose}. Count the ids whose summed {enough}\n"
                f"SELECT sample_id, fraction FROM {calls} AND {rows};",
                f"-- Total, {whose}\nSELECT count(*) FROM samples_by_date\nWHERE {rows};",
                f"-- Unread, {whose}. Covered is total less these ids, except those with a fraction above 0\n"
                f"SELECT sample_id FROM {unread} AND {rows}\n  AND {at_site}",
            ]
    return statements or None


def _slices(snapshot: Snapshot, selection: Selection, by: str | None) -> Iterator[tuple[str, str]]:
    """For each precision in use, the samples whose date lies wholly in the window and in one period."""
    first, last = selection.first, selection.last
    in_use = index_of(snapshot).ledger.calendar.years
    for precision in list(Precision)[: _FINE_ENOUGH[by]]:
        if precision is Precision.NONE:
            if precision in in_use and not first and not last:
                yield "undated", "year = 0 AND precision = 'none'"
            continue
        # A month or year is filed under its first day, so the one that the window's end cuts must be left out.
        end = last and _start_of(last + timedelta(1), precision)
        years = [
            y for y in in_use.get(precision, ()) if (not first or y >= first.year) and (not last or y <= last.year)
        ]
        if years and not (first and end and first >= end):
            bounds = [f"sample_id {sign} minTimeuuid('{day}+0000')" for sign, day in ((">=", first), ("<", end)) if day]
            partitions = f"{_among('year', list(map(str, years)))} AND precision = '{precision}'"
            yield f"dated to the {precision}", "\n  AND ".join([partitions, *bounds])


def _start_of(day: date, precision: Precision) -> date:
    if precision is Precision.DAY:
        return day
    return day.replace(day=1, month=1 if precision is Precision.YEAR else day.month)


def _among(column: str, values: list[str]) -> str:
    return f"{column} = {values[0]}" if len(values) == 1 else f"{column} IN ({', '.join(values)})"


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
