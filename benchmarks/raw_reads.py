"""How fast `mutstore load` is from FASTQ, beside the usual pipeline, on two cores."""

from pathlib import Path
from shlex import quote

from benchmarks.loading import _embedded, _load
from benchmarks.measure import compare, run, simulated


def fastq_to_store(data: Path, scratch: Path, rounds: int, depth: int = 2000) -> None:
    """Gzipped pairs of 30 kb at depth 2,000, against minimap2 | samtools sort and samtools mpileup | ivar variants."""
    prefix = simulated(data, f"raw{depth}", "make_reads.py", "--length", 30_000, "--depth", depth)
    mates = [Path(f"{prefix}_R{number}.fastq.gz") for number in (1, 2)]
    fasta, bam, out = (quote(str(path)) for path in (f"{prefix}.fa", f"{prefix}.bam", scratch / "peer"))
    first, second = (quote(str(path)) for path in mates)
    if not all(path.exists() for path in mates):
        run(f"samtools collate -u -O {bam} {out} | samtools fastq -N -1 {first} -2 {second}")
    pipeline = f"minimap2 -t2 -ax sr {fasta} {first} {second} | samtools sort -o {out}.bam && "
    pipeline += f"samtools mpileup -aa -A -d 0 -B -Q 0 {out}.bam | ivar variants -p {out} -r {fasta}"
    contenders = {
        "mutstore": lambda: _load(_embedded(scratch), Path(f"{prefix}.fa"), *mates),
        "minimap2, samtools and ivar": lambda: run(pipeline),
    }
    ours, peer = compare(rounds, contenders).values()
    print(f"  {peer.seconds / ours.seconds:.1f} times as fast")
