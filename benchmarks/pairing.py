"""How fast `mutstore prq` is beside a shell pipeline, each as a whole process on two cores."""

import shlex
import shutil
from functools import partial
from pathlib import Path

from benchmarks.measure import MUTSTORE, Cost, compare, run, simulated


def prq(data: Path, scratch: Path, rounds: int, pairs: int = 2_000_000) -> None:
    """2 million gzipped pairs of 150 bases, against gzip -dc, paste and LC_ALL=C sort."""
    prefix = simulated(data, f"lane{pairs}", "make_fastq.py", "--pairs", pairs)
    files = [f"{prefix}_R{number}.fastq.gz" for number in (1, 2)]
    one, two, output = (shlex.quote(str(path)) for path in (*files, scratch / "sorted"))

    def ours() -> Cost:
        shutil.rmtree(scratch / "paired", ignore_errors=True)
        return run(MUTSTORE, "prq", "--workers", 2, "--input-format", "fastq", *files, scratch / "paired")

    # The pipeline does less: it trusts the mates to be in step, and neither checks nor filters.
    pipeline = f"paste <(gzip -dc {one} | paste - - - -) <(gzip -dc {two} | paste - - - -) | LC_ALL=C sort > {output}"
    costs = compare(rounds, {"mutstore": ours, "pipeline": partial(run, pipeline)})
    print(f"  {costs['pipeline'].seconds / costs['mutstore'].seconds:.2f} times as fast as the pipeline")
