"""The chart of a run: a bar for each sample along the genome, with gaps where it was not read."""

from itertools import accumulate
from typing import TYPE_CHECKING, Any

from mutstore.charts.common import blank_chart, subtitle
from mutstore.genome import intervals

if TYPE_CHECKING:
    import altair

    from mutstore.query.runs.review import RunReview
    from mutstore.query.runs.verdicts import ReviewedSample

MOST_SAMPLES = 96
_WIDTH, _ROW_HEIGHT = 640, 13
_COLOURS = {"good": "#56B4E9", "mediocre": "#E69F00", "bad": "#D55E00"}


def run_chart(review: "RunReview") -> "altair.TopLevelMixin":
    import altair as alt

    samples = review.reviewed[:MOST_SAMPLES]
    notes = [*review.notes[:1], "Grey stretches were not read. The worst samples come first."]
    if len(review.reviewed) > len(samples):
        notes.append(f"These are the first {len(samples)} of {len(review.reviewed):,}.")
    title = alt.Title("Where each sample was read", subtitle=subtitle(notes, 110), anchor="start")
    if not any(sample.unread for sample in samples):
        return blank_chart(title, "The genome is too large to draw." if samples else "No sample to show.")

    lengths = review.contigs
    offsets = dict(zip(lengths, accumulate(lengths.values(), initial=0), strict=False))
    total = sum(lengths.values())
    rows = [_described(sample) | {"start": 0, "end": total} for sample in samples]
    stretches = [
        row | {"start": offsets[contig] + start - 1, "end": offsets[contig] + stop}
        for sample, row in zip(samples, rows, strict=True)
        if not (sample.control and sample.assumed_read)
        for contig, gaps in sample.unread.items()
        # A gap of under half a pixel cannot be seen, and a genome may have thousands.
        for start, stop in intervals.complement(
            gaps[(gaps[:, 1] - gaps[:, 0] + 1) * 2 * _WIDTH > total], 1, lengths[contig]
        ).tolist()
    ]
    along = "Position" if len(lengths) == 1 else "Position, with the contigs end to end"
    place = {
        "x": alt.X("start:Q", title=along, scale=alt.Scale(domain=[0, total], nice=False), axis=alt.Axis(grid=False)),
        "x2": alt.X2("end:Q"),
        "y": alt.Y("sample:N", title=None, scale=alt.Scale(domain=[row["sample"] for row in rows], paddingInner=0.2)),
        "tooltip": ["sample:N", "status:N", alt.Tooltip("covered:Q", format=".1%"), "reasons:N"],
    }
    palette = alt.Scale(domain=list(_COLOURS), range=list(_COLOURS.values()))
    ground = alt.Chart({"values": rows}).mark_bar(color="#E4E4E4").encode(**place)
    read = alt.Chart({"values": stretches}).mark_bar().encode(**place, color=alt.Color("status:N", scale=palette))
    chart: altair.TopLevelMixin = alt.layer(ground, read, title=title, width=_WIDTH, height=_ROW_HEIGHT * len(rows))
    return chart


def _described(sample: "ReviewedSample") -> dict[str, Any]:
    return {
        "sample": f"{sample.name} ({sample.control} control)" if sample.control else sample.name,
        "status": sample.status,
        "covered": sample.share_covered,
        "reasons": "; ".join(sample.reasons) or "none",
    }
