"""The samples behind a mark of Compare or Resistance, which no filter describes."""

from dataclasses import replace

from mutstore import options
from mutstore.api.questions import side_selection
from mutstore.errors import UsageError
from mutstore.query.cohort import Cohort
from mutstore.query.resistance.answer import COUNTS, USUAL_INDEL_WINDOW, ResistanceAnswer, ResistanceQuestion
from mutstore.query.selection import Selection
from mutstore.query.trends.compare import sides_of
from mutstore.store.snapshot import Snapshot
from mutstore.web.api.parameters import choice, parameters_of, text
from mutstore.web.api.question import Asked, Parameters
from mutstore.web.explorer.behind_point import Among, kind_of

_SIDE: Parameters = {
    "side": choice("Only this side of `compare`, whose own parameters say what the sides are.", "a", "b"),
    **parameters_of(options.side_options("a") | options.side_options("b")),
}
_DRUG: Parameters = {
    "drug": text("Only the samples behind one of this drug's numbers in `resistance`."),
    "catalog": text("The drug's catalogue."),
    "column": choice("Which of its numbers. By default resistant.", *COUNTS),
}
AMONG: Parameters = {**_SIDE, **_DRUG}

COLUMN_WORDS = {
    "resistant": "resistant to {}",
    "mixed": "mixed for {}",
    "wild_type": "wild type for {}",
    "unread": "unread for {}",
    "total": "of any status for {}",
    "count": "resistant to {} and read at all of its sites",
    "covered": "read at all the sites of {}",
}


def among_in(snapshot: Snapshot, selection: Selection, asked: Asked) -> Among | None:
    for leader, *followers in (_SIDE, _DRUG):
        if leader not in asked and (stray := asked.keys() & set(followers)):
            raise UsageError(f"{min(stray)} needs a {leader}")
    if "side" in asked and "drug" in asked:
        raise UsageError("give a side or a drug, not both")
    if "side" in asked:
        return _of_side(snapshot, selection, asked)
    return _of_drug(snapshot, selection, asked) if "drug" in asked else None


def _of_side(snapshot: Snapshot, selection: Selection, asked: Asked) -> Among:
    a, b = (side_selection(side, *map(asked.get, options.side_options(side))) for side in "ab")
    cohorts, labels = sides_of(Cohort(snapshot, replace(selection, one_per=None)), selection, a, b, [])
    place = "ab".index(asked["side"])
    return Among(cohorts[place].names(), f"on side {labels[place]}")


def _of_drug(snapshot: Snapshot, selection: Selection, asked: Asked) -> Among:
    by, column = kind_of(asked["period"]) if "period" in asked else asked.get("by"), asked.get("column", "resistant")
    catalogs = [asked["catalog"]] if "catalog" in asked else []
    answer = ResistanceAnswer(snapshot, ResistanceQuestion(catalogs, selection, by, (), USUAL_INDEL_WINDOW))
    return Among(answer.names_counted(asked["drug"], column), COLUMN_WORDS[column].format(asked["drug"]))
