"""The time of `resistance` beside that of `mutations`, on one store.

    python -m benchmarks.resistance STORE
    python -m benchmarks.resistance STORE --simulate REFERENCE ANNOTATION ALGORITHM.xml

The second form first makes the store, of simulated HIV samples. Each belongs to a subtype, and has changes of its own
and a few ambiguous bases. A third carry some of the algorithm's mutations. Most stop within RT, as Sanger reads do,
and one in 200 has a frameshift.
"""

import re
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
import numpy as np
from Bio.Data.CodonTable import standard_dna_table

import mutstore
from benchmarks.measure import MUTSTORE, compare, run
from mutstore.genome.annotation import Annotation

_CODON_OF = {residue: codon for codon, residue in standard_dna_table.forward_table.items()}
_TRANSITION = dict(zip("ACGT", "GTAC", strict=True))
_MIXTURE = dict(zip("ACGT", "RYRY", strict=True))
_COLUMNS = "seqName alignmentStart alignmentEnd substitutions deletions insertions missing nonACGTNs"


def _simulated_rows(annotation: Annotation, listed: list[str], samples: int) -> Iterator[str]:
    chance, reference = np.random.default_rng(1), annotation.reference
    contig = annotation.genes[0].contig
    bases = "N" + reference.fetch(contig, 1, reference.lengths[contig])
    first, last = annotation.extent("PR").start, annotation.extent("IN").stop
    rt_start = annotation.extent("RT").start
    subtypes = [chance.choice(np.arange(first + 2, last + 1, 3), 80, replace=False).tolist() for _ in range(10)]
    mutations = []
    for term in chance.permutation(listed):
        if (match := re.fullmatch(r"(\w+):(\d+)([A-Z])", term)) and annotation.has_gene(match[1]):
            start = annotation.extent(match[1]).start + 3 * int(match[2]) - 3
            mutations.append(dict(enumerate(_CODON_OF[match[3]], start)))
    weights = 1 / np.arange(2, len(mutations) + 2)
    weights /= weights.sum()
    for number in range(samples):
        stop = last if chance.random() < 0.4 else rt_start + 3 * int(chance.integers(240, 400))
        changed = [*subtypes[int(chance.integers(10))], *chance.integers(first, last, 20).tolist()]
        letters = {position: _TRANSITION[bases[position]] for position in changed}
        for chosen in chance.choice(len(mutations), chance.poisson(5) * (chance.random() < 1 / 3), p=weights):
            letters |= mutations[chosen]
        mixed = {position for position in chance.integers(first, last, 5).tolist() if position <= stop}
        positions = sorted(at for at, base in letters.items() if at <= stop and base != bases[at] and at not in mixed)
        substitutions = ",".join(f"{bases[at]}{at}{letters[at]}" for at in positions)
        mixtures = ",".join(f"{_MIXTURE[bases[at]]}:{at}" for at in sorted(mixed))
        lost = int(chance.integers(first + 9, stop - 9))
        is_shifted = chance.random() < 0.005 and lost not in letters and lost not in mixed
        yield f"simulated{number}\t{first}\t{stop}\t{substitutions}\t{lost if is_shifted else ''}\t\t\t{mixtures}\n"


def _simulate(address: str, reference: Path, genes: Path, algorithm: Path, samples: int) -> None:
    with (
        mutstore.init(address, reference=reference, annotation=genes) as store,
        tempfile.TemporaryDirectory() as folder,
    ):
        store.add_catalog(algorithm, name="algorithm")
        listed = sorted({str(row["mutation"]) for row in store.catalogs("algorithm")})
        with (table := Path(folder, "nextclade.tsv")).open("w") as lines:
            lines.write(_COLUMNS.replace(" ", "\t") + "\n")
            lines.writelines(_simulated_rows(store._snapshot().annotation, listed, samples))
        store.load(table)


@click.command(help=__doc__)
@click.argument("store")
@click.option("--simulate", type=(Path, Path, Path), default=None)
@click.option("--samples", default=100_000, show_default=True)
@click.option("--rounds", default=5, show_default=True)
def main(store: str, simulate: tuple[Path, Path, Path] | None, samples: int, rounds: int) -> None:
    if simulate:
        _simulate(store, *simulate, samples)
    commands = {name: partial(run, MUTSTORE, "--store", store, name) for name in ("mutations", "resistance")}
    for command in commands.values():
        command()  # builds the index
    costs = compare(rounds, commands)
    print(f"  ratio: {costs['resistance'].seconds / costs['mutations'].seconds:.2f}")


if __name__ == "__main__":
    main()
