"""The box into which a visitor types a mutation.

The box sends its text as the parameter `typed`. Once that has one meaning, the page redirects to an address with the
exact name in `mutation`. Until then the page shows the possible meanings, or what is wrong.
"""

from collections.abc import Callable
from typing import NamedTuple

from flask import abort, redirect, request

from mutstore.errors import UsageError
from mutstore.options import LONGEST_NAME
from mutstore.query.language.gene_effects import change_or_effect
from mutstore.store.snapshot import Snapshot
from mutstore.web.pages.context import url_values
from mutstore.web.pages.filter_bar import here, split_query
from mutstore.web.queries.typed_names import Interpretation, checked_name, interpret, unambiguous_name
from mutstore.wording import for_reader

_MOST_READINGS = 12


class MutationBox(NamedTuple):
    """What templates/_mutation_box.html shows."""

    names: list[str]  # the page's valid mutations
    text: str  # in the box
    problems: list[str]
    typed: str = ""
    taken_as: str | None = None  # the exact name that `typed` was taken to mean
    readings: list[tuple[Interpretation, str]] = []  # noqa: RUF012  each with the address that chooses it
    more_readings: int = 0

    @property
    def is_open(self) -> bool:
        """Whether the visitor has yet to choose a meaning, or to correct a name."""
        return bool(self.problems or (self.readings and not self.taken_as))


def mutation_box(snapshot: Snapshot, *, single: bool = False, combinations: bool = True) -> MutationBox:
    """Reads the box from the URL. Aborts with a redirect if what was typed adds a mutation to the page.

    A `single` box holds one mutation. Without `combinations`, `A & B` is taken as two mutations.
    """

    def parts_of(name: str) -> list[str]:
        return [name] if combinations or " & " not in name else split_query(name)

    def check(name: str) -> None:
        if len(name) > LONGEST_NAME:
            raise UsageError(f"{name[:30]}... has over {LONGEST_NAME:,} characters")
        (checked_name if combinations else change_or_effect)(snapshot, name)

    typed = request.args.get("typed", "").strip()
    in_url = url_values("mutation")[: 1 if single else None]
    if not snapshot.reference.lengths:
        return MutationBox([], typed, [])
    refused = {name: cause for name in in_url if (cause := _refusal(check, name))}
    names = [name for name in in_url if name not in refused]
    if not typed and refused:  # an address written by hand may hold a loose name, which is then read as typed
        typed = next(iter(refused))
        del refused[typed]
    problems = list(refused.values())
    if not typed:
        return MutationBox(names, unambiguous_name(snapshot, names[0]) if single and names else "", problems)
    try:
        name, readings = interpret(snapshot, typed)
        parts = parts_of(name) if name else []
        for part in parts:
            check(part)
    except UsageError as error:
        return MutationBox(names, typed, [for_reader(str(error)), *problems])
    if not set(parts) <= set(names):
        chosen = parts if single else list(dict.fromkeys([*names, *parts, *refused]))
        abort(redirect(here(mutation=chosen, typed=typed if readings else None)))
    others = [] if single else [other for other in names if other not in parts]
    offered = [(reading, here(mutation=others, typed=reading.text)) for reading in readings[:_MOST_READINGS]]
    text = typed
    if name:
        text = unambiguous_name(snapshot, name) if single else ""
    return MutationBox(names, text, problems, typed, name, offered, len(readings) - len(offered))


def _refusal(check: Callable[[str], None], name: str) -> str | None:
    """Why `check` refuses the name, or None if it does not."""
    try:
        check(name)
    except UsageError as error:
        return for_reader(str(error))
    return None
