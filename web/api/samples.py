"""The list of samples, their counts, and the samples behind a point of a frequency."""

from mutstore.charts.samples import samples_chart
from mutstore.errors import UsageError
from mutstore.formats.table import Table
from mutstore.query.cohort import Cohort
from mutstore.web.api.among import AMONG, among_in
from mutstore.web.api.parameters import BY, GROUP_BY, SELECTION, choice, selection_in, text, texts, without
from mutstore.web.api.question import Asked, Parameters, Question, command_line
from mutstore.web.connection import ServedDatabase
from mutstore.web.explorer.behind_point import STATES, Point, PointSamples
from mutstore.web.explorer.sample_list import SampleList

_OF_COMMAND: Parameters = {**BY, **GROUP_BY, **SELECTION}
_POINT: Parameters = {
    "mutation": text("List the samples behind this mutation's or combination's frequency."),
    "state": choice(
        "Which of them: `count`, `covered`, `mixed`, or `total` less `covered`. By default carrier.", *STATES
    ),
    "period": text("Only this period, as `frequency` names it: 2021, 2021-03, 2021-W09, 2021-03-15 or all."),
    "group": texts(
        "FIELD=VALUE, or FIELD= for no value: only this group of `frequency`'s `group_by`. Unlike `where`, "
        "it takes the value to the letter, and applies after `one_per`, as groups do.",
        10,
    ),
    **AMONG,
}


def _samples(store: ServedDatabase, asked: Asked) -> Table:
    if asked.keys() & _POINT.keys():
        if "state" in asked and "mutation" not in asked:
            raise UsageError("state needs a mutation")
        if any("=" not in group for group in asked.get("group", ())):
            raise UsageError("write each group as FIELD=VALUE, or as FIELD= for the samples with no value")
        groups = [group.partition("=")[::2] for group in asked.get("group", ())]
        snapshot, selection = store.asked(**selection_in(asked))
        among = among_in(snapshot, selection, asked)
        point = Point(asked.get("mutation"), asked.get("state", "carrier"), asked.get("period"), groups, among)
        return PointSamples(snapshot, selection, asked.get("by"), point)
    if "by" in asked or "group_by" in asked:
        return store.samples(**asked)
    cohort = Cohort(*store.asked(**asked))
    return SampleList(cohort, cohort.notes)


def _counts(store: ServedDatabase, asked: Asked) -> Table:
    if asked.keys() & _POINT.keys() or not asked.keys() & {"by", "group_by"}:
        raise UsageError("the chart of samples is of their counts. Give by or group_by, and no mutation or period")
    return store.samples(**asked)


def _command(table: Table, asked: Asked) -> str | None:
    if isinstance(table, PointSamples):
        if (same := table.as_selection()) is None:
            return None
        asked = without(asked, *BY, *GROUP_BY, "date_from", "date_to", "where", "one_per") | same
    return command_line("samples", _OF_COMMAND, asked)


QUESTIONS = [
    Question(
        "samples",
        "The samples with their dates and metadata; with `by` or `group_by` their counts; or those behind a point.",
        {**_OF_COMMAND, **_POINT},
        _samples,
        lambda table, asked: samples_chart(table, asked.get("by")),
        drawn=_counts,
        command=_command,
    )
]
