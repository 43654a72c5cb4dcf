"""Every release opens the stores of every earlier format, on both back ends."""

import json

import pytest

import mutstore
from mutstore.jobs.roster import START_WORKER_VARIABLE
from mutstore.schema import FORMAT_VERSION
from mutstore.store.settings import NewerFormatError
from tests.builders import counts, write_fasta
from tests.store.formats.frozen import ANSWERS, FOLDER, answers, restore, unpacked
from tests.subset.jobs import calls_in, run_job


def but_for_rounding(row):
    return row | {column: pytest.approx(value, rel=1e-9) for column, value in row.items() if isinstance(value, float)}


# Today's format is frozen when it is released, and every earlier one must have been.
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + (FOLDER / str(FORMAT_VERSION)).exists()))
def test_a_frozen_store_answers_as_it_did_and_can_be_written_to(version, new_address, tmp_path, monkeypatch):
    monkeypatch.setenv(START_WORKER_VARIABLE, "no")
    monkeypatch.setenv("MUTSTORE_CACHE", str(tmp_path / "cache"))
    restore(version, address := new_address())
    frozen = json.loads(unpacked(version, ANSWERS))["cassandra" if address.startswith("cassandra:") else "embedded"]
    with mutstore.open(address) as store:
        said = answers(store, frozen["mutation"], frozen["token"], tmp_path)
        for question, rows in frozen["answers"].items():  # a later release may add columns
            same_columns = [{column: row[column] for column in rows[0]} for row in said[question]]
            assert same_columns == list(map(but_for_rounding, rows)), question
        assert (list(found := store.verify()), found.notes) == ([], ["No fault found, up to version 8."])

        assert store._store.read_settings("store")["format_version"] == str(version)  # questions change nothing

        run_job(store, 2)
        old, new = (calls_in(store.vcf_result(job, tmp_path / f"{job}.vcf.gz")) for job in (1, 2))
        assert new == old != {}

        count, covered, total, mixed = counts(store, frozen["mutation"])["all"]
        carrier = next(row["sample"] for row in said["calls"] if row["mutation"] == frozen["mutation"])
        letters = (tmp_path / "genomes.fasta").read_text().partition(f">{carrier}\n")[2].partition(">")[0]
        store.load(write_fasta(tmp_path / "new.fasta", {"new": letters, "newer": letters}), workers=1)
        store.withdraw(carrier, reason="its frozen rows must yield")
        for index in (True, False):
            assert counts(store, frozen["mutation"], index=index)["all"] == (count + 1, covered + 1, total + 1, mixed)
        assert (list(found := store.verify()), len(found.notes)) == ([], 1)
        assert store._store.read_settings("store")["format_version"] == str(FORMAT_VERSION)

        store._store.write_settings("store", {"format_version": str(FORMAT_VERSION + 1)})
    with pytest.raises(NewerFormatError, match=f"format version {FORMAT_VERSION + 1}.*Upgrade mutstore"):
        mutstore.open(address)
