"""The part of `Database` for drug resistance."""

from functools import partial
from pathlib import Path
from typing import Unpack

from mutstore.api.arguments import FilePath, Names, name_list
from mutstore.api.base import OpenStore
from mutstore.formats.output_files import check_page_path
from mutstore.formats.table import Table, with_chart
from mutstore.options import RESISTANCE, QueryOptions


class Resistance(OpenStore):
    def resistance(
        self,
        *,
        catalog: Names = None,
        by: str | None = None,
        group_by: Names = None,
        per_sample: bool = False,
        indel_window: int = RESISTANCE["indel_window"].default,
        codons: Names = None,
        rules_as_of: int | None = None,
        report: FilePath | None = None,
        **options: Unpack[QueryOptions],
    ) -> Table:
        """Resistant, mixed, wild-type and unread samples by drug. A research summary, not a clinical interpretation."""
        from mutstore.charts.resistance import resistance_overview
        from mutstore.charts.resistance_report import write_report
        from mutstore.resistance.answer import ResistanceAnswer, ResistanceQuestion

        self._with_reference()
        snapshot, selection = self._asked(**options)
        rules_from = None if rules_as_of is None else self._snapshot(rules_as_of)
        question = ResistanceQuestion(
            name_list(catalog), selection, by, name_list(group_by), indel_window, name_list(codons), rules_from
        )
        if report:
            check_page_path(Path(report), "`report=`")
        answer = ResistanceAnswer(snapshot, question)
        if report:
            write_report(answer, Path(report))
        if per_sample:
            return answer.per_sample()
        return with_chart(answer.summary(), partial(resistance_overview, by=by))
