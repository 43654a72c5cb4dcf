"""Stores as earlier releases wrote them, all simulated: how they are restored, and what they are asked.

A folder here is a format version. Its files are never made again, and restoring them uses none of mutstore's code
but its login.
"""

import hashlib
import json
import lzma
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from cassandra.cluster import Cluster
from cassandra.concurrent import execute_concurrent

from mutstore.store.cassandra.local_login import LoginConnection
from mutstore.store.tokens import read_tokens, token_digest

FOLDER = Path(__file__).parent
EMBEDDED, CASSANDRA, ANSWERS = "simulated.sqlite.xz", "simulated.cassandra.json.xz", "answers.json.xz"
_ABOVE_ANY_TICKET = 10**15


def unpacked(version, name):
    return lzma.decompress((FOLDER / str(version) / name).read_bytes())


@contextmanager
def session_at(address):
    place = urlsplit(address)
    with Cluster(
        [place.hostname],
        place.port,
        protocol_version=4,
        schema_metadata_enabled=False,
        connection_class=LoginConnection,
    ) as cluster:
        session = cluster.connect()
        session.default_timeout = 120
        yield session, place.path.lstrip("/")


def restore(version, address):
    if not address.startswith("cassandra:"):
        Path(address).write_bytes(unpacked(version, EMBEDDED))
        return
    dump = json.loads(unpacked(version, CASSANDRA))
    # Some rows bear the time of day. On a machine whose clock is behind that, they would outrank every later write.
    ahead = max(0, max(written for rows in dump["rows"].values() for written, _ in rows) - time.time_ns() // 1000)
    with session_at(address) as (session, keyspace):
        replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}"
        session.execute(f"CREATE KEYSPACE {keyspace} WITH replication = {replication}")
        session.set_keyspace(keyspace)
        for statement in dump["schema"]:
            session.execute(statement)
        for table, rows in dump["rows"].items():
            insert = session.prepare(f"INSERT INTO {keyspace}.{table} JSON ? DEFAULT UNSET USING TIMESTAMP ?")
            values = [(json.dumps(row), written - ahead * (written > _ABOVE_ANY_TICKET)) for written, row in rows]
            execute_concurrent(session, [(insert, own) for own in values], concurrency=32)


def answers(store, mutation, token, folder):
    """As JSON has them: a list of rows for each question."""
    asked = {"versions": store.versions()}
    for version in range(1, store.info()["version"] + 1):
        asked[f"samples as of {version}"] = store.samples(as_of=version)
        asked[f"frequency as of {version}"] = store.frequency(mutation, by="month", as_of=version)
    store.export_fasta(folder / "genomes.fasta")
    downloads = store.download(*(row["name"] for row in store.files(results=True)), folder=folder)
    asked |= {
        "frequency from the sliced tables": store.frequency(mutation, "pol:301.", by="month", index=False),
        "calls": store.export(),
        "residues": store.export(amino_acids=True),
        "depth": store.depth("old_name:990-1010", samples="SIM0402"),
        "descendants": store.samples(where="lineage=B*"),
        "resistance": store.resistance(),
        "catalogues": store.catalogs(),
        "lineages": store.lineages(),
        "files": store.files(results=True, versions=True),
        "samples in files": store.file_samples(),
        "jobs": store.tasks(),
        "bytes": [
            {"name": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
            for path in (folder / "genomes.fasta", *downloads)
        ],
        "tokens": [
            {"name": own.name, "may_submit": own.may_submit, "fits": digest == token_digest(token)}
            for digest, own in read_tokens(store._store).items()
        ],
    }
    return json.loads(json.dumps({question: list(rows) for question, rows in asked.items()}, default=str))
