"""Freezes a simulated store in today's format: python -m tests.store.formats.make cassandra://HOST:PORT/NEW_KEYSPACE"""

import json
import lzma
import os
import sqlite3
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir, closing
from pathlib import Path

import mutstore
from mutstore import schema
from mutstore.admin.demo import simulate_outbreak
from mutstore.jobs.roster import START_WORKER_VARIABLE
from mutstore.store.tokens import add_token, revoke_token
from tests.builders import write_fasta, write_sheet
from tests.store.formats.frozen import ANSWERS, CASSANDRA, EMBEDDED, FOLDER, answers, session_at
from tests.subset.jobs import run_job

_GENOMES = 24


def write_history(address, folder):
    """Returns what a test needs to ask the store, and its answers."""
    outbreak = simulate_outbreak(folder)
    (fasta,), (calls, *reads) = outbreak.loads
    words = fasta.read_text().replace(">", "").split()[: 2 * _GENOMES]
    genomes = dict(zip(words[::2], words[1::2], strict=True))
    (one_gene := folder / "pol.gff3").write_text(outbreak.annotation.read_text().rsplit("\n", 2)[0] + "\n")
    aliases = {"old_name": "simulated_virus"}
    with mutstore.init(address, reference=outbreak.reference, annotation=one_gene, aliases=aliases) as store:
        store.expire_jobs(days=36_500)
        store.load(write_fasta(fasta, genomes), metadata=outbreak.sheet, workers=1)
        store.annotate(outbreak.annotation, workers=1)
        store.load(calls, reads[1:], metadata=outbreak.sheet, workers=1, assume_covered=True)
        store.revise("SIM0001", "SIM0002", date="2024-03", set={"lineage": "B.1"}, reason="simulated", workers=1)
        store.revise("SIM0003", date="2024", set={"lineage": "A", "note": "simulé"}, workers=1)
        store.load(write_fasta(folder / "undated.fasta", {"SIM9999": genomes["SIM0006"]}), workers=1)
        store.withdraw("SIM0004", reason="simulated contamination")
        store.purge("SIM0005", "SIM0415", reason="simulated request")
        store.add_catalog(outbreak.catalog)
        store.add_lineages(write_sheet(folder / "tree.tsv", [("B.1", "B"), ("A", "")], ("lineage", "parent")))
        for ward in (1, 2):
            store.upload(write_sheet(folder / "wards.tsv", [("SIM0404", ward)], ("#Sample_ID", "Ward")))
        run_job(store, store.query_vcf(samples=["SIM0404", "SIM0405"], user="simulated"))
        store.query_vcf(samples=["SIM0404", "SIM0405"], user="simulated")  # it waits, for a later release to run
        add_token(store._store, "revoked", may_submit=False)
        revoke_token(store._store, "revoked")
        token = add_token(store._store, "simulated", may_submit=True)
        (out := folder / "out").mkdir()
        said = answers(store, outbreak.rising, token, out)
        assert not list(store.verify())
    exported = (out / "genomes.fasta").read_text().replace("\n", "")
    assert all((f">{name}{genomes[name]}" in exported) == (name not in ("SIM0004", "SIM0005")) for name in genomes)
    return {"mutation": outbreak.rising, "token": token, "answers": said}


def dump_keyspace(address):
    """Each row once for each of its cells' write times. A row that is all key has none to read, and gets 1."""
    tables = defaultdict(list)
    with session_at(address) as (session, keyspace):
        kinds = defaultdict(dict)
        query = "SELECT table_name, column_name, kind FROM system_schema.columns WHERE keyspace_name = %s"
        for table, column, kind in session.execute(query, [keyspace]):
            kinds[table][column] = kind
        for table, columns in kinds.items():
            cells = [column for column, kind in columns.items() if kind in ("regular", "static")]
            selected = ", ".join([*columns, *(f"writetime({cell}) AS at_{cell}" for cell in cells)])
            for (text,) in session.execute(f"SELECT JSON {selected} FROM {keyspace}.{table}"):
                row = json.loads(text)
                key = {column: row[column] for column in columns if column not in cells}
                for written in sorted({row[f"at_{cell}"] for cell in cells} - {None}) or [1]:
                    tables[table].append([written, key | {c: row[c] for c in cells if row[f"at_{c}"] == written}])
    return {"schema": [" ".join(statement.split()) for statement in schema.statements(".cql")], "rows": tables}


def main(keyspace):
    target = FOLDER / str(schema.FORMAT_VERSION)
    if target.exists():
        sys.exit(f"{target} is frozen. A change of the format needs a new FORMAT_VERSION")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ |= {START_WORKER_VARIABLE: "no", "MUTSTORE_CACHE": scratch}
        addresses = {"embedded": "simulated.db", "cassandra": keyspace}
        expected = {backend: write_history(address, Path(backend)) for backend, address in addresses.items()}
        with closing(sqlite3.connect("simulated.db")) as db:
            db.execute("VACUUM")  # free pages may name this machine, as the holder of a lease
        files = {EMBEDDED: Path("simulated.db").read_bytes(), ANSWERS: json.dumps(expected).encode()}
    files[CASSANDRA] = json.dumps(dump_keyspace(keyspace)).encode()
    target.mkdir()
    for name, data in files.items():
        (target / name).write_bytes(lzma.compress(data))


if __name__ == "__main__":
    main(*sys.argv[1:])
