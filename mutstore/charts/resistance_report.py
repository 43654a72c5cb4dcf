"""A resistance summary as one page, with no script and nothing to fetch."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mutstore.charts.resistance import resistance_chart, status_chart
from mutstore.formats.chart import render_chart
from mutstore.formats.output_files import atomic_file
from mutstore.formats.table import Table
from mutstore.resistance.answer import ResistanceAnswer
from mutstore.resistance.pools import SANGER_FRACTION
from mutstore.resistance.sample_rows import CAUTION
from mutstore.wording import for_reader

if TYPE_CHECKING:
    import altair

MOST_ROWS = 5000  # in one table
MOST_NAMED = 8  # mutations in a cell; the rest are folded away
MOST_CHARTED_DRUGS = 24  # where each has a chart of its groups

_PAGE = """\
{% macro limit(rows) %}{% if rows|length > most %}
<p>Only the first {{ "{:,}".format(most) }} rows are shown. <code>mutstore resistance -o FILE</code> writes all.</p>
{% endif %}{% endmacro %}
{% macro commonest(listed) %}{% set names = (listed or "").split(", ") %}
{{ names[:most_named]|join(", ") }}{% if names|length > most_named %}
<details><summary>{{ names|length - most_named }} more</summary>{{ names[most_named:]|join(", ") }}</details>
{% endif %}{% endmacro %}
{% macro summary(rows, split) %}
{% set has_uncertain = rows|selectattr("uncertain")|list %}
<table><tr><th>Drug{% if split and by %}<th>{{ by|capitalize }}{% endif %}
{% for field in fields if split %}<th>{{ field }}{% endfor %}
{% for name in ["Resistant", "Mixed", "Wild type", "Unread", "Count / covered", "Frequency", "95% interval"] %}
<th class="n">{{ name }}{% endfor %}{% if has_uncertain %}<th class="n">Uncertain{% endif %}<th>Mutations (samples)
{% for row in rows[:most] %}
<tr><td>{{ row.drug }}{% if split and by %}<td class="n">{{ row.period }}{% endif %}
{% for column in groups if split %}<td>{{ row[column] or "(no value)" }}{% endfor %}
{% for name in ["resistant", "mixed", "wild_type", "unread"] %}<td class="n">{{ row[name] }}{% endfor %}
<td class="n">{{ row["count"] }} / {{ row.covered }}
{% if row.covered %}<td class="n">{{ "{:.1%}".format(row.frequency) }}
<td class="n">{{ "{:.1%} to {:.1%}".format(row.ci_low, row.ci_high) }}{% else %}<td><td>{% endif %}
{% if has_uncertain %}<td class="n">{{ row.uncertain }}{% endif %}
<td class="m">{% if row.levels %}<b>{{ row.levels }}</b><br>{% endif %}{{ commonest(row.mutations) }}
{% if row.in_mixtures %} <i>In mixtures: {{ commonest(row.in_mixtures) }}</i>{% endif %}
{% endfor %}</table>{{ limit(rows) }}
{% endmacro %}
<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Drug resistance: a research summary</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 72em; margin: 2em auto; padding: 0 1em }
.caution { background: #fff4e0; border-left: 4px solid #e69f00; padding: .6em 1em }
table { border-collapse: collapse; width: 100%; margin: 1em 0; font-size: 14px }
th, td { border-bottom: 1px solid #ddd; padding: .25em .6em; text-align: left; vertical-align: top }
.n { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.m { font-size: 12px } i { color: #666 } dt, summary { font-weight: 600 } summary { cursor: pointer; margin: .6em 0 }
td summary { margin: 0; font-weight: 400; color: #666 }
figure { margin: 1.5em 0 } svg { max-width: 100%; height: auto; overflow: visible }
</style>
<h1>Drug resistance</h1>
<p class="caution"><b>This is a {{ caution }}.</b> It applies the catalogues' rules.
It does not predict the response to a drug.</p>
<ul>{% for note in notes %}<li>{{ note }}{% endfor %}
{% if selection.where %}<li>Only samples that match <code>{{ selection.where }}</code>{% endif %}
{% if selection.first or selection.last %}
<li>Collected from {{ selection.first or "the first date" }} to {{ selection.last or "the last" }}.{% endif %}
<li>A site is read from depth {{ min_depth }}, where samples have depths.</ul>
{% for part in parts %}
<h2>{{ part.catalog.name }}</h2>
<p>{% if part.rules.edition %}{{ part.rules.edition }}. {% endif %}
From {{ part.catalog.file }}, added on {{ part.catalog.added }}.</p>
{{ summary(part.overall, false) }}
{% for svg in part.charts %}<figure>{{ svg|safe }}</figure>{% endfor %}
{% if by or fields %}<details><summary>By {{ ([by] + fields)|select|join(" and ") }}</summary>
{{ summary(part.split, true) }}</details>{% endif %}
{% set scored = part.rules.kind == "algorithm" %}
<details><summary>Samples with a mutation that counts, or one of uncertain meaning</summary>
<table><tr><th>Sample<th>Date{% for field in fields %}<th>{{ field }}{% endfor %}<th>Drug<th>Status
{% if scored %}<th class="n">Score{% endif %}<th>Interpretation
<th>Mutations<th>In mixtures<th>Uncertain<th class="n">Sites read
{% for row in part.samples[:most] %}
<tr><td>{{ row.sample }}<td>{{ row.date or "" }}
{% for column in groups %}<td>{{ row[column] or "" }}{% endfor %}<td>{{ row.drug }}
<td>{{ row.status }}
{% if scored %}<td class="n">{{ "" if row.score is none else "%g"|format(row.score) }}{% endif %}
<td class="m">{{ row.interpretation or "" }}
{% if row.hypermutation %} <i>APOBEC hypermutation: {{ row.hypermutation }}</i>{% endif %}
<td class="m">{{ row.mutations or "" }}<td class="m">{{ row.in_mixtures or "" }}<td class="m">{{ row.uncertain or "" }}
<td class="n">{{ row.sites_read }} of {{ row.sites }}
{% endfor %}</table>{{ limit(part.samples) }}</details>
{% endfor %}
<h2>What the words mean</h2>
<dl><dt>Resistant<dd>Its mutations meet a rule for resistance.
{% if selection.include_mixed %}A mutation counts at any fraction, or as one possibility of an ambiguous codon.
{% else %}Under a list, mutations count if they make up {{ "%g"|format(100 * selection.min_fraction) }}% of the
sample or more at one codon, or if every residue that an ambiguous codon may be is listed.
{% endif %}
{% if "algorithm" in kinds %}Under an algorithm, a level that it calls intermediate or resistant counts, and every
residue of an ambiguous codon is scored, as is any that makes up {{ "%g"|format(100 * scored_fraction) }}% of the reads.
{% endif %}
{% if kinds|reject("eq", "WHO")|list %}
A listed deletion or insertion of residues matches one up to {{ window }} codons away.
{% endif %}
<dt>Mixed<dd>Not resistant, but it would be if rarer mutations and ambiguous codons counted.
<dt>Wild type<dd>Not resistant, whatever any unread site holds, and none of the drug's sites is deleted.
<dt>Unread<dd>Not found resistant, but a site that could make it so was not read well enough, or is deleted.
<dt>Uncertain<dd>Not resistant, but with a change in the drug's genes that the catalogue neither counts nor clears.
<dt>Frequency<dd>The resistant share (count) of the samples read at all of the drug's sites (covered), with a Wilson
interval that treats samples as independent.</dl>
</html>
"""


def write_report(answer: ResistanceAnswer, path: Path) -> None:
    from jinja2 import Environment, StrictUndefined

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
                "charts": list(map(_svg, _charts(answer, own_overall, own_split))),
            }
        )
    template = Environment(autoescape=True, trim_blocks=True, undefined=StrictUndefined).from_string(_PAGE)
    page = template.render(
        parts=parts,
        caution=CAUTION,
        notes=[for_reader(note) for note in overall.notes[1:]],
        by=question.by,
        fields=answer.fields,
        groups=answer.group_columns,
        selection=question.selection,
        min_depth=answer.min_depth,
        window=question.indel_window,
        kinds={part["rules"].kind for part in parts},
        scored_fraction=min(question.selection.min_fraction, SANGER_FRACTION),
        most=MOST_ROWS,
        most_named=MOST_NAMED,
    )
    with atomic_file(path) as draft:
        draft.write_text(page.lstrip(), encoding="utf-8")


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


def _svg(chart: "altair.TopLevelMixin") -> str:
    """Vega escapes the text that it draws."""
    return render_chart(chart, "svg").decode()
