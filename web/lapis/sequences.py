"""The three routes that send sequences. They read one sample at a time, as the client takes them."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from flask import Response

from mutstore.errors import UsageError
from mutstore.store.snapshot import Snapshot
from mutstore.web.lapis.filters import StoreView
from mutstore.web.lapis.notation import contig_named, segments
from mutstore.web.lapis.parameters import Ordering, RequestParameters, text_of
from mutstore.web.lapis.replies import JSON, Delivery, as_json, json_array
from mutstore.web.lapis.sample_sequences import SampleSequences
from mutstore.web.lapis.typed_fields import TypedColumn

MOST_LETTERS = 4_000_000_000
MOST_LETTERS_IN_ONE = 50_000_000  # sample, or reference
LONGEST_TEMPLATE = 1_000

_FORMATS = {"fasta": "text/x-fasta", **JSON, "ndjson": "application/x-ndjson"}
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_LINE_BREAK = re.compile(r"[\x00-\x1f\x85\u2028\u2029]")


class _SequenceKind(NamedTuple):
    length: int
    spell: Callable[[SampleSequences], str | None]


def sequences(parameters: RequestParameters, name: str, only: str | None = None) -> Response:
    """`only` is the gene or segment in the path."""
    kind = "gene" if "AminoAcid" in name else "segment"
    names = [only] if only else parameters.names(f"{kind}s")
    ordering, delivery = Ordering(parameters), Delivery(parameters, _FORMATS, name)
    template = parameters.text("fastaHeaderTemplate")
    if len(template) > LONGEST_TEMPLATE:
        raise UsageError(f"fastaHeaderTemplate may have at most {LONGEST_TEMPLATE:,} characters")
    data = StoreView()
    snapshot, cohort = data.snapshot, data.cohort(parameters)
    wanted = _genes(snapshot, names) if kind == "gene" else _segments(snapshot, names, name.startswith("aligned"))
    several = not only and (kind == "gene" or len(snapshot.reference.lengths) > 1)
    # Text and placeholders take turns.
    header = _PLACEHOLDER.split(template or "{sample}" + f"|{{.{kind}}}" * several)
    rows = ordering.page(cohort.in_order(), lambda field: data.column(cohort, field)[1])
    fields = {field for field in header[1::2] if field.lower() != f".{kind}"}
    columns: dict[str, TypedColumn] = {field: data.column(cohort, field)[1].at(rows) for field in fields}
    _check_size(sum(own.length for own in wanted.values()), len(rows))

    def spelled() -> Iterator[tuple[str, dict[str, str | None]]]:
        for record in snapshot.revisions(cohort.index.ledger.revisions(cohort.entries[rows])):
            sample = SampleSequences(snapshot, cohort.selection, record)
            yield record.name, {key: own.spell(sample) for key, own in wanted.items()}

    def fasta() -> Iterator[str]:
        for row, (_, own) in enumerate(spelled()):
            values = {field: text_of(field, values[codes[row]]) for field, (codes, values) in columns.items()}
            for key, letters in own.items():
                if letters is not None:
                    title = "".join(values.get(part, key) if at % 2 else part for at, part in enumerate(header))
                    yield f">{_LINE_BREAK.sub(' ', title)}\n{letters}\n"

    objects = ({"sample": sample} | own for sample, own in spelled())
    if delivery.format == "json":
        return delivery.reply(snapshot, json_array([own] for own in objects))
    return delivery.reply(snapshot, fasta() if delivery.format == "fasta" else (f"{as_json(o)}\n" for o in objects))


def _genes(snapshot: Snapshot, names: list[str]) -> dict[str, _SequenceKind]:
    annotation = snapshot.annotation
    proteins = map(annotation.require, names or [gene.name for gene in annotation.genes])
    return {own.name: _SequenceKind(own.length, partial(SampleSequences.protein, protein=own)) for own in proteins}


def _segments(snapshot: Snapshot, names: list[str], aligned: bool) -> dict[str, _SequenceKind]:
    reference, spell = snapshot.reference, SampleSequences.aligned if aligned else SampleSequences.given
    contigs = {contig_named(reference, name) for name in names}
    return {
        name: _SequenceKind(reference.lengths[contig], partial(spell, contig=contig))
        for name, contig in segments(reference).items()
        if contig in contigs or not names
    }


def _check_size(letters: int, samples: int) -> None:
    if letters > MOST_LETTERS_IN_ONE:
        raise UsageError(
            f"one sample's sequences may have at most {MOST_LETTERS_IN_ONE:,} letters. Use mutstore export"
        )
    if letters * samples > MOST_LETTERS:
        raise UsageError(
            f"{samples:,} samples make over {MOST_LETTERS:,} letters. "
            f"Take {MOST_LETTERS // letters:,} at a time, with limit and offset"
        )
