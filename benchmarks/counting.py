"""How fast `mutstore count-reads` is beside samtools, each as a whole process on two cores."""

from functools import partial
from pathlib import Path

from benchmarks.measure import MUTSTORE, compare, genome, run


def count_reads(data: Path, scratch: Path, rounds: int, megabases: int = 60) -> None:
    """The records of 60 Mb at depth 30, against samtools view -c -@2. Start-up is the time for a file of no reads."""
    bam = genome(data, megabases)
    run("samtools", "view", "-H", "-b", "-o", scratch / "empty.bam", bam)
    commands = {
        "mutstore": [MUTSTORE, "count-reads", "--workers", 2, bam],
        "start-up": [MUTSTORE, "count-reads", "--workers", 2, scratch / "empty.bam"],
        "samtools": ["samtools", "view", "-c", "-@2", bam],
    }
    costs = compare(rounds, {name: partial(run, *words) for name, words in commands.items()})
    ours, start_up, theirs = (cost.seconds for cost in costs.values())
    print(f"  {ours / theirs:.2f} times as long as samtools, or {(ours - start_up) / theirs:.2f} without start-up")
