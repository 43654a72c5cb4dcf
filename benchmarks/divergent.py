"""Calls from simulated reads of real genomes that lie far from the reference. Nothing here is timed.

The genomes are those of hiv1-pol/, hiv1-sierra/ and rsv-a/ in the folder that MUTSTORE_TEST_DATA names. What they hold
is taken from those sets' own alignments and expected files.
"""

import csv
import os
import random
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import chain, product, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from Bio import SeqIO
from Bio.Data.CodonTable import standard_dna_table
from Bio.Data.IUPACData import ambiguous_dna_values
from scipy.stats import binomtest

import mutstore
from benchmarks.sequencer import long_reads, paired_reads
from mutstore.formats.input_files import open_text

DEPTHS = {0.05: 600, 0.2: 200, 0.6: 100, 1.0: 60}  # for each planted share
READS = ("2x150", "2x250", "Nanopore-like", "2x150 through minimap2 -ax sr")

_MINIMAP2 = "minimap2 -t1 -ax sr reference.fa sample_R1.fastq sample_R2.fastq"
_BOWTIE2 = "bowtie2-build -q reference.fa index && bowtie2 -x index -X 800 -1 sample_R1.fastq -2 sample_R2.fastq"
_ALIGNERS = {
    "minimap2 -ax sr": _MINIMAP2,
    "bwa mem": "bwa index reference.fa && bwa mem reference.fa sample_R1.fastq sample_R2.fastq",
    "bowtie2": _BOWTIE2,
    "bowtie2 --local": f"{_BOWTIE2} --local",
}
_ALIGNERS |= {f"{name}, mapped only": f"{script} | samtools view -u -F 4" for name, script in _ALIGNERS.items()}
_GENES = {"PR": 2252, "RT": 2549, "IN": 4229}  # offsets in HXB2
_POL = slice(2252, 5093)
_FLANK = 150  # of HXB2, on each side of what a record has
_HAPLOTYPES = 20
_SAMPLING_ERROR = 0.001  # the p-value under which a fraction is wrong
_MISREAD = 0.015  # of codons, by the simulated errors
_AROUND_G, _G = slice(4600, 6400), slice(4651, 5617)
_DUPLICATION = 72
_RESIDUES = standard_dna_table.forward_table


def records_of(path: Path) -> dict[str, str]:
    with open_text(path) as text:
        return {record.id: str(record.seq).upper() for record in SeqIO.parse(text, "fasta")}


def _rows(path: Path, delimiter: str = "\t") -> list[dict[str, str]]:
    with open_text(path) as text:
        return list(csv.DictReader(text, delimiter=delimiter))


def _definite(bases: str) -> str:
    return "".join(ambiguous_dna_values.get(base, base)[0] for base in bases)


def _sequenced(reference: Path, mixture: dict[str, float], reads: str, depth: int, seed: int) -> list[Path]:
    prefix = reference.with_name("sample")
    if reads == "Nanopore-like":
        return long_reads(prefix, mixture, depth, seed)
    files = paired_reads(prefix, mixture, depth, seed, int(reads[2:5]))
    if not (aligner := reads.partition(" through ")[2]):
        return files
    script = f"{_ALIGNERS[aligner]} | samtools sort -o sample.bam"
    subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=prefix.parent, check=True, capture_output=True)
    return [prefix.with_suffix(".bam")]


def _statuses(store, folder: Path, entries: list[tuple[str, int, str]], **options) -> list[str]:
    """Each gene, codon and change is a drug of its own."""
    rows = [f"{number},{gene},{codon},{change}" for number, (gene, codon, change) in enumerate(entries)]
    (sheet := folder / "sites.csv").write_text("\n".join(["drug,gene,position,aa", *rows]))
    store.add_catalog(sheet)
    table = store.resistance(per_sample=True, **options)
    statuses = {row["drug"]: row["status"] for row in table}
    return [statuses[str(number)] for number in range(len(entries))]


