"""Ctrl-C and SIGTERM, in writes that are large enough for worker processes."""

import random
import signal
import time
from collections import Counter

import psutil

from tests.faults.children import Child, wait_until
from tests.faults.model import Lab
from tests.faults.moments import CLEARING, STARTING, WRITING, Log, Timing
from tests.store.inside import backend_of

SAMPLES = 2600  # two batches
# A terminal signals the whole group, as does systemd. `kill` and Docker signal the first process alone.
CTRL_C, TERM_ALL, TERM, KILL = (signal.SIGINT, True), (signal.SIGTERM, True), (signal.SIGTERM, False), (9, False)
STATUS = {signal.SIGINT: 1, signal.SIGTERM: 128 + signal.SIGTERM}


def interrupted(child, number, whole_group):
    """Whether it was stopped before its end. Nothing of it is left."""
    child.send(number, whole_group)
    status = child.wait()
    wait_until(lambda: not child.members())
    assert status in (0, STATUS[number], -number), child.stderr
    assert not [word for word in ("Traceback", "Error", "Warning") if word in child.stderr], child.stderr
    assert not list(child.scratch.iterdir())
    return status != 0


def test_an_interrupted_write_leaves_one_version_and_nothing_else(new_address, tmp_path):
    started, chance, timing, outcomes = time.monotonic(), random.Random(4), Timing(), Counter()
    with Lab(new_address(), tmp_path, SAMPLES) as lab:
        log = Log(lab.address, lab.store)
        timing.rehearse((step := lab.load()).words, log, tmp_path)
        lab.state = step.after
        for next_step in lab.load, lab.revise:
            step = next_step()
            plan = [(STARTING, CTRL_C), (WRITING, CTRL_C), (WRITING, TERM_ALL), (WRITING, TERM), (CLEARING, CTRL_C)]
            for phase, how in plan:
                ends = log.phase_ends()
                with Child(step.words, tmp_path) as child:
                    timing.wait_for(child, ends, phase, chance.uniform(0.5, 0.9))
                    was_stopped = interrupted(child, *how)
                assert not log.read().holder  # or a writer on another machine would have to wait
                has_committed = lab.has_committed(step)
                outcomes["new" if has_committed else "old"] += was_stopped
                if has_committed:
                    break
            lab.finish(step)
    print(f"\nsignals that left each version: {dict(outcomes)}, in {time.monotonic() - started:.0f} s")
    assert outcomes["old"]


def test_workers_end_when_their_parent_is_killed_and_do_not_harm_the_rerun(new_address, tmp_path):
    with Lab(new_address(), tmp_path, SAMPLES) as lab:
        step, log = lab.load(), Log(lab.address, lab.store)
        has_ticket, *_ = log.phase_ends()
        with Child(step.words, tmp_path) as child:
            child.reaches(lambda: has_ticket() and list(backend_of(lab.store).read_changes(log.read().ticket)))
            workers = psutil.Process(child.process.pid).children()
            child.send(*KILL)
            assert child.wait() == -signal.SIGKILL and workers
            lab.finish(step)  # at once, while workers may still write
            wait_until(lambda: not child.members())
