"""`mutstore demo`: a small simulated outbreak, written as the files that a lab would have."""

import json
import math
import random
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from Bio.Seq import translate

from mutstore.formats.vcf.header import columns_line

_CONTIG = "simulated_virus"
_LENGTH = 6000
_GENOMES = 400
_VCF_SAMPLES = 12
_FIRST_DAY = date(2024, 1, 1)
_DAYS = 274
_FIXED = 241  # the position of a substitution that every sample has
_RISING, _HITCHHIKER = 2403, 4150  # the positions of the new variant's two substitutions
_DELETED = range(3301, 3307)
_DROPOUT = range(2250, 2550)  # an amplicon that often fails, and hides the rising mutation when it does
_GENES = {"pol": (101, 2200), "env": (2300, 5899)}
_READ_LENGTH, _DEPTH = 150, 40
_RESISTANT, _OLD_RESISTANT = 1001, 1502  # positions in pol: one spreads in the last months, the other stays rare
_CONTROL, _CONTAMINATED = "NTC", range(3900, 4300)  # where its reads begin
_VISITS = ((150, 0.1), (200, 0.4), (250, 0.9))  # one patient's read sets: the day, and the resistant share of reads


class Outbreak(NamedTuple):
    """The files that were written."""

    reference: Path
    annotation: Path
    dataset: Path  # a folder, as Nextclade has them
    loads: list[list[Path]]  # the inputs of each load, so that the store gets two versions
    sheet: Path
    catalog: Path
    rising: str  # the name of the mutation that takes over


class _Case(NamedTuple):
    """One simulated sample."""

    name: str
    day: int
    is_variant: bool
    changes: dict[int, str]  # the new base at each substituted position
    patient: str
    resistant_share: float = 0  # of its reads


def simulate_outbreak(folder: Path) -> Outbreak:
    """The same files every time: a variant with two substitutions and a deletion takes over in nine months.

    Then resistance to a made-up drug spreads, also within one patient.
    """
    rng = random.Random(2024)
    reference = _reference(rng)
    cases = [_case(number, reference, rng) for number in range(_GENOMES + len(_VISITS) + _VCF_SAMPLES)]
    cases[_GENOMES:-_VCF_SAMPLES] = _as_visits_of_one_patient(cases[_GENOMES:-_VCF_SAMPLES], reference)
    genomes = cases[:_GENOMES]
    read_sets = cases[_GENOMES:-_VCF_SAMPLES]
    called = cases[-_VCF_SAMPLES:]
    inputs = {
        "genomes.fasta": "".join(f">{case.name}\n{_consensus(case, reference, rng)}\n" for case in genomes),
        "calls.vcf": _vcf(called, reference),
    }
    inputs |= {f"{case.name}.sam": _sam(case, reference, rng) for case in read_sets}
    # A negative control that some of the patient's virus has reached. It draws no random number from the others.
    inputs[f"{_CONTROL}.sam"] = _sam(read_sets[-1]._replace(name=_CONTROL), reference, random.Random(1), _CONTAMINATED)
    sites = {case.patient: rng.choice(["north", "south", "harbour"]) for case in cases}
    sheet = "sample\tdate\tsite\tpatient\torigin\n" + "".join(
        f"{case.name}\t{_FIRST_DAY + timedelta(case.day)}\t{sites[case.patient]}\t{case.patient}\tsimulated\n"
        for case in cases
    )
    sheet += f"{_CONTROL}\t{_FIRST_DAY + timedelta(read_sets[-1].day)}\t\t\tsimulated\n"
    genes = "##gff-version 3\n" + "".join(
        f"{_CONTIG}\tsimulated\tCDS\t{start}\t{stop}\t.\t+\t0\tName={name}\n" for name, (start, stop) in _GENES.items()
    )
    folder.mkdir(parents=True, exist_ok=True)
    others = {"reference.fasta": f">{_CONTIG}\n{reference}\n", "genes.gff3": genes, "samples.tsv": sheet}
    for name, text in (inputs | others | {"simulated-drugs.csv": _catalog(reference)}).items():
        (folder / name).write_text(text)
    rising = f"{reference[_RISING - 1]}{_RISING}{_transition(reference, _RISING)}"
    first, *later = (folder / name for name in inputs)
    return Outbreak(
        folder / "reference.fasta",
        folder / "genes.gff3",
        _write_dataset(folder / "dataset", others["reference.fasta"], genes, reference),
        [[first], later],
        folder / "samples.tsv",
        folder / "simulated-drugs.csv",
        rising,
    )


def _reference(rng: random.Random) -> str:
    """Random bases in which each gene has a start codon, and no stop codon before its last."""
    bases = rng.choices("ACGT", k=_LENGTH)
    for start, stop in _GENES.values():
        bases[start - 1 : start + 2], bases[stop - 3 : stop] = "ATG", "TAA"
        for at in range(start + 2, stop - 3, 3):
            if "".join(bases[at : at + 3]) in ("TAA", "TAG", "TGA"):
                bases[at] = "C"
    return "".join(bases)


def _transition(reference: str, position: int) -> str:
    return {"A": "G", "G": "A", "C": "T", "T": "C"}[reference[position - 1]]


def _case(number: int, reference: str, rng: random.Random) -> _Case:
    """A sample from a random day. The variant, and later resistance, become likelier along logistic curves."""
    day = rng.randrange(_DAYS)
    is_variant = rng.random() < 1 / (1 + math.exp((_DAYS / 2 - day) / 25))
    private = [position for position in rng.sample(range(100, _LENGTH - 100), 2) if position not in _DELETED]
    positions = [_FIXED, *private, *([_RISING, _HITCHHIKER] if is_variant else [])]
    luck = random.Random(number).random()
    if is_variant and luck < 1 / (1 + math.exp((_DAYS - 25 - day) / 18)):
        positions.append(_RESISTANT)
    elif luck > 0.93:
        positions.append(_OLD_RESISTANT)
    changes = {position: _transition(reference, position) for position in positions}
    return _Case(f"SIM{number + 1:04d}", day, is_variant, changes, f"P{number + 1:03d}")


