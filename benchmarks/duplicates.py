"""How fast and how small `mutstore mark-duplicates` is beside Picard and sambamba, on two cores."""

from functools import partial
from pathlib import Path

from benchmarks.measure import MUTSTORE, compare, genome, run
from benchmarks.picard import mark_duplicates_command

# Simulated pairs that all have the same two ends, first the forward reads and then their mates.
_AMPLICON = r"""awk -v pairs=%d 'BEGIN {
    print "@HD\tVN:1.6\tSO:coordinate\n@SQ\tSN:virus\tLN:1000"
    for (mate = 0; mate < 2; mate++) for (n = 0; n < pairs; n++)
        printf "SIM:1:%%d:%%d:%%d\t%%d\tvirus\t%%d\t60\t10M\t=\t%%d\t0\tACGTACGTAC\tFFFFFFFFFF\n",
            n %% 97, n %% 30011, n %% 29989, 99 + 48 * mate, 100 + 300 * mate, 400 - 300 * mate
}' | samtools view -1 -o '%s'"""


def _ours(bam: Path, scratch: Path) -> list[object]:
    outputs = ["-o", scratch / "mutstore.bam", "--metrics", scratch / "mutstore.txt"]
    return [MUTSTORE, "mark-duplicates", "--workers", 2, bam, *outputs]


def duplicates(data: Path, scratch: Path, rounds: int, megabases: int = 6) -> None:
    """6 Mb at depth 30, against Picard MarkDuplicates and sambamba markdup -t2."""
    bam = genome(data, megabases)
    picard = [f"I={bam}", f"O={scratch}/Picard.bam", f"M={scratch}/Picard.txt", "VALIDATION_STRINGENCY=SILENT"]
    peers = {
        "Picard": [*mark_duplicates_command(), *picard, "ADD_PG_TAG_TO_READS=false"],
        "sambamba": ["sambamba", "markdup", "-t2", bam, scratch / "sambamba.bam"],
    }
    commands = {"mutstore": _ours(bam, scratch), **peers}
    costs = compare(rounds, {name: partial(run, *words) for name, words in commands.items()})
    sizes = {name: (scratch / f"{name}.bam").stat().st_size for name in commands}
    for name in peers:
        speed, growth = costs[name].seconds / costs["mutstore"].seconds, sizes["mutstore"] / sizes[name] - 1
        print(f"  {speed:.2f} times as fast as {name}, with an output {growth:+.1%} in size")


def duplicates_memory(data: Path, scratch: Path, rounds: int, megabases: int = 60, pairs: int = 20_000_000) -> None:
    """Peak memory for 60 Mb at depth 30, and for 20 million pairs of one amplicon."""
    print(f"  {megabases} Mb: {run(*_ours(genome(data, megabases), scratch))}", flush=True)
    run(_AMPLICON % (pairs, scratch / "amplicon.bam"))
    print(f"  {pairs:,} pairs of one amplicon: {run(*_ours(scratch / 'amplicon.bam', scratch))}", flush=True)
