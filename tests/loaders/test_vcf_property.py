"""Simulated VCFs against a twin that works one sample and one base at a time."""

import random
from collections import defaultdict

import numpy as np
import pytest

from mutstore.genome import intervals
from mutstore.genome import reference as grid
from mutstore.genome.calls import Call, Calls
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import normalised, placements
from mutstore.genome.reference import Reference
from mutstore.loaders.alleles import mutations_of
from mutstore.loaders.vcf import blocks as vcf_text
from mutstore.loaders.vcf import loader as vcf
from tests.loaders.vcf_builder import write_vcf
from tests.loading import run_loader

LENGTH, MIN_DEPTH, MIN_FRACTION = 150, 10, 0.1
SAMPLES = [f"s{number}" for number in range(11)]


def simulated_alleles(rng, bases, position):
    """REF, and each ALT with the mutation that it was made from."""
    ref = bases[position - 1 : position + rng.choice([0, 0, 1, 4])]
    other = rng.choice([base for base in "ACGT" if base != ref[0]])
    alleles = {other + ref[1:]: Mutation.substitution("c", position, other)}
    inserted = "".join(rng.choices("AC", k=rng.randint(1, 2)))
    alleles[ref[0] + inserted + ref[1:]] = Mutation.insertion("c", position, inserted)
    if len(ref) > 1:
        deleted = rng.randrange(1, len(ref))
        alleles[ref[0] + ref[1 + deleted :]] = Mutation.deletion("c", position + 1, position + deleted)
    return ref, dict(rng.sample(sorted(alleles.items()), rng.randint(1, 2)))


def simulated_records(rng, bases, with_blocks):
    for position in rng.sample(range(1, LENGTH - 12), 35):
        ref, alleles = simulated_alleles(rng, bases, position)
        stop = position + len(ref) - 1
        if with_blocks and rng.random() < 0.5:
            ref, alleles, stop = ref[0], {}, position + rng.randrange(12)
        cells = []
        for _ in SAMPLES:
            genotype = rng.choices([None, 0, 0, 0, *range(len(alleles) + 1)], k=rng.choice([1, 2, 2, 3]))
            counts = rng.choices([0, 1, 12, 30], k=len(alleles) + 1) if rng.random() < 0.7 else None
            cells.append((genotype, counts))
        yield position, stop, ref, alleles, rng.random() < 0.9, cells


def as_text(position, stop, ref, alleles, passed, cells):
    columns = [
        "/".join("." if allele is None else str(allele) for allele in genotype)
        + (":" + ",".join(map(str, counts)) if counts else "")
        for genotype, counts in cells
    ]
    alt = ",".join(alleles) or "."
    return f"c {position} {ref} {alt} {'PASS' if passed else 'q'} END={stop} GT:AD {' '.join(columns)}"


def twin(reference, records, sample, read_elsewhere):
    said, best = defaultdict(list), {}
    for position, stop, _, alleles, passed, cells in records:
        genotype, counts = cells[sample]
        depth = sum(counts) if counts else -1
        measured = len(genotype) == 1 and depth > 0 and bool(alleles)
        indexes = range(1, len(alleles) + 1)
        fractions = [counts[i] / depth if measured else genotype.count(i) / len(genotype) for i in indexes]
        read = (None not in genotype or any(genotype)) and not 0 <= depth < MIN_DEPTH
        read = read and (passed or (measured and max(fractions) < MIN_FRACTION))
        for base in range(position, stop + 1):
            said[base].append((stop - position, read))
        for mutation, fraction in zip(alleles.values(), fractions, strict=True):
            if read and fraction >= MIN_FRACTION:
                best[mutation] = max(best.get(mutation, (0, 0)), (fraction, depth))
            if not read and mutation.kind is not MutationKind.MUT:
                said[max(next(placements(reference, mutation)).position, 1)].append((0, False))
    unread = {p for p in range(1, LENGTH + 1) if not (min(said[p])[1] if said[p] else p in read_elsewhere)}
    calls = Calls.of(Call(mutation, *call) for mutation, call in best.items())
    calls = list(normalised(reference, "c", calls, intervals.merged((p, p) for p in unread)).on("c"))
    unread -= {call.mutation.position for call in calls if call.mutation.kind is MutationKind.MUT}
    return {call.mutation.key(reference): (pytest.approx(call.fraction), call.depth) for call in calls}, unread


@pytest.mark.parametrize("seed", range(24))
def test_equals_the_twin_for_any_order_block_and_region_size(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    bases = "".join(rng.choices("ACG", [8, 3, 1], k=LENGTH))
    records = list(simulated_records(rng, bases, with_blocks=seed % 3 == 1))
    read_elsewhere, options = set(() if seed % 3 == 1 else range(1, LENGTH + 1)), {}
    if seed % 3 == 2:
        read_elsewhere = {position for position in read_elsewhere if rng.random() < 0.9}
        options["coverage"] = tmp_path / "read.bed"
        options["coverage"].write_text("".join(f"c\t{position - 1}\t{position}\n" for position in read_elsewhere))
    whole = Reference.from_sequences({"c": bases})
    expected = [twin(whole, records, sample, read_elsewhere) for sample in range(len(SAMPLES))]

    monkeypatch.setattr(grid, "REGION_SIZE", rng.choice([7, 16, 1000]))
    monkeypatch.setattr(vcf_text, "BLOCK_BYTES", rng.choice([300, 1 << 20]))
    monkeypatch.setattr(vcf, "SAMPLES_PER_TASK", rng.choice([8, 16]))
    path = write_vcf(tmp_path / "simulated.vcf", [as_text(*record) for record in records], SAMPLES)
    outcome = run_loader(
        vcf, path, Reference.from_sequences({"c": bases}), min_fraction=MIN_FRACTION, assume_covered=True, **options
    )
    for name, (calls, unread) in zip(SAMPLES, expected, strict=True):
        assert outcome.samples[name].calls() == calls
        assert {p for start, stop in outcome.samples[name].unread() for p in range(start, stop + 1)} == unread


def test_workers_give_the_same_bytes(tmp_path, monkeypatch):
    rng = random.Random(0)
    bases = "".join(rng.choices("ACGT", k=LENGTH))
    path = write_vcf(tmp_path / "simulated.vcf", [as_text(*r) for r in simulated_records(rng, bases, True)], SAMPLES)
    reference = Reference.from_sequences({"c": bases})
    alone = run_loader(vcf, path, reference, assume_covered=True)
    monkeypatch.setattr(vcf_text, "BLOCK_BYTES", 500)
    monkeypatch.setattr(vcf, "SAMPLES_PER_TASK", 8)
    monkeypatch.setattr(vcf, "SPOOL_WORTH_WORKERS", 0)
    assert run_loader(vcf, path, reference, workers=2, assume_covered=True) == alone


def test_the_mutations_of_a_pair_spell_its_alt():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        ref, alt = ("".join(rng.choice(list("ACG"), rng.integers(7))) for _ in range(2))
        letters = ["T", *ref, "T"]
        mutations = mutations_of(Reference.from_sequences({"c": "".join(letters)}), "c", 2, ref, alt)
        for _, position, kind, bases, deleted in sorted(mutations, key=lambda mutation: mutation.kind):
            if kind is MutationKind.DEL:
                letters[position - 1 : position - 1 + deleted] = [""] * deleted
            else:
                letters[position - 1] = bases if kind is MutationKind.MUT else letters[position - 1] + bases
        assert "".join(letters) == f"T{alt}T"
        assert sum(mutation.kind is not MutationKind.MUT for mutation in mutations) == (len(ref) != len(alt))
