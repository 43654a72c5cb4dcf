"""The commands for explaining a mutation, and following alleles across samples."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from mutstore.cli.asking import flags, plot_option
from mutstore.cli.base import open_store, output_options, store_options
from mutstore.errors import some_of
from mutstore.options import (
    SELECTION,
    TRAJECTORY,
)
from mutstore.wording import reworded

_NAMES_IN_A_LINE = 12


@click.command()
@click.argument("mutation")
@flags(SELECTION)
@output_options()
@store_options
def explain(mutation: str, form: str | None, output: Path | None, **asked: Any) -> None:
    """A mutation as bases and as residues, with the codons seen in the store.

    A nucleotide change gets its effect in every gene and mature peptide that reads it. An amino-acid change gets its
    other numberings, its positions and the nucleotide changes that would give it.

    \b
    Example:
      mutstore explain C14408T
      mutstore explain RT:K103N --min-fraction 0.05 --format json
    """
    from mutstore.cli.details import emit_details
    from mutstore.cli.terminal import emit, tell
    from mutstore.formats.output import format_of
    from mutstore.formats.table import Table

    answer = open_store().explain(mutation, **asked)
    answer["notes"] = [reworded(note) for note in answer["notes"]]
    if (form or format_of(output, ("json",))) == "json":
        emit_details(answer, "json", output)
    else:
        emit(Table({"field": str, "value": str}, list(_lines(answer))), form, output)
    tell(answer["notes"])


def _lines(answer: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "mutation", answer["mutation"]
    if answer["key"]:
        yield "key", answer["key"]
    yield from (("other_name", name) for name in answer["other_names"])
    for effect in answer["effects"]:
        lost = ", ".join(f"{first}-{last}" if first < last else str(first) for first, last in effect["unread_codons"])
        what = effect["effect"] + f"; unread codons {lost}" * bool(lost)
        cause = f"{effect['mutation']} gives " * (effect["mutation"] != answer["mutation"])
        yield "effect", f"{cause}{some_of(effect['changes'], _NAMES_IN_A_LINE) or effect['protein']} ({what})"
    for spelling in answer["spellings"]:
        also = f" (gives {some_of(spelling['also'], _NAMES_IN_A_LINE)})" * bool(spelling["also"])
        yield "spelling", f"{spelling['bases']} by {' + '.join(spelling['nucleotides'])}{also}"
    for codon in answer["codons"]:
        yield from _codon_lines(codon)


def _codon_lines(codon: dict[str, Any]) -> Iterator[tuple[str, str]]:
    site, positions = codon["site"], ",".join(map(str, codon["positions"]))
    where = f"{codon['contig']}:{positions}" + ", reverse strand" * (codon["strand"] == "-")
    yield (
        "codon",
        f"{' = '.join([site, *codon['other_names']])} is {codon['reference']} ({codon['residue']}) at {where}",
    )
    yield "samples", f"{site}: " + ", ".join(f"{count} {state}" for state, count in codon["samples"].items())
    for seen in codon["seen"]:
        how = f" by {' + '.join(seen['nucleotides'])}" * bool(seen["nucleotides"])
        what = f"{seen['codon']} ({seen['residue']})" if seen["residue"] else "remade by an indel"
        yield "seen", f"{site} {what}{how}: count {seen['count']}, mixed {seen['mixed']}"
    for indel in codon["indels"]:
        yield "seen_indel", f"{site} {indel['mutation']}: count {indel['count']}, mixed {indel['mixed']}"


@click.command()
@click.argument("mutations", metavar="[MUTATION]...", nargs=-1)
@flags(TRAJECTORY)
@plot_option
@output_options()
@store_options
def trajectory(mutations: tuple[str, ...], form: str | None, output: Path | None, **asked: Any) -> None:
    """Allele fraction and depth across one patient's or site's samples.

    Follows the named mutations, or all that occur. Where a sample was unread the fraction is empty, not 0.
    Up to 10,000 samples and 5,000,000 rows; the heat map draws up to 200 mutations in 150 samples.

    \b
    Example:
      mutstore trajectory --amino-acids --gene S --order-by day --plot spike.png
      mutstore trajectory --where patient=p07 --min-fraction 0.05
      mutstore trajectory RT:K103N RT:M184V --sample week0 --sample week12
    """
    from mutstore.cli.terminal import emit

    given = {name: value for name, value in asked.items() if value is not None}
    emit(open_store().trajectory(mutations, **given), form, output)
