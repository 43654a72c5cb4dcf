"""Four loaders at once, while readers ask through Python, the command line and a server."""

import json
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import cycle
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import mutstore
from mutstore.engine.progress import SILENT
from mutstore.store.lease import Lease
from tests.builders import parsed, run
from tests.faults.children import Child, wait_until
from tests.faults.model import MUTATIONS, QUESTIONS, Lab, answers, comparable
from tests.store.inside import backend_of
from tests.web.serving import serving

ROUNDS, EACH = 2, 60


def through_python(store):
    for question in cycle(["scan", "index", "scan", "export", "scan", "samples"]):
        table = QUESTIONS[question][0](store)
        yield question, table.version, comparable(question, table)


def through_command_line(address):
    frequency = ["frequency", *MUTATIONS, "--by", "year"]
    for question, words in cycle([("scan", [*frequency, "--no-index"]), ("index", frequency), ("export", ["export"])]):
        done = run("--store", address, *words)
        yield question, int(re.search(r"Version (\d+)", done.stderr)[1]), comparable(question, parsed(done.stdout))


def through_server(url):
    frequency = "frequency?" + urlencode({"mutation": MUTATIONS, "by": "year"}, doseq=True)
    for question, route in cycle([("index", frequency), ("samples", "samples?limit=1000")]):
        with urlopen(f"{url}/api/{route}", timeout=600) as reply:
            body = json.load(reply)
        yield question, body["version"], comparable(question, body["rows"])


@contextmanager
def reading(readers):
    """Yields a list that fills with each reader's answers."""
    seen, stop = [], threading.Event()

    def read(name):
        while not stop.wait(0.01):
            seen.append((name, *next(readers[name])))

    with ThreadPoolExecutor(len(readers)) as pool:
        running = [pool.submit(read, name) for name in readers]
        try:
            yield seen
        finally:
            stop.set()
            for future in running:
                future.result()


def race(lab, round):
    """Yields the state after each version. The loaders start together, since all first wait for a lease."""
    equal = {f"equal{round}-{n}": lab.drawn() for n in range(EACH)}
    loads = {}
    with ExitStack() as stack:
        lease, children = Lease(backend_of(lab.store), SILENT), []
        for number, replaces in enumerate([False, True, False, True]):
            names = [f"contested{n}" for n in range(EACH * (round + 1))] + [
                f"own{round}-{number}-{n}" for n in range(EACH)
            ]
            samples = equal | {name: lab.drawn() for name in names}
            words = lab.load_words(samples)
            loads[f"load {Path(words[3]).name}"] = samples, replaces
            children.append(stack.enter_context(Child(words + ["--replace"] * replaces, lab.folder)))
        for child in children:
            child.reaches(lambda child=child: "Waiting for another write" in child.stderr)
        lease.release()
        for child in children:
            assert child.wait() == 0 and "Traceback" not in child.stderr, child.stderr
    order = [row["what"] for row in lab.store.versions()][len(lab.state.log) :]
    assert sorted(order) == sorted(loads)
    for samples, replaces in map(loads.get, order):
        lab.state = lab.state.then("load", lab.state.samples | samples if replaces else samples | lab.state.samples)
        yield lab.state


def test_four_loaders_lose_nothing_and_no_reader_sees_half_a_load(new_address, tmp_path):
    started, address = time.monotonic(), new_address()
    with Lab(address, tmp_path, EACH) as lab, closing(mutstore.open(address)) as reader:
        lab.finish(lab.load())
        states = [lab.state]
        with serving(address) as url:
            readers = {"Python": through_python(reader), "CLI": through_command_line(address)}
            with reading(readers | {"server": through_server(url)}) as seen:
                for round in range(ROUNDS):
                    asked = len(seen)
                    wait_until(lambda asked=asked: len({name for name, *_ in seen[asked:]}) == 3)
                    states += race(lab, round)
        due = {len(state.log): state.answers() for state in states}
        for reader_name, question, version, rows in seen:
            assert rows == due[version][question], (reader_name, question, version)
        assert answers(lab.store) == lab.state.answers()
        assert list(lab.store.verify()) == []
    by_reader = Counter(name for name, *_ in seen)
    assert len(by_reader) == 3
    for name in by_reader:
        versions = [version for asker, _, version, _ in seen if asker == name]
        assert versions == sorted(versions)
        print(f"\n{name}: {len(versions)} right answers, from {len(set(versions))} of {len(states)} versions", end="")
    print(f"\n{4 * ROUNDS} loads left {len(lab.state.samples)} samples, in {time.monotonic() - started:.0f} s")
