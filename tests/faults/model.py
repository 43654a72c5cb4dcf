"""Simulated samples, commands that change them, and the answers that are then due, worked out without mutstore."""

import itertools
import random
from typing import NamedTuple

from click.testing import CliRunner

from mutstore.cli.commands import mutstore as command_line
from tests.builders import new_store, substitution, write_sheet

SITES = (100, 700, 1300, 1900)
MUTATIONS = [substitution(site) for site in SITES]
_COLUMNS = ["seqName", "alignmentStart", "alignmentEnd", "substitutions", "deletions", "insertions", "missing"]


class ExpectedSample(NamedTuple):
    date: str
    ward: str
    carried: tuple[int, ...]
    unread: int  # one of the SITES


class State(NamedTuple):
    samples: dict[str, ExpectedSample]
    log: tuple = ()  # for each version: its command, and the samples added, replaced, withdrawn and held

    def then(self, command, samples):
        before = self.samples
        replaced = sum(name in before and before[name] != sample for name, sample in samples.items())
        counts = (len(samples.keys() - before.keys()), replaced, len(before.keys() - samples.keys()))
        return State(samples, (*self.log, (command, *counts, len(samples)))) if any(counts) else self

    def frequencies(self):
        rows = []
        for site, year in itertools.product(SITES, {sample.date[:4] for sample in self.samples.values()}):
            of_year = [sample for sample in self.samples.values() if sample.date[:4] == year]
            count, covered = (
                sum(site in sample.carried for sample in of_year),
                sum(sample.unread != site for sample in of_year),
            )
            rows.append((substitution(site), year, count, covered, len(of_year)))
        return sorted(rows)

    def answers(self):
        samples = self.samples.items()
        return {
            "scan": self.frequencies(),
            "index": self.frequencies(),
            "export": sorted(
                (name, sample.date, substitution(at)) for name, sample in samples for at in sample.carried
            ),
            "samples": sorted((name, sample.date, sample.ward) for name, sample in samples),
            "versions": sorted((number, *version) for number, version in enumerate(self.log, 1)),
        }


_FREQUENCY = ("mutation", "period", "count", "covered", "total")
QUESTIONS = {
    "scan": (lambda store: store.frequency(MUTATIONS, by="year", index=False), _FREQUENCY),
    "index": (lambda store: store.frequency(MUTATIONS, by="year", where="!(ward=none)"), _FREQUENCY),
    "export": (lambda store: store.export(), ("sample", "date", "mutation")),
    "samples": (lambda store: store.samples(), ("sample", "date", "ward")),
    "versions": (lambda store: store.versions(), ("version", "what", "added", "replaced", "withdrawn", "samples")),
}


def comparable(question, rows):
    """Rows from Python, JSON or TSV, in the form of `State.answers`."""

    def cell(column, value):
        is_text = column in ("mutation", "period", "sample", "date", "ward")
        return value.split()[0] if column == "what" else value if is_text else int(value)

    return sorted(tuple(cell(column, row[column]) for column in QUESTIONS[question][1]) for row in rows)


def answers(store):
    return {question: comparable(question, ask(store)) for question, (ask, _) in QUESTIONS.items()}


def carry_out(words):
    """Runs a command in this process, which saves starting Python. Returns what it said."""
    done = CliRunner().invoke(command_line, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


class Step(NamedTuple):
    words: list[str]
    before: State
    after: State


class Backup(NamedTuple):
    address: str
    state: State


class Lab:
    """A store, and commands that each change about `size` of its samples. Use it in a `with` block."""

    def __init__(self, address, folder, size, seed=1):
        self.address, self.folder, self.size = address, folder, size
        self.store, self.state, self.chance = new_store(address, folder), State({}), random.Random(seed)
        self._names, self._numbers = [f"s{n}" for n in range(size * 5 // 4)], itertools.count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.store.close()

    def drawn(self):
        unread, *others = self.chance.sample(SITES, 3)
        carried = (*sorted(others[: self.chance.randrange(3)]), self.chance.randrange(2000, 2100))
        return ExpectedSample(self._date(), f"w{self.chance.randrange(10**6)}", carried, unread)

    def load_words(self, samples):
        calls = [
            (
                name,
                1,
                3000,
                ",".join(map(substitution, sample.carried)),
                "",
                "",
                f"{sample.unread - 5}-{sample.unread + 5}",
            )
            for name, sample in samples.items()
        ]
        table = write_sheet(self.folder / f"calls{next(self._numbers)}.tsv", calls, _COLUMNS)
        return ["--store", self.address, "load", str(table), "--metadata", self._sheet(samples)]

    def load(self):
        """Adds samples, replaces some and brings withdrawn ones back."""
        samples = {name: self.drawn() for name in self.chance.sample(self._names, self.size)}
        return self._step([*self.load_words(samples), "--replace", "--workers", "2"], self.state.samples | samples)

    def revise(self):
        """Most get another date, which moves their rows."""
        current = self.state.samples
        samples = {
            name: current[name]._replace(ward=self.drawn().ward, date=self._date() if n % 4 else current[name].date)
            for n, name in enumerate(self.chance.sample(sorted(current), min(self.size, len(current))))
        }
        words = ["--store", self.address, "revise", "--metadata", self._sheet(samples), "--workers", "2"]
        return self._step(words, current | samples)

    def withdraw(self):
        current = self.state.samples
        names = self.chance.sample(sorted(current), len(current) // 2)
        kept = {name: current[name] for name in current.keys() - set(names)}
        return self._step(["--store", self.address, "withdraw", *names, "--reason", "spoilt"], kept)

    def backup(self, address):
        carry_out(["copy", self.address, address])
        return Backup(address, self.state)

    def has_committed(self, step):
        """Fails unless every answer is that of the old version, or every one that of the new."""
        actual = answers(self.store)
        committed = len(actual["versions"]) == len(step.after.log)
        assert actual == (step.after if committed else step.before).answers()
        return committed

    def finish(self, step):
        """The same command runs to its end, and leaves the new version and nothing else."""
        carry_out(step.words)
        self.check(step)

    def check(self, step):
        assert self.has_committed(step)
        assert list(self.store.verify()) == []
        self.state = step.after

    def _step(self, words, samples):
        return Step(words, self.state, self.state.then(words[2], samples))

    def _date(self):
        return f"{self.chance.choice([2021, 2022])}-{self.chance.randint(1, 12):02d}-{self.chance.randint(1, 28):02d}"

    def _sheet(self, samples):
        rows = [(name, sample.date, sample.ward) for name, sample in samples.items()]
        return str(write_sheet(self.folder / f"sheet{next(self._numbers)}.tsv", rows, ["sample", "date", "ward"]))
