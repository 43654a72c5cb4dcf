"""A small simulated outbreak, written as the files that a lab would have."""

import math
import random
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

_CONTIG, _LENGTH = "simulated_virus", 6000
_GENOMES, _READ_SETS, _VCF_SAMPLES = 400, 3, 12
_FIRST_DAY, _DAYS = date(2024, 1, 1), 274
_RISING, _HITCHHIKER, _FIXED = 2403, 4150, 241  # positions
_DELETED = range(3301, 3307)
_DROPOUT = range(2250, 2550)  # an amplicon that often fails, and hides the rising mutation when it does
_GENES = {"pol": (101, 2200), "env": (2300, 5899)}
_READ_LENGTH, _DEPTH = 150, 40


class Outbreak(NamedTuple):
    reference: Path
    annotation: Path
    inputs: list[Path]
    sheet: Path
    rising: str


class _Case(NamedTuple):
    name: str
    day: int
    is_variant: bool
    changes: dict[int, str]


def simulate_outbreak(folder: Path) -> Outbreak:
    """The same files every time: a variant with two substitutions and a deletion takes over in nine months."""
    chance = random.Random(2024)
    reference = _reference(chance)
    cases = [_case(number, reference, chance) for number in range(_GENOMES + _READ_SETS + _VCF_SAMPLES)]
    genomes, read_sets, called = cases[:_GENOMES], cases[_GENOMES:-_VCF_SAMPLES], cases[-_VCF_SAMPLES:]
    inputs = {
        "genomes.fasta": "".join(f">{case.name}\n{_consensus(case, reference, chance)}\n" for case in genomes),
        "calls.vcf": _vcf(called, reference),
    }
    inputs |= {f"{case.name}.sam": _sam(case, reference, chance) for case in read_sets}
    sheet = "sample\tdate\tsite\torigin\n" + "".join(
        f"{case.name}\t{_FIRST_DAY + timedelta(case.day)}\t{chance.choice(['north', 'south', 'harbour'])}\tsimulated\n"
        for case in cases
    )
    genes = "##gff-version 3\n" + "".join(
        f"{_CONTIG}\tsimulated\tCDS\t{start}\t{stop}\t.\t+\t0\tName={name}\n" for name, (start, stop) in _GENES.items()
    )
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (
        inputs | {"reference.fasta": f">{_CONTIG}\n{reference}\n", "genes.gff3": genes, "samples.tsv": sheet}
    ).items():
        (folder / name).write_text(text)
    rising = f"{reference[_RISING - 1]}{_RISING}{_transition(reference, _RISING)}"
    return Outbreak(
        folder / "reference.fasta",
        folder / "genes.gff3",
        [folder / name for name in inputs],
        folder / "samples.tsv",
        rising,
    )


def _reference(chance: random.Random) -> str:
    bases = chance.choices("ACGT", k=_LENGTH)
    for start, stop in _GENES.values():
        bases[start - 1 : start + 2], bases[stop - 3 : stop] = "ATG", "TAA"
        for at in range(start + 2, stop - 3, 3):
            if "".join(bases[at : at + 3]) in ("TAA", "TAG", "TGA"):
                bases[at] = "C"
    return "".join(bases)


def _transition(reference: str, position: int) -> str:
    return {"A": "G", "G": "A", "C": "T", "T": "C"}[reference[position - 1]]


def _case(number: int, reference: str, chance: random.Random) -> _Case:
    day = chance.randrange(_DAYS)
    is_variant = chance.random() < 1 / (1 + math.exp((_DAYS / 2 - day) / 25))
    private = [position for position in chance.sample(range(100, _LENGTH - 100), 2) if position not in _DELETED]
    positions = [_FIXED, *private, *([_RISING, _HITCHHIKER] if is_variant else [])]
    return _Case(f"SIM{number + 1:04d}", day, is_variant, {p: _transition(reference, p) for p in positions})


def _genome(case: _Case, reference: str) -> list[str]:
    """The case's base at each position of the reference, or '' where it is deleted."""
    deleted = _DELETED if case.is_variant else ()
    return ["" if p in deleted else case.changes.get(p, base) for p, base in enumerate(reference, 1)]


def _consensus(case: _Case, reference: str, chance: random.Random) -> str:
    genome = _genome(case, reference)
    if chance.random() < 0.2:
        genome[_DROPOUT.start : _DROPOUT.stop] = "N" * len(_DROPOUT)
    return "".join(genome[chance.randrange(50) : _LENGTH - chance.randrange(50)])


def _sam(case: _Case, reference: str, chance: random.Random) -> str:
    genome = _genome(case, reference)
    lines = [f"@HD\tVN:1.6\tSO:coordinate\n@SQ\tSN:{_CONTIG}\tLN:{_LENGTH}\n@RG\tID:1\tSM:{case.name}\n"]
    for number, start in enumerate(
        sorted(chance.choices(range(_LENGTH - _READ_LENGTH), k=_DEPTH * _LENGTH // _READ_LENGTH))
    ):
        span = genome[start : start + _READ_LENGTH]
        if span[0] and span[-1]:
            bases, before = "".join(span), [*span, ""].index("")
            cigar = f"{before}M" + f"{len(_DELETED)}D{len(bases) - before}M" * (before < len(span))
            fields = f"read{number}\t0\t{_CONTIG}\t{start + 1}\t60\t{cigar}\t*\t0\t0\t{bases}\t{'I' * len(bases)}"
            lines.append(f"{fields}\tRG:Z:1\n")
    return "".join(lines)


def _vcf(cases: list[_Case], reference: str) -> str:
    anchor = _DELETED.start - 1
    records = [(anchor, reference[anchor - 1 : _DELETED[-1]], reference[anchor - 1], [c.is_variant for c in cases])]
    for position in {position for case in cases for position in case.changes}:
        carriers = [position in case.changes for case in cases]
        records.append((position, reference[position - 1], _transition(reference, position), carriers))
    header = (
        f"##fileformat=VCFv4.2\n##source=simulated\n##contig=<ID={_CONTIG},length={_LENGTH}>\n"
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t" + "\t".join(case.name for case in cases) + "\n"
    )
    return header + "".join(
        f"{_CONTIG}\t{position}\t.\t{ref}\t{alt}\t.\tPASS\t.\tGT\t" + "\t".join(f"{has:d}" for has in carriers) + "\n"
        for position, ref, alt, carriers in sorted(records)
    )
