"""What the numbers mean, restated on aligned text with none of mutstore's code."""

import calendar
import re
from collections import Counter
from datetime import date

CODES = dict(zip("RYSWKMBDHV", ["AG", "CT", "CG", "AT", "GT", "AC", "CGT", "AGT", "ACT", "ACG"], strict=True))


def cleaned(row):
    """Gaps at the ends are unsequenced."""
    return re.sub(r"^[-N]+|[-N]+$", lambda ends: "N" * len(ends[0]), row.upper())


def period(text, by, first, last):
    if not text:
        return None if by or first or last else "all"
    year, month, day = ([int(field) for field in text.split("-")] + [None, None])[:3]
    start = date(year, month or 1, day or 1)
    stop = date(year, month or 12, day or calendar.monthrange(year, month or 12)[1])
    if (first and start < first) or (last and stop > last):
        return None
    form = {None: "all", "day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}[by]
    return start.strftime(form) if start.strftime(form) == stop.strftime(form) else None


def tally(rows, dates, judge, by=None, first=None, last=None, include_mixed=False):
    """Period -> (count, covered, total, mixed). `judge` says of a row: carrier, other, mixed or unread."""
    seen = Counter((period(dates[name], by, first, last), judge(row)) for name, row in rows.items())
    answer = {} if by else {"all": (0, 0, 0, 0)}
    for when in {when for when, _ in seen} - {None}:
        carriers, others, mixed, unread = (seen[when, kind] for kind in ("carrier", "other", "mixed", "unread"))
        count = carriers + mixed * include_mixed
        answer[when] = (count, count + others, carriers + others + mixed + unread, mixed)
    return answer


def has_letter(position, letters):
    def judge(row):
        letter = row[position - 1]
        if letter in "ACGT-":
            return "carrier" if letter in letters else "other"
        return "mixed" if set(CODES.get(letter, "")) & set(letters) else "unread"

    return judge


def has_deletion(reference, start, stop):
    """The same deletion is one that leaves the same sequence, wherever it is written."""
    left = reference[: start - 1] + reference[stop:]

    def judge(row):
        gaps = (gap for gap in re.finditer("-+", row) if len(gap[0]) == stop - start + 1)
        if any(reference[: gap.start()] + reference[gap.end() :] == left for gap in gaps):
            return "carrier"
        return "unread" if set(row[start - 1 : stop]) - set("ACGT-") else "other"

    return judge
