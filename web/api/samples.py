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
    Arguments,
    ParameterFields,
    choice,
    command_line,
    parameters_of,
    selection_in,
    text,
    texts,
    without,
)
from mutstore.web.api.routes import QuestionRoute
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
SIDE_OR_DRUG: ParameterFields = {**_SIDE, **_DRUG}

COLUMN_WORDS = {
    "resistant": "resistant to {}",
    "mixed": "mixed for {}",
    "wild_type": "wild type for {}",
    "unread": "unread for {}",
    "total": "of any status for {}",
    "count": "resistant to {} and read at all of its sites",
    "covered": "read at all the sites of {}",
}


def _side_or_drug_samples(snapshot: Snapshot, selection: Selection, arguments: Arguments) -> NamedSamples | None:
    for leader, *followers in (_SIDE, _DRUG):
        if leader not in arguments and (stray := arguments.keys() & set(followers)):
            raise UsageError(f"{min(stray)} needs a {leader}")
    if "side" in arguments and "drug" in arguments:
        raise UsageError("give a side or a drug, not both")
    if "side" in arguments:
        return _side_samples(snapshot, selection, arguments)
    return _drug_samples(snapshot, selection, arguments) if "drug" in arguments else None


def _side_samples(snapshot: Snapshot, selection: Selection, arguments: Arguments) -> NamedSamples:
    a, b = (side_selection(side, *map(arguments.get, options.side_options(side))) for side in "ab")
    cohorts, labels = sides_of(Cohort(snapshot, replace(selection, one_per=None)), selection, a, b, [])
    place = "ab".index(arguments["side"])
    return NamedSamples(cohorts[place].names(), f"on side {labels[place]}")


def _drug_samples(snapshot: Snapshot, selection: Selection, arguments: Arguments) -> NamedSamples:
    by, column = (
        period_unit(arguments["period"]) if "period" in arguments else arguments.get("by"),
        arguments.get("column", "resistant"),
    )
    catalogs = [arguments["catalog"]] if "catalog" in arguments else []
    answer = ResistanceAnswer(snapshot, ResistanceQuestion(catalogs, selection, by, (), USUAL_INDEL_WINDOW))
    return NamedSamples(answer.names_counted(arguments["drug"], column), COLUMN_WORDS[column].format(arguments["drug"]))


_COMMAND_PARAMETERS: ParameterFields = {**BY, **GROUP_BY, **SELECTION}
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
    **SIDE_OR_DRUG,
}


def _samples(store: ServedDatabase, arguments: Arguments) -> Table:
    if arguments.keys() & _POINT.keys():
        if "state" in arguments and "mutation" not in arguments:
            raise UsageError("state needs a mutation")
        if any("=" not in group for group in arguments.get("group", ())):
            raise UsageError("write each group as FIELD=VALUE, or as FIELD= for the samples with no value")
        groups = [group.partition("=")[::2] for group in arguments.get("group", ())]
        snapshot, selection = store.snapshot_and_selection(**selection_in(arguments))
        among = _side_or_drug_samples(snapshot, selection, arguments)
        point = ChartPoint(
            arguments.get("mutation"), arguments.get("state", "carrier"), arguments.get("period"), groups, among
        )
        return PointSamples(snapshot, selection, arguments.get("by"), point)
    if "by" in arguments or "group_by" in arguments:
        return store.samples(**arguments)
    cohort = Cohort(*store.snapshot_and_selection(**arguments))
    return SampleList(cohort, cohort.notes)


def _counts(store: ServedDatabase, arguments: Arguments) -> Table:
    if arguments.keys() & _POINT.keys() or not arguments.keys() & {"by", "group_by"}:
        raise UsageError("the chart of samples is of their counts. Give by or group_by, and no mutation or period")
    return store.samples(**arguments)


def _command(table: Table, arguments: Arguments) -> str | None:
    if isinstance(table, PointSamples):
        if (same := table.as_selection()) is None:
            return None
        arguments = without(arguments, *BY, *GROUP_BY, "date_from", "date_to", "where", "one_per") | same
    return command_line("samples", _COMMAND_PARAMETERS, arguments)


QUESTIONS = [
    QuestionRoute(
        "samples",
        "The samples with their dates and metadata; with `by` or `group_by` their counts; or those behind a point.",
        {**_COMMAND_PARAMETERS, **_POINT},
        _samples,
        lambda table, arguments: samples_chart(table, arguments.get("by")),
        chart_table=_counts,
        command=_command,
    )
]