def _majority_frameshifts(store) -> int:
    return sum("-FS-" in row["key"] and row["fraction"] >= 0.5 for row in store.export(amino_acids=True))


@cache
def _pol(data: Path) -> tuple[str, dict[str, str]]:
    """HXB2, and the aligned records."""
    return records_of(data / "hiv1-pol/reference.fasta")["HXB2"], records_of(
        data / "hiv1-pol/sequences.aligned.fasta.xz"
    )


def genomes_of_all_subtypes(data: Path, count: int, seed: int) -> list[str]:
    """One of each subtype and recombinant form in turn, the commonest first. Each has all of pol, and no gap."""
    by_subtype, records = defaultdict(list), _pol(data)[1]
    for row in _rows(data / "hiv1-pol/metadata.tsv"):
        if len(records[row["accession"]]) == _POL.stop - _POL.start and "-" not in records[row["accession"]]:
            by_subtype[row["genotypeName"]].append(row["accession"])
    chance = random.Random(seed)
    subtypes = sorted(by_subtype, key=lambda subtype: (subtype.startswith("X"), -len(by_subtype[subtype])))
    shuffled = [chance.sample(by_subtype[subtype], len(by_subtype[subtype])) for subtype in subtypes]
    return list(filter(None, chain.from_iterable(zip_longest(*shuffled))))[:count]


class Planting(NamedTuple):
    """One read set, in which each surveillance site has a listed residue in this share of the molecules."""

    accession: str
    share: float
    reads: str
    seed: int


def plantings(data: Path, count: int, seed: int, kinds: tuple[str, ...] = READS[:2]) -> list[Planting]:
    cases = product(genomes_of_all_subtypes(data, count, seed), DEPTHS, kinds)
    return [Planting(*case, 1000 * seed + number) for number, case in enumerate(cases)]


def planted_sites(data: Path, planting: Planting) -> Counter[str]:
    """How the sites of one read set fared."""
    accession, share, reads, seed = planting
    chance, (hxb2, records) = random.Random(seed), _pol(data)
    genome = hxb2[: _POL.start] + _definite(records[accession]) + hxb2[_POL.stop :]
    haplotypes, sites = [list(genome) for _ in range(_HAPLOTYPES)], []
    for row in _rows(data / "hiv1-pol/sdrms_hiv1.csv", ","):
        at = _GENES[row["gene"]] + 3 * int(row["position"]) - 3
        present = {_RESIDUES.get(bases[at : at + 3]) for bases in (genome, hxb2)}
        if choices := sorted(set(row["aa"]) - present - {"_"}):
            residue = chance.choice(choices)
            codons = [codon for codon in sorted(_RESIDUES) if _RESIDUES[codon] == residue]
            codon = max(codons, key=lambda codon: sum(map(str.__eq__, codon, genome[at : at + 3])))
            for haplotype in chance.sample(haplotypes, round(share * _HAPLOTYPES)):
                haplotype[at : at + 3] = codon
            sites.append((row["gene"], int(row["position"]), residue))
    counts = Counter("".join(haplotype[_POL.start - _FLANK : _POL.stop + _FLANK]) for haplotype in haplotypes)
    mixture = {bases: count / _HAPLOTYPES for bases, count in counts.items()}

    with TemporaryDirectory() as scratch:
        (reference := Path(scratch, "reference.fa")).write_text(f">HXB2\n{hxb2}\n")
        genes = data / "hiv1-pol/annotation.gff3"
        with mutstore.init(Path(scratch, "store.db"), reference=reference, annotation=genes) as store:
            store.load(_sequenced(reference, mixture, reads, DEPTHS[share], seed), workers=1)
            calls = {(row["mutation"].split(":")[0], row["key"]): row for row in store.export(amino_acids=True)}
            statuses = _statuses(store, Path(scratch), sites)
            score = Counter({"majority frameshifts": _majority_frameshifts(store), "sites": len(sites)})
    for (gene, codon, residue), status in zip(sites, statuses, strict=True):
        call = calls.get((gene, f"{codon}-MUT-{residue}"))
        score["within sampling error"] += bool(call) and _is_within_error(call["fraction"], call["depth"], share)
        score[status] += 1
    return score


