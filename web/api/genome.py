"""The questions behind the pages Genome and Sample."""

from typing import TYPE_CHECKING

from apiflask import fields, validators

from mutstore import options
from mutstore.charts.common import blank_chart
from mutstore.charts.genome import genome_chart
from mutstore.charts.heat_map import MOST_ROWS, heat_map
from mutstore.charts.series import NUMBERS, FrequencySeries
from mutstore.formats.table import Table
from mutstore.query.analyses.frequency import frequency
from mutstore.query.analyses.genome_view import GenomeView, commonest, genome_view
from mutstore.query.counting import carried_alleles
from mutstore.query.variants import variant_name
from mutstore.web.api.parameters import AS_OF, BY, SELECTION, parameters_of, text, whole_number, without
from mutstore.web.api.question import Arguments, ParameterFields, QuestionRoute, command_line
from mutstore.web.connection import ServedDatabase
from mutstore.web.queries.sample_parts import PARTS, sample_table

if TYPE_CHECKING:
    import altair

_USUAL_FREQUENCY = options.MIN_FREQUENCY["min_frequency"].default
_USUAL_ROWS, _USUAL_PERIOD = 40, "month"

_SCAN: ParameterFields = parameters_of(options.SCOPE | options.MIN_FREQUENCY | options.SELECTION)


class _Drawn(Table):
    def __init__(self, view: GenomeView, version: int) -> None:
        super().__init__({}, [], view.notes, version)
        self.view = view


def _genome(store: ServedDatabase, asked: Arguments) -> Table:
    cohort, scope = store.scanned(**asked)
    return _Drawn(genome_view(cohort, scope, asked.get("min_frequency", _USUAL_FREQUENCY)), cohort.snapshot.version)


def _over_time(store: ServedDatabase, asked: Arguments) -> Table:
    cohort, scope = store.scanned(**without(asked, "by", "rows"))
    snapshot, most = cohort.snapshot, asked.get("rows", _USUAL_ROWS)
    found = carried_alleles(cohort, scope, asked.get("min_frequency", _USUAL_FREQUENCY))
    if not found:
        return Table({"mutation": str, "period": str, **NUMBERS}, [], cohort.notes, snapshot.version)
    names = [variant_name(snapshot, row.allele) for row in commonest(found, most)]
    table = frequency(snapshot, names, cohort.selection, asked.get("by", _USUAL_PERIOD))
    table.notes += [f"Of {len(found):,} mutations, these are the {most:,} with the most carriers."] * (
        len(found) > most
    )
    return table


def _heat_map(table: Table, asked: Arguments) -> "altair.TopLevelMixin":
    if next(table.rows(), None) is None:
        return blank_chart(FrequencySeries(table).title(), "No mutation to show in dated samples.")
    return heat_map(table, asked.get("by", _USUAL_PERIOD))


def _over_time_command(table: Table, asked: Arguments) -> str | None:
    names = list(dict.fromkeys(row[0] for row in table.rows()))
    whole_question = {"by": _USUAL_PERIOD, **asked, "mutations": names}
    return command_line("frequency", {**BY, **SELECTION}, whole_question, ["mutations"]) if names else None


QUESTIONS = [
    QuestionRoute(
        "genome",
        "As `mutations`. Its chart has them along the reference, with the genes and the share of samples read.",
        _SCAN,
        lambda store, asked: store.mutations(**asked),
        lambda drawn, _: genome_chart(drawn.view),
        drawn=_genome,
        command=lambda _, asked: command_line("mutations", _SCAN, asked),
        has_plot=True,
    ),
    QuestionRoute(
        "heat_map",
        "As `frequency`, by default by month, for those of `mutations` that have the most carriers.",
        {"rows": whole_number(f"The most mutations. By default {_USUAL_ROWS}.", 1, MOST_ROWS), **BY, **_SCAN},
        _over_time,
        _heat_map,
        command=_over_time_command,
    ),
    QuestionRoute(
        "show",
        "One part of a sample as a table.",
        {
            "name": text("The sample.", required=True),
            "part": fields.String(required=True, validate=validators.OneOf(list(PARTS))),
            **AS_OF,
        },
        lambda store, asked: sample_table(store.snapshot(asked.get("as_of")), asked["name"], asked["part"]),
        command=lambda _, asked: command_line("show", AS_OF, asked, ["name"]),
    ),
]
