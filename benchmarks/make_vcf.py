"""Simulates a joint-called cohort VCF: PREFIX.vcf.gz and its index. Needs bgzip and tabix."""

import subprocess
from pathlib import Path

import click
import numpy as np

_SPACING = 400  # bases between sites, on average
_DEEPEST = 60
_HEADER = """\
##fileformat=VCFv4.2
##source=simulated
##contig=<ID=chr1,length={length}>
##INFO=<ID=AC,Number=A,Type=Integer,Description="Allele count">
##INFO=<ID=AN,Number=1,Type=Integer,Description="Called alleles">
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
##FORMAT=<ID=AD,Number=R,Type=Integer,Description="Allele depths">
##FORMAT=<ID=DP,Number=1,Type=Integer,Description="Depth">
##FORMAT=<ID=GQ,Number=1,Type=Integer,Description="Genotype quality">
#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{names}
"""


def _cell(copies: int, depth: int, quality: int) -> str:
    alt = depth * copies // 2
    return f"\t{('0/0', '0/1', '1/1')[copies]}:{depth - alt},{alt}:{depth}:{quality}"


@click.command()
@click.argument("prefix", type=Path)
@click.option("--samples", default=1000, show_default=True)
@click.option("--sites", default=100_000, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(prefix: Path, samples: int, sites: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    shape = 3, _DEEPEST + 1, 100
    cells = np.array([_cell(*each) for each in np.ndindex(shape)], "S").reshape(shape)
    positions = np.cumsum(random.integers(1, 2 * _SPACING, sites))
    names = "\t".join(f"S{number:05}" for number in range(samples))
    path = Path(f"{prefix}.vcf.gz")
    with path.open("wb") as out, subprocess.Popen(["bgzip", "-@2"], stdin=subprocess.PIPE, stdout=out) as bgzip:
        assert bgzip.stdin
        bgzip.stdin.write(_HEADER.format(length=positions[-1], names=names).encode())
        for position in positions:
            copies = random.binomial(2, random.beta(0.3, 3), samples)
            calls = cells[copies, random.poisson(30, samples).clip(max=_DEEPEST), random.integers(40, 100, samples)]
            ref, alt = random.choice(list("ACGT"), 2, replace=False)
            site = f"chr1\t{position}\t.\t{ref}\t{alt}\t.\tPASS\tAC={copies.sum()};AN={2 * samples}\tGT:AD:DP:GQ"
            bgzip.stdin.write(site.encode() + calls.tobytes().replace(b"\0", b"") + b"\n")
    subprocess.run(["tabix", "-f", path], check=True)


if __name__ == "__main__":
    main()
