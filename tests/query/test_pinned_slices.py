"""Naming the newest version costs no index, and still gives that version if a write overtakes the question."""

from unittest.mock import patch

import pytest

from mutstore.query.analyses import frequency
from tests.builders import mutated, new_store, substitution, write_fasta
from tests.query.paths import by_slices


@pytest.fixture
def store(new_address, tmp_path):
    with new_store(new_address(), tmp_path) as opened:
        genomes = {"a": mutated(100), "b": mutated(100), "c": mutated(200)}
        opened.load(write_fasta(tmp_path / "genomes.fasta", genomes), date="2021-03-04", workers=1)
        yield opened


def numbers(table):
    return table.version, [(row["count"], row["covered"]) for row in table]


@pytest.mark.long_on_cassandra
def test_slices_answer_for_the_newest_version_by_number(store):
    assert numbers(by_slices(store, substitution(100), as_of=1)) == (1, [(2, 3)])


@pytest.mark.long_on_cassandra
def test_a_withdrawal_during_the_question_does_not_change_its_version(store):
    snapshot, selection = store._asked(as_of=1, index=False)
    store.withdraw("a", reason="mixed up")
    with patch.object(frequency, "_from_slices", wraps=frequency._from_slices) as slices:
        assert numbers(frequency.frequency(snapshot, [substitution(100)], selection, None)) == (1, [(2, 3)])
    assert slices.called
