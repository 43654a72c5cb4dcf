"""Whether `rising` finds what is planted in a simulated epidemic and nothing else, and what it costs."""

import csv
import math
import os
import random
import statistics
import time
import timeit
from datetime import date
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import mutstore
from benchmarks.make_cohort import OTHER_BASES
from benchmarks.measure import MUTSTORE, run, simulated
from mutstore.query.sources.index.index import index_of

Rows = list[dict[str, str]]

_FIRST, _MIDDLE, _LAST = date(2023, 1, 2), date(2023, 2, 13), date(2023, 3, 26)  # twelve weeks
_SWEEP, _DROPOUT, _AMPLICON = 29_750, 15_100, (15_000, 15_279)
_GROWTH = 0.7
_SHUFFLES = 100


def rising(data: Path, scratch: Path, rounds: int) -> None:
    """A planted sweep, a planted dropout and shuffled dates in 12 weeks of 100,000 samples; then time and memory."""
    cohort = simulated(data, "c100k", "make_cohort.py", "--samples", 100_000)
    with patch.dict(os.environ, MUTSTORE_CACHE=str(scratch / "cache")):
        dates = {row["sample"]: row["date"] for row in _rows(cohort / "metadata.tsv")}
        rows = [row for row in _rows(cohort / "nextclade.tsv") if str(_FIRST) <= dates[row["seqName"]] <= str(_LAST)]
        days = [date.fromisoformat(dates[row["seqName"]]) for row in rows]
        print(f"  {len(rows):,} samples from {_FIRST} to {_LAST}", flush=True)
        genome = (cohort / "reference.fasta").read_text().split()[1]
        sweep, hidden = (f"{genome[at - 1]}{at}{OTHER_BASES[genome[at - 1]][0]}" for at in (_SWEEP, _DROPOUT))
        with _store(cohort, scratch, _planted(rows, days, sweep, hidden), days) as store:
            _findings(store, sweep, hidden)
            _shuffled(store)
        _cost(cohort, scratch, rounds)


def _rows(path: Path) -> Rows:
    with path.open() as sheet:
        return list(csv.DictReader(sheet, delimiter="\t"))


def _store(cohort: Path, folder: Path, rows: Rows, days: list[date]) -> "mutstore.Database":
    with (folder / "table.tsv").open("w") as table:
        writer = csv.DictWriter(table, list(rows[0]), delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    lines = (f"{row['seqName']}\t{day}\n" for row, day in zip(rows, days, strict=True))
    (folder / "dates.tsv").write_text("sample\tdate\n" + "".join(lines))
    store = mutstore.init(folder / "window.db", reference=cohort / "reference.fasta")
    store.load(folder / "table.tsv", metadata=folder / "dates.tsv", strict=True, workers=1)
    return store


def _planted(rows: Rows, days: list[date], sweep: str, hidden: str) -> Rows:
    """The dropout's mutation stays at 60%, while its amplicon fails in ever more samples, up to 90%."""
    chance, planted, (start, stop) = random.Random(1), [], _AMPLICON
    for row, day in zip(rows, days, strict=True):
        weeks = (day - _FIRST).days / 7
        changes = {int(change[1:-1]): change for change in row["substitutions"].split(",")}
        missing, deletions = (list(filter(None, row[column].split(","))) for column in ("missing", "deletions"))
        if chance.random() < 1 / (1 + math.exp(-_GROWTH * (weeks - 8))):
            changes[_SWEEP] = sweep
        if chance.random() < 0.6:
            changes[_DROPOUT] = hidden
        if chance.random() < 0.9 * weeks / 12 or f"{start}-{stop}" in missing:
            missing = list({*missing, f"{start}-{stop}"})
            changes = {at: change for at, change in changes.items() if not start <= at <= stop}
            deletions = [span for span in deletions if not start - 25 <= int(span.split("-")[0]) <= stop + 20]
        lists = {"substitutions": changes.values(), "missing": missing, "deletions": deletions}
        planted.append(row | {column: ",".join(items) for column, items in lists.items()})
    return planted


def _findings(store: "mutstore.Database", sweep: str, hidden: str) -> None:
    found = list(store.rising())
    rank, row = next((rank, row) for rank, row in enumerate(found, 1) if row["mutation"] == sweep)
    growth = f"{row['growth']:.3f} ({row['ci_low']:.3f} to {row['ci_high']:.3f})"
    print(f"  the sweep of {_GROWTH} a week is number {rank} of {len(found)}, at {growth}")
    for name, table in {"rising": store.rising(falling=True, fdr=1), "compare": store.compare(a_from=_MIDDLE)}.items():
        row = next(row for row in table if row["mutation"] == hidden)
        print(f"  the dropout in {name}: adjusted p {row['p_adjusted']:.2f}; {row['warning']}", flush=True)


def _shuffled(store: "mutstore.Database") -> None:
    """Loading the table again for each shuffle would take minutes, so the dates are dealt out anew in the index."""
    ledger = index_of(store._snapshot(), True).ledger
    rose = moved = 0
    for seed in range(_SHUFFLES):
        ledger.date_numbers = np.random.default_rng(seed).permutation(ledger.date_numbers)
        rose += any(store.rising())
        moved += any(store.rising(falling=True))
    print(f"  of {_SHUFFLES} shuffles of the dates, {rose} report anything; with --falling, {moved}", flush=True)


def _cost(cohort: Path, scratch: Path, rounds: int) -> None:
    with mutstore.init(scratch / "all.db", reference=cohort / "reference.fasta") as store:
        store.load(cohort / "nextclade.tsv", metadata=cohort / "metadata.tsv")
        questions = {
            "rising, 12 weeks": partial(store.rising, weeks=12, date_to=_LAST, check_field="country"),
            "rising, four years": partial(store.rising, check_field="country"),
            "compare, one country with the rest": partial(store.compare, "country=C01"),
        }
        for name, ask in questions.items():
            count = len(list(ask()))
            seconds = statistics.median(timeit.repeat(ask, timer=time.process_time, number=1, repeat=rounds))
            print(f"  {name}: {count:,} rows in {seconds:.2f} s of processor time, warm", flush=True)
    print(f"  mutstore rising, four years, as a process: {run(MUTSTORE, '--store', scratch / 'all.db', 'rising')}")
