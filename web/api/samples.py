"""The list of samples, their counts, and the samples behind a point of a frequency."""

from dataclasses import replace

from mutstore import options
from mutstore.api.questions import side_selection
from mutstore.charts.samples import samples_chart
from mutstore.errors import UsageError
from mutstore.formats.table import Table
from mutstore.query.analyses.compare import sides_of
from mutstore.query.analyses.resistance import COUNTS, USUAL_INDEL_WINDOW, ResistanceAnswer, ResistanceQuestion
from mutstore.query.cohort import Cohort
from mutstore.query.selection import Selection
from mutstore.store.snapshot import Snapshot
from mutstore.web.api.parameters import (
    BY,
    GROUP_BY,
    SELECTION,
    choice,
    parameters_of,
    selection_in,
    text,
    texts,
    without,
)
from mutstore.web.api.question import Arguments, ParameterFields, QuestionRoute, command_line
from mutstore.web.connection import ServedDatabase
from mutstore.web.queries.behind_point import STATES, ChartPoint, NamedSamples, PointSamples, period_unit
from mutstore.web.queries.sample_list import SampleList

# JOINED: The samples behind a mark of Compare or Resistance, which no filter describes.


_SIDE: ParameterFields = {
    "side": choice("Only this side of `compare`, whose own parameters say what the sides are.", "a", "b"),
    **parameters_of(options.side_options("a") | options.side_options("b")),
}
_DRUG: ParameterFields = {
    "drug": text("Only the samples behind one of this drug's numbers in `resistance`."),
    "catalog": text("The drug's catalogue."),
    "column": choice("Which of its numbers. By default resistant.", *COUNTS),
}
AMONG: ParameterFields = {**_SIDE, **_DRUG}

COLUMN_WORDS = {
    "resistant": "resistant to {}",
    "mixed": "mixed for {}",
    "wild_type": "wild type for {}",
    "unread": "unread for {}",
    "total": "of any status for {}",
    "count": "resistant to {} and read at all of its sites",
    "covered": "read at all the sites of {}",
}


def among_in(snapshot: Snapshot, selection: Selection, asked: Arguments) -> NamedSamples | None:
    for leader, *followers in (_SIDE, _DRUG):
        if leader not in asked and (stray := asked.keys() & set(followers)):
            raise UsageError(f"{min(stray)} needs a {leader}")
    if "side" in asked and "drug" in asked:
        raise UsageError("give a side or a drug, not both")
    if "side" in asked:
        return _of_side(snapshot, selection, asked)
    return _of_drug(snapshot, selection, asked) if "drug" in asked else None


def _of_side(snapshot: Snapshot, selection: Selection, asked: Arguments) -> NamedSamples:
    a, b = (side_selection(side, *map(asked.get, options.side_options(side))) for side in "ab")
    cohorts, labels = sides_of(Cohort(snapshot, replace(selection, one_per=None)), selection, a, b, [])
    place = "ab".index(asked["side"])
    return NamedSamples(cohorts[place].names(), f"on side {labels[place]}")


def _of_drug(snapshot: Snapshot, selection: Selection, asked: Arguments) -> NamedSamples:
    by, column = (
        period_unit(asked["period"]) if "period" in asked else asked.get("by"),
        asked.get("column", "resistant"),
    )
    catalogs = [asked["catalog"]] if "catalog" in asked else []
    answer = ResistanceAnswer(snapshot, ResistanceQuestion(catalogs, selection, by, (), USUAL_INDEL_WINDOW))
    return NamedSamples(answer.names_counted(asked["drug"], column), COLUMN_WORDS[column].format(asked["drug"]))


_OF_COMMAND: ParameterFields = {**BY, **GROUP_BY, **SELECTION}
_POINT: ParameterFields = {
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


def _samples(store: ServedDatabase, asked: Arguments) -> Table:
    if asked.keys() & _POINT.keys():
        if "state" in asked and "mutation" not in asked:
            raise UsageError("state needs a mutation")
        if any("=" not in group for group in asked.get("group", ())):
            raise UsageError("write each group as FIELD=VALUE, or as FIELD= for the samples with no value")
        groups = [group.partition("=")[::2] for group in asked.get("group", ())]
        snapshot, selection = store.asked(**selection_in(asked))
        among = among_in(snapshot, selection, asked)
        point = ChartPoint(asked.get("mutation"), asked.get("state", "carrier"), asked.get("period"), groups, among)
        return PointSamples(snapshot, selection, asked.get("by"), point)
    if "by" in asked or "group_by" in asked:
        return store.samples(**asked)
    cohort = Cohort(*store.asked(**asked))
    return SampleList(cohort, cohort.notes)


def _counts(store: ServedDatabase, asked: Arguments) -> Table:
    if asked.keys() & _POINT.keys() or not asked.keys() & {"by", "group_by"}:
        raise UsageError("the chart of samples is of their counts. Give by or group_by, and no mutation or period")
    return store.samples(**asked)


def _command(table: Table, asked: Arguments) -> str | None:
    if isinstance(table, PointSamples):
        if (same := table.as_selection()) is None:
            return None
        asked = without(asked, *BY, *GROUP_BY, "date_from", "date_to", "where", "one_per") | same
    return command_line("samples", _OF_COMMAND, asked)


QUESTIONS = [
    QuestionRoute(
        "samples",
        "The samples with their dates and metadata; with `by` or `group_by` their counts; or those behind a point.",
        {**_OF_COMMAND, **_POINT},
        _samples,
        lambda table, asked: samples_chart(table, asked.get("by")),
        drawn=_counts,
        command=_command,
    )
]