def _is_within_error(fraction: float, depth: int, share: float) -> bool:
    expected = share * (1 - _MISREAD) if fraction < share else share
    return fraction == share or bool(binomtest(round(fraction * depth), depth, expected).pvalue >= _SAMPLING_ERROR)


class Indel(NamedTuple):
    """A genome that differs from a reference by substitutions and one indel in a gene."""

    group: str
    reference: str
    genome: str
    gene: slice  # of the reference
    codon: int
    window: int  # how many codons away from the data set's place it may be put

    @property
    def growth(self) -> int:
        return len(self.genome) - len(self.reference)

    def offset(self) -> int:
        """The leftmost place for the gap that leaves the fewest mismatches."""
        one, other = (np.frombuffer(bases.encode(), np.uint8) for bases in (self.reference, self.genome))
        shorter = min(len(one), len(other))
        return (
            int(np.argmin(np.cumsum((one[:shorter] != other[:shorter]) * 1 - (one[-shorter:] != other[-shorter:])))) + 1
        )

    def name(self) -> str:
        at = self.offset()
        return (
            f"ins_{at}:{self.genome[at : at + self.growth]}" if self.growth > 0 else f"del_{at + 1}-{at - self.growth}"
        )

    def undone(self) -> str:
        at = self.offset()
        return (
            self.genome[:at] + self.reference[at : at + max(-self.growth, 0)] + self.genome[at + max(self.growth, 0) :]
        )


def sierra_indels(data: Path) -> Iterator[Indel]:
    """Each record's RT, set in HXB2's."""
    hxb2, records = _pol(data)[0], records_of(data / "hiv1-sierra/sequences.fasta")
    reference = hxb2[_GENES["RT"] - _FLANK : _GENES["IN"] + _FLANK]
    for row in _rows(data / "hiv1-sierra/expected/mutations.tsv"):
        if row["gene"] == "RT" and (indel := re.search(r"[A-Z](6[79])(Deletion|[A-Z]+_)", row["mutations"])):
            first, last = _FLANK + 3 * int(row["firstAA"]) - 3, _FLANK + 3 * int(row["lastAA"])
            bases = _definite(records[row["accession"]][int(row["firstNA"]) - 1 : int(row["lastNA"])])
            genome = reference[:first] + bases + reference[last:]
            yield Indel("RT 67 and 69", reference, genome, slice(_FLANK, len(reference) - _FLANK), int(indel[1]), 3)


def rsv_duplications(data: Path, count: int, seed: int) -> Iterator[Indel]:
    """G and its surroundings, from genomes that have no other indel there, and were read throughout."""
    (reference,) = records_of(data / "rsv-a/reference.fasta").values()
    rows = {row["id"]: row for row in _rows(data / "rsv-a/expected/mutations.tsv.xz")}
    having, lacking = [], []
    for name, aligned in records_of(data / "rsv-a/expected/aligned.fasta.xz").items():
        inserted = map(int, re.findall(r"(\d+):", rows[name]["insertions"]))
        if any(_AROUND_G.start <= position <= _AROUND_G.stop for position in inserted):
            continue
        if re.fullmatch("[ACGT]+", bases := aligned[_AROUND_G]):
            having.append(bases)
        elif re.fullmatch(f"[ACGT]+-{{{_DUPLICATION}}}[ACGT]+", bases):
            lacking.append(bases)
    chance, start, stop = random.Random(seed), _G.start - _AROUND_G.start, _G.stop - _AROUND_G.start
    for double, gapped in zip(*(chance.sample(sorted(set(each)), count) for each in (having, lacking)), strict=True):
        single, codon = gapped.replace("-", ""), (gapped.index("-") - start) // 3 + 1
        yield Indel("RSV-A lacking the duplication", reference[_AROUND_G], single, slice(start, stop), codon + 12, 24)
        yield Indel("RSV-A having it", single, double, slice(start, stop - _DUPLICATION), codon, 24)


