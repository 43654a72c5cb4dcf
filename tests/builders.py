"""Small simulated inputs, and the command line as a user runs it."""

import csv
import io
import os
import random
import subprocess
import sys
from pathlib import Path

import mutstore

# The variable names another installation, such as one from a wheel.
MUTSTORE = os.environ.get("MUTSTORE_TEST_PROGRAM") or str(Path(sys.executable).with_name("mutstore"))


def random_bases(length, seed=1):
    return "".join(random.Random(seed).choices("ACGT", k=length))


GENOME = random_bases(3000)


def other_base(position, genome=GENOME):
    return {"A": "G", "G": "A", "C": "T", "T": "C"}[genome[position - 1]]


def substitution(position, genome=GENOME):
    return f"{genome[position - 1]}{position}{other_base(position, genome)}"


def mutated(*positions, genome=GENOME, letters=None):
    """The genome with a transition at each position, and with `letters` (position -> text) written over it."""
    changes = {position: other_base(position, genome) for position in positions} | (letters or {})
    return "".join(changes.get(position, base) for position, base in enumerate(genome, 1))


def write_fasta(path, records):
    pairs = records.items() if isinstance(records, dict) else records
    path.write_text("".join(f">{name}\n{letters}\n" for name, letters in pairs))
    return path


def write_sheet(path, rows, columns=("sample", "date")):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in [columns, *rows]))
    return path


def new_store(address, folder, contigs=None, **options):
    reference = write_fasta(folder / "reference.fasta", contigs or {"virus": GENOME})
    return mutstore.init(address, reference=reference, **options)


def counts(store, mutation, **options):
    """Period -> (count, covered, total, mixed)."""
    rows = store.frequency(mutation, **options)
    return {row["period"]: (row["count"], row["covered"], row["total"], row["mixed"]) for row in rows}


def run(*words, status=0, **options):
    done = subprocess.run([MUTSTORE, *map(str, words)], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    assert "fault of its own" not in done.stderr
    return done


def parsed(tsv):
    return list(csv.DictReader(io.StringIO(tsv), delimiter="\t"))
