"""The central rule: against cases worked out by hand, and against the kernel that restates it."""

import numpy as np
import pytest

from mutstore.genome.calls import Call, Calls
from mutstore.genome.mutation import Mutation
from mutstore.query.classify import AlleleEvidence, CarrierRule, classify
from mutstore.query.sources.index.shard import SHALLOW, BlockRows, EntryCells, Shard, block_tile


@pytest.mark.parametrize(
    ("fraction", "allowed", "read", "include_mixed", "carries_covered_mixed"),
    [
        (0, False, True, False, (False, True, False)),
        (0, False, False, False, (False, False, False)),
        (0, False, False, True, (False, False, False)),
        (1, False, True, False, (True, True, False)),
        (0.5, False, False, False, (True, True, False)),
        (0.2, False, True, False, (False, True, True)),
        (0.2, False, True, True, (True, True, True)),
        (0, True, False, False, (False, False, True)),
        (0, True, False, True, (True, True, True)),
    ],
)
def test_one_sample(fraction, allowed, read, include_mixed, carries_covered_mixed):
    evidence = AlleleEvidence(np.array([fraction]), np.array([allowed]), np.array([read]))
    status = classify(evidence, CarrierRule(0.5, include_mixed))
    assert tuple(column[0] for column in status) == carries_covered_mixed


@pytest.mark.parametrize("seed", range(40))
def test_the_kernel_counts_what_classify_decides(seed):
    random = np.random.default_rng(seed)
    samples, cell_count = int(random.integers(1, 60)), int(random.integers(1, 4))
    alleles = [Mutation.substitution("c", position, "T") for position in (10, 20, 30)]
    has_call = random.random((samples, 3)) < 0.6
    fractions = random.choice([SHALLOW, 0, 0.05, 0.3, 0.5, 1], (samples, 3))
    read = random.random((samples, 3)) < 0.7
    cells = random.integers(-1, cell_count, samples).astype(np.int32)
    rule = CarrierRule(float(random.choice([0.05, 0.3, 0.5, 1])), bool(seed % 2))

    call_owners, called = np.nonzero(has_call)
    calls = Calls.of(Call(alleles[a], fractions[s, a]) for s, a in zip(call_owners, called, strict=True))
    unread_owners, sites = np.nonzero(~read)
    unread = np.column_stack([10 * sites + 10] * 2)
    shard = Shard([block_tile(0, samples, BlockRows(calls, call_owners, unread, unread_owners))])
    in_cells = EntryCells(cells, np.bincount(cells[cells >= 0], minlength=cell_count).astype(np.int32))
    positions = np.array([10, 20, 30])
    counted = shard.counts(
        Calls.of(map(Call, alleles)), shard.read_counts(positions, positions, in_cells), in_cells, rule
    )

    for allele in range(3):
        fraction = np.where(has_call[:, allele], fractions[:, allele], np.nan)
        evidence = AlleleEvidence(
            np.where(fraction > 0, fraction, 0), fraction == 0, read[:, allele] & (fraction != SHALLOW)
        )
        expected = [
            [int((chosen & (cells == cell)).sum()) for cell in range(cell_count)] for chosen in classify(evidence, rule)
        ]
        assert counted[:, allele].tolist() == expected
