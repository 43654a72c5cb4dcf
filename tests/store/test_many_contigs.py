"""A sample whose list of pieces is longer than one Cassandra request."""

import itertools
from contextlib import suppress

import pytest

import mutstore
from mutstore.store.cassandra import long_lists
from tests.builders import counts, mutated, new_store
from tests.store.histories import BreakError, answers, breaking, by_hand, early_history, late_history, load
from tests.store.inside import backend_of, snapshot_of


@pytest.mark.long
def test_a_sample_on_many_contigs_with_long_names(new_address, tmp_path):
    # A record spells é in six bytes, so that fewer contigs pass the limit.
    names = [f"NODE_{n}_".ljust(255, "é") for n in range(6_000)]
    lines = ["##fileformat=VCFv4.2", "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tfish"]
    lines += [f"{name}\t5\t.\tA\tG\t.\tPASS\t.\tGT\t{name == names[-1]:d}" for name in names]
    (vcf := tmp_path / "fish.vcf").write_text("\n".join(lines) + "\n")
    with new_store(address := new_address(), tmp_path, dict.fromkeys(names, "ACGTACGTACGT")) as store:
        store.load(vcf, workers=1, keep_vcfs=False, assume_covered=True)
        (record,) = snapshot_of(store).history(["fish"])
        assert sum(map(len, record.encoded()[1:3])) > 16 << 20
        assert counts(store, f"{names[-1]}:A5G", index=False) == {"all": (1, 1, 1, 0)}
        assert counts(store, f"{names[7]}:A5G", index=False) == {"all": (0, 1, 1, 0)}
        store.purge("fish")
    assert not [owner for (owner,) in by_hand(address, "SELECT owner FROM chunks") if owner.startswith("sample:")]


@pytest.mark.long
def test_lists_in_chunks_last_through_a_history_and_a_copy(new_keyspace, tmp_path, monkeypatch):
    monkeypatch.setattr(long_lists, "LONGEST_IN_ROW", 0)
    with early_history(address := new_keyspace(), tmp_path) as store:
        late_history(store, tmp_path)
        assert (list(report := store.verify()), len(report.notes)) == ([], 1)
    assert "Wanjiru" not in str(by_hand(address, "SELECT owner FROM chunks"))
    mutstore.copy(address, copy := str(tmp_path / "copy.db"))
    assert answers(copy) == answers(address)

    by_hand(
        address,
        "DELETE FROM chunks WHERE owner = 'sample:V' AND number = -1 AND ticket = {}".format(
            *by_hand(address, "SELECT ticket FROM samples WHERE name = 'V'")[0]
        ),
    )
    with mutstore.open(address) as store, pytest.raises(mutstore.StoreError, match="record of V fails its checksum"):
        list(store.export(index=False))


@pytest.mark.long
def test_a_load_that_broke_off_leaves_no_list_behind(new_keyspace, tmp_path, monkeypatch):
    monkeypatch.setattr(long_lists, "LONGEST_IN_ROW", 0)
    with new_store(address := new_keyspace(), tmp_path) as store:
        for step in itertools.count(2):
            with suppress(BreakError), breaking(type(backend_of(store)), step):
                load(store, tmp_path, {"a": ("2021", mutated(100))})
            assert list(store.verify(repair=True)) == []
            if store.info()["version"]:
                break
            assert "sample:a" not in str(by_hand(address, "SELECT owner FROM chunks"))
        assert step > 6
