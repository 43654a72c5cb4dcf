"""The three LAPIS routes that send sequences. They read one sample at a time, as the client takes them."""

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
MOST_LETTERS_IN_ONE = 50_000_000  # in one sample's sequences, or in the reference
LONGEST_TEMPLATE = 1_000

_FORMATS = {"fasta": "text/x-fasta", **JSON, "ndjson": "application/x-ndjson"}
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_LINE_BREAK = re.compile(r"[\x00-\x1f\x85\u2028\u2029]")


class _SequenceKind(NamedTuple):
    """A gene or a segment that is to be sent for each sample."""

    length: int
    spell: Callable[[SampleSequences], str | None]


def sequences(parameters: RequestParameters, name: str, only: str | None = None) -> Response:
    """Answers the route called `name`. `only` is the gene or segment in its path, if there is one."""
    kind = "gene" if "AminoAcid" in name else "segment"
    names = [only] if only else parameters.names(f"{kind}s")
    ordering = Ordering(parameters)
    delivery = Delivery(parameters, _FORMATS, name)
    template = parameters.text("fastaHeaderTemplate")
    if len(template) > LONGEST_TEMPLATE:
        raise UsageError(f"fastaHeaderTemplate may have at most {LONGEST_TEMPLATE:,} characters")
    view = StoreView()
    snapshot = view.snapshot
    cohort = view.cohort(parameters)
    requested = _genes(snapshot, names) if kind == "gene" else _segments(snapshot, names, name.startswith("aligned"))
    several = not only and (kind == "gene" or len(snapshot.reference.lengths) > 1)
    default_template = f"{{sample}}|{{.{kind}}}" if several else "{sample}"
    header = _PLACEHOLDER.split(template or default_template)  # literal text and field names, in turn
    rows = ordering.page(cohort.in_order(), lambda field: view.column(cohort, field)[1])
    fields = {field for field in header[1::2] if field.lower() != f".{kind}"}
    columns: dict[str, TypedColumn] = {field: view.column(cohort, field)[1].at(rows) for field in fields}
    _check_size(sum(sequence.length for sequence in requested.values()), len(rows))

    def sequences_by_sample() -> Iterator[tuple[str, dict[str, str | None]]]:
        for record in snapshot.revisions(cohort.index.ledger.revisions(cohort.entries[rows])):
            sample = SampleSequences(snapshot, cohort.selection, record)
            yield record.name, {key: sequence.spell(sample) for key, sequence in requested.items()}

    def fasta() -> Iterator[str]:
        for row, (_, by_name) in enumerate(sequences_by_sample()):
            values = {field: text_of(field, values[codes[row]]) for field, (codes, values) in columns.items()}
            for key, letters in by_name.items():
                if letters is not None:
                    title = "".join(values.get(part, key) if at % 2 else part for at, part in enumerate(header))
                    yield f">{_LINE_BREAK.sub(' ', title)}\n{letters}\n"

    objects = ({"sample": sample} | by_name for sample, by_name in sequences_by_sample())
    if delivery.format == "json":
        return delivery.reply(snapshot, json_array([record] for record in objects))
    if delivery.format == "ndjson":
        return delivery.reply(snapshot, (f"{as_json(record)}\n" for record in objects))
    return delivery.reply(snapshot, fasta())


def _genes(snapshot: Snapshot, names: list[str]) -> dict[str, _SequenceKind]:
    annotation = snapshot.annotation
    proteins = map(annotation.require, names or [gene.name for gene in annotation.genes])
    return {
        protein.name: _SequenceKind(protein.length, partial(SampleSequences.protein, protein=protein))
        for protein in proteins
    }


def _segments(snapshot: Snapshot, names: list[str], aligned: bool) -> dict[str, _SequenceKind]:
    reference = snapshot.reference
    spell = SampleSequences.aligned if aligned else SampleSequences.given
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
