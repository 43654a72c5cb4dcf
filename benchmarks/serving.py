"""What the explorer's server adds to a question, and how it bears many clients."""

import itertools
import random
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np
import psutil

import mutstore
from benchmarks.measure import MUTSTORE
from benchmarks.queries import stored_cohort, timed

_CLIENTS, _SECONDS, _READINGS = 16, 60, 6


class Reply(NamedTuple):
    route: str
    status: int  # 0 if none came
    seconds: float


def serving(data: Path, scratch: Path, rounds: int) -> None:
    """The server on 100,000 samples: one reply against the Python call, then 16 clients for a minute."""
    path = stored_cohort(data, scratch, "c100k", 100_000)[1]
    with mutstore.open(path) as store, _server(path) as (port, process):
        names = [row["mutation"] for row in store.mutations(min_frequency=0.05) if "-MUT-" in row["key"]]
        countries = [row["country"] for row in store.samples(group_by="country")]
        _one_reply(store, port, names[0], rounds)
        _many_clients(port, process, names, countries)


@contextmanager
def _server(store: Path) -> Iterator[tuple[int, psutil.Process]]:
    command = [MUTSTORE, "serve", "--store", str(store), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, ThreadPoolExecutor(1) as reader:
        try:
            port = next(int(found[1]) for line in process.stderr if (found := re.search(r"http://\S+:(\d+)/", line)))
            log = reader.submit(process.stderr.read)
            yield port, psutil.Process(process.pid)
        finally:
            process.terminate()
        print(log.result(), end="")


def _get(connection: HTTPConnection, route: str, **parameters: object) -> Reply:
    start = time.perf_counter()
    try:
        connection.request("GET", f"{route}?{urlencode(parameters)}")
        response = connection.getresponse()
        response.read()
    except (OSError, HTTPException):
        connection.close()
        return Reply(route, 0, time.perf_counter() - start)
    return Reply(route, response.status, time.perf_counter() - start)


def _one_reply(store: mutstore.Database, port: int, name: str, rounds: int) -> None:
    connection = HTTPConnection("127.0.0.1", port)

    def ask(route: str, **parameters: object) -> None:
        if (status := _get(connection, route, **parameters).status) != 200:
            raise SystemExit(f"{route} answered {status}")

    call, empty, reply = timed(
        rounds,
        {
            "a weekly series in Python": lambda: list(store.frequency(name, by="week")),
            "an empty request (/healthz)": lambda: ask("/healthz"),
            "the series from /api/frequency": lambda: ask("/api/frequency", mutation=name, by="week", limit=1000),
        },
    ).values()
    print(f"  the reply costs {reply / (call + empty):.2f} times the call plus the empty request", flush=True)


def _mix(chance: random.Random, names: list[str], countries: list[str]) -> list[tuple[str, dict[str, object]]]:
    name, country = chance.choice(names), chance.choice(countries)
    where = {"where": f"country='{country}'"}
    return [
        ("/", {}),
        ("/api/info", {}),
        ("/api/search", {"q": name[:3]}),
        ("/api/frequency", {"mutation": name, "by": "week"}),
        ("/api/frequency/chart", {"mutation": name, "by": "month"} | where),
        ("/api/mutations", where),
        ("/api/samples", where),
        ("/api/rising", {}),
        ("/lapis/sample/aggregated", {"fields": "country", "nucleotideMutations": name}),
        ("/lapis/sample/nucleotideMutations", {"country": country}),
    ]


def _many_clients(port: int, process: psutil.Process, names: list[str], countries: list[str]) -> None:
    def client(seed: int, end: float) -> list[Reply]:
        chance, connection, replies = random.Random(seed), HTTPConnection("127.0.0.1", port, timeout=120), []
        while time.monotonic() < end:
            route, parameters = chance.choice(_mix(chance, names, countries))
            replies.append(_get(connection, route, **parameters))
        return replies

    for route, parameters in _mix(random.Random(0), names, countries):  # imports what each needs
        _get(HTTPConnection("127.0.0.1", port), route, **parameters)
    sizes, start = [process.memory_info().rss], time.monotonic()
    with ThreadPoolExecutor(_CLIENTS) as pool:
        clients = [pool.submit(client, seed, start + _SECONDS) for seed in range(_CLIENTS)]
        for _ in range(_READINGS):
            wait(clients, _SECONDS / _READINGS)
            sizes.append(process.memory_info().rss)
    replies, seconds = sorted(reply for each in clients for reply in each.result()), time.monotonic() - start
    for route, some in itertools.groupby(replies, lambda reply: reply.route):
        print(f"  {route}: {_summary(list(some))}")
    print(f"  all, at {len(replies) / seconds:.1f} a second: {_summary(replies)}")
    print(f"  the server's MB, idle and then every {_SECONDS / _READINGS:.0f} s:", *(size // 10**6 for size in sizes))


def _summary(replies: list[Reply]) -> str:
    p50, p95 = np.percentile([1000 * reply.seconds for reply in replies], [50, 95])
    errors = [reply.status for reply in replies if reply.status != 200]
    statuses = f" (status {', '.join(map(str, sorted(set(errors))))})" if errors else ""
    return f"{len(replies):,} replies, {len(errors)} errors{statuses}, p50 {p50:.0f} ms, p95 {p95:.0f} ms"