def _as_visits_of_one_patient(cases: list[_Case], reference: str) -> list[_Case]:
    """The patient has the variant, and more resistant reads at each visit."""
    changes = {position: _transition(reference, position) for position in (_FIXED, _RISING, _HITCHHIKER)}
    visits = zip(cases, _VISITS, strict=True)
    return [_Case(case.name, day, True, changes, cases[0].patient, share) for case, (day, share) in visits]


def _catalog(reference: str) -> str:
    rows = ["drug,mutation\n"]
    for drug, position in (("simulated drug A", _RESISTANT), ("simulated drug B", _OLD_RESISTANT)):
        codon = reference[position - 1 : position + 2]  # each position is the first of its codon
        changed = _transition(reference, position) + codon[1:]
        old, new = translate(codon + changed)  # type: ignore[no-untyped-call]
        rows.append(f"{drug},pol:{old}{(position - _GENES['pol'][0]) // 3 + 1}{new}\n")
    return "".join(rows)


def _write_dataset(folder: Path, fasta: str, genes: str, reference: str) -> Path:
    """Clade A gives rise to the variant B, and that to the resistant B.1."""

    def node(clade: str, positions: list[int], *children: dict[str, Any]) -> dict[str, Any]:
        changes = [f"{reference[position - 1]}{position}{_transition(reference, position)}" for position in positions]
        attributes = {
            "node_attrs": {"clade_membership": {"value": clade}},
            "branch_attrs": {"mutations": {"nuc": changes}},
        }
        return {"name": clade, **attributes, "children": children}

    tree = node("A", [_FIXED], node("B", [_RISING, _HITCHHIKER], node("B.1", [_RESISTANT])))
    files = {"reference": "reference.fasta", "genomeAnnotation": "genes.gff3", "treeJson": "tree.json"}
    pathogen = {"schemaVersion": "3.0.0", "files": files, "attributes": {"name": "simulated virus"}}
    texts = [fasta, genes, json.dumps({"version": "v2", "meta": {}, "tree": tree}), json.dumps(pathogen)]
    folder.mkdir(exist_ok=True)
    for name, text in zip([*files.values(), "pathogen.json"], texts, strict=True):
        (folder / name).write_text(text)
    return folder


def _genome(case: _Case, reference: str) -> list[str]:
    """The case's base at each position of the reference, or '' where it is deleted."""
    deleted = _DELETED if case.is_variant else ()
    return ["" if p in deleted else case.changes.get(p, base) for p, base in enumerate(reference, 1)]


def _consensus(case: _Case, reference: str, rng: random.Random) -> str:
    """The genome as a lab would report it: with ragged ends, and sometimes a failed amplicon."""
    genome = _genome(case, reference)
    if rng.random() < 0.2:
        genome[_DROPOUT.start : _DROPOUT.stop] = "N" * len(_DROPOUT)
    return "".join(genome[rng.randrange(50) : _LENGTH - rng.randrange(50)])


def _sam(case: _Case, reference: str, rng: random.Random, within: range = range(_LENGTH)) -> str:
    usual = _genome(case, reference)
    resistant = [*usual[: _RESISTANT - 1], _transition(reference, _RESISTANT), *usual[_RESISTANT:]]
    lines = [f"@HD\tVN:1.6\tSO:coordinate\n@SQ\tSN:{_CONTIG}\tLN:{_LENGTH}\n@RG\tID:1\tSM:{case.name}\n"]
    starts = sorted(rng.choices(range(_LENGTH - _READ_LENGTH), k=_DEPTH * _LENGTH // _READ_LENGTH))
    for number, start in enumerate(starts):
        span = (resistant if rng.random() < case.resistant_share else usual)[start : start + _READ_LENGTH]
        if start in within and span[0] and span[-1]:  # a read cannot begin or end inside the deletion
            bases = "".join(span)
            cigar = f"{len(bases)}M"
            if "" in span:
                before = span.index("")
                cigar = f"{before}M{len(_DELETED)}D{len(bases) - before}M"
            flag = 16 * (number % 2)  # every other read lies on the reverse strand
            fields = f"read{number}\t{flag}\t{_CONTIG}\t{start + 1}\t60\t{cigar}\t*\t0\t0\t{bases}\t{'I' * len(bases)}"
            lines.append(f"{fields}\tRG:Z:1\n")
    return "".join(lines)


def _vcf(cases: list[_Case], reference: str) -> str:
    anchor = _DELETED.start - 1
    records = [
        (anchor, reference[anchor - 1 : _DELETED[-1]], reference[anchor - 1], [case.is_variant for case in cases])
    ]
    for position in {position for case in cases for position in case.changes}:
        carriers = [position in case.changes for case in cases]
        records.append((position, reference[position - 1], _transition(reference, position), carriers))
    header = (
        f"##fileformat=VCFv4.2\n##source=simulated\n##contig=<ID={_CONTIG},length={_LENGTH}>\n"
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
        f"{columns_line([case.name for case in cases])}\n"
    )
    return header + "".join(
        f"{_CONTIG}\t{position}\t.\t{ref}\t{alt}\t.\tPASS\t.\tGT\t" + "\t".join(f"{has:d}" for has in carriers) + "\n"
        for position, ref, alt, carriers in sorted(records)
    )
