"""A simulated amplicon run of 48 wells with planted faults, as reads, consensus genomes or VCFs.

Its samples are of three lineages, and most have a few mutations of their own. Some vary within their host, and one
amplicon drops out of a third of them. `python -m benchmarks.amplicon_run` counts what `mutstore qc` finds.
"""

import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import mutstore
from benchmarks.sequencer import paired_reads

_TRANSITION = dict(zip("ACGT", "GTAC", strict=True))
_STEP, _SIZE, _PRIMER = 200, 290, 22
FORMS = "reads", "consensus", "vcf"


class AmpliconRun:
    """`wells` has each one's genomes (sets of mutated positions) with their shares, and its working amplicons."""

    def __init__(self, seed, amplicons=40, lesser_share=0.3, depth=120):
        draw = self._draw = random.Random(seed)
        self._seed, self._depth = seed, depth
        self.spans = [(_STEP * number, _STEP * number + _SIZE) for number in range(amplicons)]
        self.reference = "".join(draw.choices("ACGT", k=self.spans[-1][1]))
        free = draw.sample(range(_PRIMER + 5, len(self.reference) - _PRIMER - 5), 1000)
        take = lambda count: frozenset(free.pop() for _ in range(count))  # noqa: E731
        trunk = take(10)
        lineages = [trunk | take(draw.randint(7, 12)) for _ in range(3)]
        names = [f"SIM{number:02}" for number in range(1, 47)]
        self.mixture, self.source, self.failed, self.spilled = draw.sample(names, 4)
        self.weak = draw.randrange(2, amplicons - 2)
        every = set(range(amplicons))
        self.wells, genomes = {}, {}
        for name in names:
            lineage = {self.mixture: lineages[0], self.source: lineages[1]}.get(name) or draw.choice(lineages)
            genome = genomes[name] = lineage | take(draw.randint(2, 4) if name == self.source else draw.randint(0, 3))
            minor = {genome | take(1): draw.uniform(0.03, 0.15) for _ in range(draw.choice([0, 0, 1, 2, 3]))}
            self.wells[name] = (
                {genome: 1 - sum(minor.values()), **minor},
                every - {self.weak if draw.random() < 1 / 3 else -1},
            )
        self.wells[self.mixture] = {genomes[self.mixture]: 1 - lesser_share, genomes[self.source]: lesser_share}, every
        self.wells[self.failed] = {genomes[self.failed]: 1}, set(draw.sample(sorted(every), amplicons // 8))
        # The spill shows in the amplicons over two mutations of that sample's own, and in two more.
        marks = take(2)
        spill = genomes[self.spilled] | marks
        self.wells[self.spilled] = {spill: 1}, every
        over_marks = {number for number, (a, b) in enumerate(self.spans) if any(a < at < b for at in marks)}
        self.wells["NTC"] = {spill: 1}, over_marks | set(draw.sample(sorted(every), 2))
        self.wells["POS_CTRL"] = {frozenset(): 1}, every

    def write_reference(self, folder):
        (path := folder / "reference.fasta").write_text(f">simulated\n{self.reference}\n")
        return path

    def write_primers(self, folder):
        rows = []
        for number, (start, stop) in enumerate(self.spans, 1):
            rows.append(f"simulated\t{start}\t{start + _PRIMER}\tsim_{number}_LEFT\t{number % 2 + 1}\t+\n")
            rows.append(f"simulated\t{stop - _PRIMER}\t{stop}\tsim_{number}_RIGHT\t{number % 2 + 1}\t-\n")
        (path := folder / "primers.bed").write_text("".join(rows))
        return path

    def load(self, store, folder, form):
        """Writes the run in one of `FORMS`, and loads it."""
        (run := folder / form).mkdir()
        for number, name in enumerate(self.wells):
            getattr(self, f"_write_{form}")(run / name, *self.wells[name], 100 * self._seed + number)
        return store.load(run, primers=self.write_primers(folder) if form == "reads" else None, strict=True)

    def _write_reads(self, prefix, genomes, worked, seed):
        bases = self.reference
        spans = [self.spans[number] for number in sorted(worked)]
        amplicons = [(a, b, bases[a : a + _PRIMER], bases[b - _PRIMER : b]) for a, b in spans]
        mixture = {
            "".join(_TRANSITION[base] if at in genome else base for at, base in enumerate(bases)): share
            for genome, share in genomes.items()
        }
        paired_reads(prefix, mixture, self._depth * self._draw.uniform(0.5, 1.5), seed, amplicons=amplicons)

    def _seen(self, genomes, worked, seed):
        """The depth at each position, and the fraction that a caller would see at each mutated one."""
        depths = np.zeros(len(self.reference), int)
        for start, stop in (self.spans[number] for number in worked):
            depths[start + _PRIMER : stop - _PRIMER] += self._depth
        shares = Counter()
        for genome, share in genomes.items():
            shares.update(dict.fromkeys(genome, share))
        draw = np.random.default_rng(seed).binomial
        return depths, {at: draw(depths[at], min(shares[at], 1)) / depths[at] for at in sorted(shares) if depths[at]}

    def _write_consensus(self, prefix, genomes, worked, seed):
        """As iVar does with a threshold of 0.75."""
        depths, fractions = self._seen(genomes, worked, seed)
        letters = [base if depth else "N" for base, depth in zip(self.reference, depths, strict=True)]
        for at, fraction in fractions.items():
            if fraction > 0.25:
                letters[at] = _TRANSITION[letters[at]] if fraction >= 0.75 else "R" if letters[at] in "AG" else "Y"
        Path(f"{prefix}.consensus.fasta").write_text(f">{prefix.name}\n{''.join(letters)}\n")

    def _write_vcf(self, prefix, genomes, worked, seed):
        """As LoFreq does, with the depths of samtools beside it."""
        depths, fractions = self._seen(genomes, worked, seed)
        lines = [
            "##fileformat=VCFv4.2",
            '##INFO=<ID=DP,Number=1,Type=Integer,Description="Raw Depth">',
            '##INFO=<ID=AF,Number=1,Type=Float,Description="Allele Frequency">',
            "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO",
        ]
        for at, fraction in fractions.items():
            base = self.reference[at]
            lines += [
                f"simulated\t{at + 1}\t.\t{base}\t{_TRANSITION[base]}\t99\tPASS\tDP={depths[at]};AF={fraction:.4f}"
            ]
        Path(f"{prefix}.vcf").write_text("\n".join(lines) + "\n")
        rows = (f"simulated\t{at}\t{depth}\n" for at, depth in enumerate(depths.tolist(), 1))
        Path(f"{prefix}.depth.tsv").write_text("".join(rows))


def findings(run, review):
    rows = {row["sample"]: row for row in review}
    named = {name for name, row in rows.items() if row["status"] != "good"}
    blamed = {name for row in rows.values() for name in (row["leaked_from"] or "").split(", ") if name}
    return {
        "dirty control": "contaminated" in (rows["NTC"]["reasons"] or ""),
        "its source": rows["NTC"]["leaked_from"] == run.spilled,
        "mixture": "mixture" in (rows[run.mixture]["reasons"] or ""),
        "what leaked into it": run.source in (rows[run.mixture]["leaked_from"] or ""),
        "failed sample": "failed" in (rows[run.failed]["reasons"] or ""),
        "clean samples named": len(named - {"NTC", run.mixture, run.failed}),
        "wrong sources": len(blamed - {run.source, run.spilled}),
    }


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 5)
    for form in sys.argv[2:] or FORMS:
        totals = Counter()
        for seed in seeds:
            run = AmpliconRun(seed)
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                with mutstore.init(folder / "store.db", reference=run.write_reference(folder)) as store:
                    run.load(store, folder, form)
                    totals.update({what: int(count) for what, count in findings(run, store.qc()).items()})
        print(f"{form}, {len(seeds)} runs:", ", ".join(f"{what} {count}" for what, count in totals.items()))
