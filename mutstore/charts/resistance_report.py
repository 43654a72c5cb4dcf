"""A resistance summary as a report, or as a part of one."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mutstore.charts.report_page import MOST_ROWS, as_svg, write_page
from mutstore.charts.resistance import resistance_chart, status_chart
from mutstore.formats.table import Table
from mutstore.resistance.answer import ResistanceAnswer
from mutstore.resistance.pools import SANGER_FRACTION
from mutstore.resistance.sample_rows import CAUTION
from mutstore.wording import for_reader

if TYPE_CHECKING:
    import altair

MOST_CHARTED_DRUGS = 24  # where each has a chart of its groups


def write_report(answer: ResistanceAnswer, path: Path) -> None:
    write_page("resistance.html", path, of=resistance_parts(answer))


def resistance_parts(answer: ResistanceAnswer, with_trends: bool = True) -> dict[str, Any]:
    """What the macros of templates/_resistance.html show."""
    question, overall, split = answer.question, answer.summary(overall=True), answer.summary()
    parts: list[dict[str, Any]] = []
    for catalog in answer.catalogs:
        own_overall, own_split = (_where(table, "catalog", catalog.name) for table in (overall, split))
        parts.append(
            {
                "catalog": catalog,
                "rules": answer.judged[catalog.name].catalog,
                "overall": list(own_overall),
                "split": list(islice(own_split, MOST_ROWS + 1)),
                "samples": list(islice(answer.per_sample(found_in=catalog.name), MOST_ROWS + 1)),
                "charts": list(
                    map(as_svg, islice(_charts(answer, own_overall, own_split), None if with_trends else 1))
                ),
            }
        )
    return {
        "parts": parts,
        "caution": CAUTION,
        "notes": [for_reader(note) for note in overall.notes[1:]],
        "by": question.by,
        "fields": answer.fields,
        "groups": answer.group_columns,
        "selection": question.selection,
        "min_depth": answer.min_depth,
        "window": question.indel_window,
        "kinds": {part["rules"].kind for part in parts},
        "scored_fraction": min(question.selection.min_fraction, SANGER_FRACTION),
    }


def _charts(answer: ResistanceAnswer, overall: Table, split: Table) -> Iterator["altair.TopLevelMixin"]:
    by = answer.question.by
    yield status_chart(overall)
    if not answer.fields:
        yield resistance_chart(split, by, "Frequency of resistance")
        return
    for row in islice(overall, MOST_CHARTED_DRUGS):
        title = f"Resistance to {row['drug']}, by {' and '.join(answer.fields)}"
        yield resistance_chart(_where(split, "drug", row["drug"]), by, title, answer.group_columns)


def _where(table: Table, column: str, value: str) -> Table:
    index = list(table.columns).index(column)
    return Table(table.columns, [row for row in table.rows() if row[index] == value])
