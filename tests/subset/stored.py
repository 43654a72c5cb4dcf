"""Simulated cohorts on the test genome, and what a store holds of files, read behind its back."""

import gzip
import io
import sqlite3
import subprocess
from collections import defaultdict
from contextlib import closing, suppress

import pytest
import zstandard

from mutstore.files.download import download_blob
from mutstore.files.versions import listed_versions
from mutstore.jobs.roster import START_WORKER_VARIABLE
from tests.builders import GENOME, other_base, random_bases
from tests.needs import program
from tests.store.inside import backend_of
from tests.subset.jobs import calls_in, run_job

HEADER = [
    "##fileformat=VCFv4.2",
    "##contig=<ID=virus,length=3000>",
    "##contig=<ID=plasmid,length=3000>",
    '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
]
COLUMNS = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"
CONTIGS = {"virus": GENOME, "plasmid": random_bases(3000, seed=2)}


@pytest.fixture(autouse=True)
def _no_worker_starts(monkeypatch):
    monkeypatch.setenv(START_WORKER_VARIABLE, "no")


def write_cohort(path, carried, contig="virus", meta=()):
    """`carried` gives each sample the positions at which it is heterozygous."""
    lines = [*HEADER, *meta, "\t".join([COLUMNS, "FORMAT", *carried])]
    for at in sorted(set().union(*carried.values())):
        calls = ["0/1" if at in own else "0/0" for own in carried.values()]
        alleles = CONTIGS[contig][at - 1], other_base(at, CONTIGS[contig])
        lines.append("\t".join([contig, str(at), ".", *alleles, ".", ".", ".", "GT", *calls]))
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([*lines, ""]))
    return path


def write_sites(path, position):
    """As LoFreq writes it, with no sample column."""
    site = f"virus\t{position}\t.\t{GENOME[position - 1]}\t{other_base(position)}\t.\tPASS\tDP=100;AF=0.6"
    path.write_text("\n".join([*HEADER[:2], COLUMNS, site, ""]))
    return path


def versions(database):
    return {name: [own.version for own in all_] for name, all_ in listed_versions(backend_of(database)).items()}


def content(database, name, index=-1):
    download_blob(backend_of(database), listed_versions(backend_of(database))[name][index].content, out := io.BytesIO())
    return out.getvalue()


def finished(database, command="view -s", **choice):
    run_job(database, task_id := database.query_vcf(command, **choice))
    return task_id


def carried_in(path):
    return {name: {at for at, call in calls.items() if "1" in call} for name, calls in calls_in(path).items()}


def queried(database, folder, *samples):
    """Where a subset query finds each sample to carry an ALT."""
    return carried_in(database.vcf_result(finished(database, samples=samples), folder / "result.vcf.gz"))


def bcftools(*words, stdin=None):
    return subprocess.run([program("bcftools"), *map(str, words)], input=stdin, capture_output=True, check=True).stdout


def every_byte(database):
    """Every cell of every table, and every blob unpacked to its text, listed or not. In lower case."""
    address = backend_of(database).address
    if str(address).startswith("cassandra:"):
        names = f"SELECT table_name FROM system_schema.tables WHERE keyspace_name = '{str(address).rsplit('/', 1)[1]}'"
        texts = [repr(list(database.cql(f"SELECT * FROM {t}").rows())).encode() for (t,) in database.cql(names).rows()]
        chunks = list(database.cql("SELECT owner, number, data FROM chunks").rows())
    else:
        texts = [path.read_bytes() for path in address.parent.glob(f"{address.name}*")]
        with closing(sqlite3.connect(address)) as db:
            chunks = db.execute("SELECT owner, number, data FROM chunks").fetchall()
    blobs = defaultdict(bytes)
    for owner, _, data in sorted(chunks):
        if owner.startswith("blob:"):
            blobs[owner] += zstandard.decompress((data if isinstance(data, bytes) else bytes.fromhex(data[2:]))[4:])
    for blob in blobs.values():
        texts.append(blob)
        for unpack in (gzip.decompress, zstandard.decompress):
            with suppress(OSError, zstandard.ZstdError):
                texts.append(unpack(blob))
    return b"\n".join(texts).lower()
