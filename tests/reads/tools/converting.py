"""Simulated reads with every kind of field, and ways to convert and to judge them."""

import os
import random
import subprocess

from click.testing import CliRunner

from mutstore.cli.commands import mutstore
from tests.needs import program
from tests.reads.building import operations, random_bases

GENOME = {"one": random_bases(3000, 1), "two": random_bases(2000, 2)}
HEADER = (
    "@HD\tVN:1.6\tSO:unsorted\n"
    "@SQ\tSN:one\tLN:3000\tAS:made-up\tSP:Nessie\tAN:uno\n"
    "@SQ\tSN:two\tLN:2000\n"
    "@RG\tID:a\tSM:Zoë\tLB:l1\tPL:ILLUMINA\tPI:300\tDT:2020-01-02T03:04:05+0100\tBC:ACGT\n"
    "@RG\tID:b\tDT:last week\n"
    "@PG\tID:p\tPN:simulator\tCL:simulate --all\tVN:1\n"
    "@CO\tsimulated reads\n"
)
TAGS = [
    "NM:i:0", "Xa:i:-128", "Xb:i:-129", "Xc:i:255", "Xd:i:65536", "Xe:i:4294967295", "Xf:i:-2147483648", "Xg:A:!",
    "Xh:f:-1.5e-07", "Xi:Z:", "Xj:Z:two words:RG:Z:é", "Xk:H:1AE3", "Xl:B:c,-128,127", "Xm:B:I,0,4294967295",
    "Xn:B:f,0.1,3", "Xo:B:S", "MD:Z:3A4", "OC:Z:5M", "OP:i:17", "OQ:Z:II#",
]  # fmt: skip


def simulated_lines(seed, count):
    rng = random.Random(seed)
    for number in range(count):
        paired, mapped = rng.random() < 0.7, rng.random() < 0.85
        flag = sum(bit for bit in (0x2, 0x10, 0x20, 0x100, 0x200, 0x400, 0x800) if rng.random() < 0.2) + 4 * (
            not mapped
        )
        flag += 1 + rng.choice([0x40, 0x80]) + rng.choice([0, 8]) if paired else 0
        cigar = rng.choice(["1M", "51M", "3H2S20M4I9=2X5D7M100N8M1S6H", "2H3H9M1P1I4M", "30M7H"]) if mapped else "*"
        size = sum(n for n, kind in operations(cigar) if kind in "MIS=X") or rng.randrange(1, 40)
        bases = "".join(rng.choices("ACGTNRY=", k=size)) if rng.random() < 0.9 else "*"
        qualities = "".join(rng.choices("!#5I~", k=size)) if bases != "*" and rng.random() < 0.9 else "*"
        contig = rng.choice([*GENOME] if mapped else [*GENOME, "*"])
        place = [contig, 0, 0] if contig == "*" else [contig, rng.randrange(1, 1800), rng.choice([0, 60, 254, 255])]
        mate = [rng.choice([*GENOME]), rng.randrange(1, 1800), rng.randrange(-2, 3) * 99] if paired else ["*", 0, 0]
        tags = rng.sample([*TAGS, f"RG:Z:{rng.choice('ab')}"], rng.choice([0, 1, 5, 21]))
        yield "\t".join(map(str, [f"r{number}", flag, *place, cigar, *mate, bases, qualities, *tags]))


def samtools(*words):
    environment = os.environ | {"REF_PATH": os.devnull, "REF_CACHE": os.devnull}
    command = [program("samtools"), *map(str, words)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, env=environment).stdout


def bam_of(path, lines, header=HEADER):
    path.with_suffix(".text").write_text(header + "".join(line + "\n" for line in lines), encoding="utf-8")
    samtools("view", "--no-PG", "-b", "-o", path, path.with_suffix(".text"))
    return path


def seen(path, *options):
    """The records as samtools shows them, with their tags sorted."""
    lines = (line.split("\t") for line in samtools("view", *options, path).splitlines())
    return [fields[:11] + sorted(fields[11:]) for fields in lines]


def header_seen(path):
    return samtools("view", "--no-PG", "-H", path)


def convert(source, output, *options, status=0):
    """The output, or the message if it should fail."""
    done = CliRunner().invoke(mutstore, ["convert", *map(str, [source, "-o", output, *options])])
    assert done.exit_code == status, done.output
    assert "fault of its own" not in done.output
    assert not list(output.parent.glob(".*-*"))
    return done.output if status else output