def asked_for(indel: Indel, reads: str, share: float, seed: int) -> Counter[str]:
    """What a read set answers when asked for the indel, which is in this share of its molecules."""
    mixture = +Counter({indel.genome: share, indel.undone(): 1 - share})
    with TemporaryDirectory() as scratch:
        (reference := Path(scratch, "reference.fa")).write_text(f">part\n{indel.reference}\n")
        row = f"part\t.\tCDS\t{indel.gene.start + 1}\t{indel.gene.stop}\t.\t+\t0\tID=gene;Name=gene"
        (genes := Path(scratch, "genes.gff3")).write_text(f"##gff-version 3\n{row}\n")
        with mutstore.init(Path(scratch, "store.db"), reference=reference, annotation=genes) as store:
            store.load(_sequenced(reference, mixture, reads, 150, seed), workers=1)
            (answer,) = store.frequency(indel.name())
            entry = "gene", indel.codon, "ins" if indel.growth > 0 else "del"
            (status,) = _statuses(store, Path(scratch), [entry], indel_window=indel.window)
            frameshifts = _majority_frameshifts(store)
    as_bases = "found" if answer["count"] + answer["mixed"] else "absent" if answer["covered"] else "unread"
    as_residues = {"resistant": "found", "mixed": "found", "unread": "unread", "wild type": "absent"}[status]
    return Counter({f"bases {as_bases}": 1, f"residues {as_residues}": 1, "majority frameshifts": frameshifts})


def _by_other_aligners() -> tuple[str, ...]:
    """Of those that are installed."""
    return tuple(f"2x150 through {name}" for name in list(_ALIGNERS)[1:] if shutil.which(name.split()[0].rstrip(",")))


def _print(name: str, scores: list[Counter[str]]) -> None:
    total = sum(scores, Counter())
    print(f"  {name}: " + "; ".join(f"{what} {count:,}" for what, count in sorted(total.items())), flush=True)


def divergent(data: Path, scratch: Path, rounds: int, seed: int = 1) -> None:
    """Planted resistance sites in 50 HIV-1 genomes, and real indels of HIV-1 and RSV-A. Counts of 0 are left out."""
    if "MUTSTORE_TEST_DATA" not in os.environ:
        print("  skipped: set MUTSTORE_TEST_DATA to the folder of real data")
        return
    real = Path(os.environ["MUTSTORE_TEST_DATA"])
    with ProcessPoolExecutor() as pool:
        trials = plantings(real, 50, seed) + plantings(real, 5, seed, ("Nanopore-like",))
        trials += plantings(real, 50, seed, READS[3:]) + plantings(real, 10, seed, _by_other_aligners())
        by_kind = defaultdict(list)
        for trial, score in zip(trials, pool.map(partial(planted_sites, real), trials), strict=True):
            by_kind[trial.reads, trial.share].append(score)
        for (reads, share), scores in sorted(by_kind.items()):
            _print(f"{len(scores)} genomes, {reads}, {share:.0%} at {DEPTHS[share]}x", scores)
        groups = defaultdict(list)
        for indel in chain(sierra_indels(real), rsv_duplications(real, 6, seed)):
            groups[indel.group].append(indel)
        for (group, indels), reads, share in product(groups.items(), READS, (1.0, 0.3)):
            count = len(indels)
            scores = pool.map(
                asked_for, indels, [reads] * count, [share] * count, range(100 * seed, 100 * seed + count)
            )
            _print(f"{group}, {reads}, {share:.0%}", list(scores))
