"""A table of frequencies as the series that its charts draw."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mutstore.charts.common import subtitle
from mutstore.formats.table import Table
from mutstore.query.ordering import natural_key

if TYPE_CHECKING:
    import altair

NUMBERS = {"count": int, "covered": int, "total": int, "frequency": float, "ci_low": float, "ci_high": float}

SeriesKey = tuple[str, str]  # a mutation and a group
ChartPoint = dict[str, Any]

_NO_VALUE = "(no value)"
_SUBTITLE_WIDTH = 130


class FrequencySeries:
    """A series is one mutation in one group, over the periods.

    The table's first column names the mutation. Its other columns of text, apart from `period`, name the group.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._name_column, *labels = (name for name, kind in table.columns.items() if kind is str)
        self.fields = [name for name in labels if name != "period"]
        covered = Counter[SeriesKey]()
        periods = set()
        for key, row in self.rows():
            covered[key] += row["covered"]
            periods.add(row["period"])
        self.periods: list[str] = sorted(periods)
        self.names = list(dict.fromkeys(name for name, _ in covered))
        self.groups = sorted(
            {group for _, group in covered}, key=lambda group: (group == _NO_VALUE, natural_key(group), group)
        )
        self.covered = {(n, group): covered[n, group] for n in self.names for group in self.groups}

    def rows(self) -> Iterator[tuple[SeriesKey, dict[str, Any]]]:
        return (((row[self._name_column], group_label(map(row.get, self.fields))), row) for row in self._table)

    def label(self, key: SeriesKey) -> str:
        return " \N{MIDDLE DOT} ".join(key) if self.fields else key[0]

    def best(self, most: int, scores: Mapping[SeriesKey, float], which: str) -> tuple[list[SeriesKey], list[str]]:
        """The series of highest score, in their own order, and a note if others are left out."""
        kept = set(sorted(self.covered, key=lambda key: -scores.get(key, -1))[:most])
        note = f"Of {len(self.covered):,} rows, only the {most:,} {which} are drawn."
        return [key for key in self.covered if key in kept], [note] if len(kept) < len(self.covered) else []

    def points(self, keys: Sequence[SeriesKey], since: str = "") -> list[ChartPoint]:
        """Series by series. A field's own name is not used as a key, since Vega reads dots and brackets in those."""
        by_series: dict[SeriesKey, list[ChartPoint]] = {key: [] for key in keys}
        for key, row in self.rows():
            if key in by_series and row["period"] >= since:
                labels = {"name": key[0], "group": key[1], "row": self.label(key), "period": row["period"]}
                by_series[key].append(labels | {name: row[name] for name in NUMBERS})
        return [point for points in by_series.values() for point in points]

    def title(self, *remarks: str) -> "altair.Title":
        import altair as alt

        lines = subtitle([*remarks, *self._table.notes], _SUBTITLE_WIDTH)
        by = f", by {' and '.join(self.fields)}" if self.fields else ""
        return alt.Title(f"Mutation frequency{by}", subtitle=lines, anchor="start")

    def tooltips(self) -> list["altair.Tooltip"]:
        import altair as alt

        return [
            alt.Tooltip("name:N", title=self._name_column),
            *([alt.Tooltip("group:N")] if self.fields else []),
            alt.Tooltip("period:N"),
            *(alt.Tooltip(f"{name}:Q", format="," if kind is int else ".1%") for name, kind in NUMBERS.items()),
        ]


def group_label(values: Iterable[str | None]) -> str:
    return " / ".join(value or _NO_VALUE for value in values)
