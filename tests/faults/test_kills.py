"""kill -9 at seeded random moments of load, revise, withdraw and copy: at least 50 on each store."""

import random
import re
import signal
import time
from collections import Counter
from contextlib import closing

import pytest

import mutstore
from mutstore.admin.copy.checkpoints import read_note
from mutstore.errors import StoreError
from mutstore.store.address import parse_address
from mutstore.store.connect import connect
from tests.builders import new_store
from tests.faults.children import Child, wait_until
from tests.faults.model import Lab, State, Step, answers, carry_out
from tests.faults.moments import Log, Timing, moments

KILLS = {"load": 14, "revise": 12, "withdraw": 12, "copy": 12}
SAMPLES = 120
BEFORE, DURING, AFTER = "before any write", "mid-write", "after the commit"


def killed(words, log, timing, moment, folder):
    """False if the command ended first."""
    ends = log.phase_ends()
    with Child(words, folder) as child:
        timing.wait_for(child, ends, *moment)
        child.send(signal.SIGKILL, whole_group=True)
        assert child.wait() in (0, -signal.SIGKILL), child.stderr
        wait_until(lambda: not child.members())
        return child.wait() != 0


def report(command, fell, started):
    spread = ", ".join(f"{fell[when]} {when}" for when in (BEFORE, DURING, AFTER))
    print(f"\n{fell.total()} kills of {command}: {spread}, in {time.monotonic() - started:.0f} s")
    assert fell[DURING]


@pytest.mark.parametrize("command", ["load", "revise", "withdraw"])
def test_a_killed_write_leaves_the_old_or_the_new_version(new_address, tmp_path, command):
    started, fell, timing, due = time.monotonic(), Counter(), Timing(), moments(random.Random(command))
    with Lab(new_address(), tmp_path, SAMPLES) as lab:
        log, next_step = Log(lab.address, lab.store), getattr(lab, command)
        lab.finish(lab.load())
        timing.rehearse((step := next_step()).words, log, tmp_path)
        lab.check(step)
        # On a fast machine a write can be over in milliseconds, and most kills miss it.
        while fell.total() < KILLS[command] * (1 if fell[DURING] >= 3 else 10):
            if len(lab.state.samples) < SAMPLES // 2:
                lab.finish(lab.load())
            step, ticket = next_step(), log.read().ticket
            if killed(step.words, log, timing, next(due), tmp_path):
                fell[AFTER if lab.has_committed(step) else DURING if log.read().ticket > ticket else BEFORE] += 1
            lab.finish(step)
    report(command, fell, started)


def copies(lab, early, new_address):
    """In turn: into nothing, and then onto that copy, which the source has since replaced and withdrawn samples of."""
    while True:
        target = new_address()
        yield "first", target, Step(["copy", early.address, target], State({}), early.state)
        yield "update", target, Step(["copy", lab.address, target], early.state, lab.state)


def found_in(target, step):
    """The state that it answers with, or None if it refuses to."""
    try:
        with mutstore.open(target) as store:
            actual = answers(store)
    except StoreError as error:
        assert re.search("there is no store|not finished", str(error)), error
        return None
    state = step.after if len(actual["versions"]) == len(step.after.log) else step.before
    assert state.log and actual == state.answers()
    return state


def has_noted_progress(target):
    with closing(connect(parse_address(target))) as store:
        note = read_note(store, "staging")
    return bool(note and note[-1])


def test_a_killed_copy_never_answers_as_if_whole_and_is_resumed(new_address, tmp_path):
    started, fell, due = time.monotonic(), Counter(), moments(random.Random("copy"))
    timings, whole, refusals, resumed = {"first": Timing(), "update": Timing()}, {}, 0, 0
    with Lab(str(tmp_path / "source.db"), tmp_path, SAMPLES) as lab, new_store(new_address(), tmp_path) as neighbour:
        for next_step in lab.load, lab.revise, lab.load:
            lab.finish(next_step())
        early = lab.backup(str(tmp_path / "early.db"))
        for next_step in lab.revise, lab.load, lab.withdraw:
            lab.finish(next_step())
        for kind, target, step in copies(lab, early, new_address):
            log = Log(target, neighbour)
            if kind not in whole:
                timings[kind].rehearse(step.words, log, tmp_path)
                whole[kind] = sum(sum(version[1:4]) for version in step.after.log[len(step.before.log) :])
                continue
            before = log.read()
            was_killed = killed(step.words, log, timings[kind], next(due), tmp_path)
            state, left = found_in(target, step), log.read()
            has_begun = left != before and has_noted_progress(target)
            written = int(re.search(r"records written: ([\d,]+)", carry_out(step.words))[1].replace(",", ""))
            assert written < whole[kind] if has_begun else written <= whole[kind]
            with mutstore.open(target) as store:
                assert answers(store) == step.after.answers()
                assert list(store.verify()) == []
            if was_killed:
                fell[AFTER if left.version > before.version else DURING if left != before else BEFORE] += 1
                refusals, resumed = refusals + (state is None), resumed + has_begun
            if fell.total() == KILLS["copy"]:
                break
    report("copy", fell, started)
    print(f"{refusals} targets refused to answer, and {resumed} reruns went on from a note of progress")
