"""Pairing restated the obvious way, simulated reads for it, and ways to run the real thing."""

import re
from collections import Counter, defaultdict

from click.testing import CliRunner

from mutstore.cli.commands import mutstore
from mutstore.reads.fastq.files import RawFile, raw_format
from mutstore.reads.fastq.pairing import PairingCounts, PairingRules, pair_reads
from mutstore.reads.tools.stage import new_run

NAMES = ("FailedFilter", "NotEnoughBases", "Unpaired", "Dropped")
_CASAVA = re.compile(r"@([^:]+):(\d+):([^:]*):(\d+):(\d+):(-?\d+):(-?\d+)\s+([123]):([YN]):\d+:(.*)")


def _id(machine, run, flowcell, place, index, traditional):
    start = f"{machine}_{int(run)}" if traditional else f"{machine}:{int(run)}:{flowcell}"
    return ":".join([start, *(str(int(number)) for number in place)]) + f"#{index}"


def _reads(text, form, traditional):
    lines = text.splitlines()
    if form == "qseq":
        for machine, run, *place, index, number, bases, scores, passed in (line.split("\t")[:11] for line in lines):
            name = _id(machine, run, "", place, "0" if index[:1] == "0" else index.replace(".", "N"), traditional)
            yield name, int(number), bases, "".join(chr(ord(score) - 31) for score in scores), passed[:1] == "0"
        return
    for header, bases, scores in zip(lines[::4], lines[1::4], lines[3::4], strict=True):
        if match := _CASAVA.fullmatch(header):
            machine, run, flowcell, *place, number, flag, index = match.groups()
            yield _id(machine, run, flowcell, place, index, traditional), int(number), bases, scores, flag == "Y"
        else:
            yield header[1:-2], int(header[-1]), bases, scores, False


def naive_prq(texts, form, min_bases=30, drop_failed=True, traditional=False, num_reads=2):
    """The lines and counters, with orphans dropped."""
    groups, counts, lines = defaultdict(list), Counter(dict.fromkeys(NAMES, 0)), []
    reads = [read for text in texts for read in _reads(text, form, traditional)]
    for rank, (name, number, bases, scores, failed) in enumerate(reads):
        bases, fault = bases.replace(".", "N"), None
        if failed and drop_failed:
            fault = "FailedFilter"
        elif len(bases) - bases.count("N") < min_bases:
            fault = "NotEnoughBases"
        counts.update([fault] if fault else [])
        groups[name, rank if num_reads == 1 else 0].append((number, bases, scores, fault))
    for (name, _), mates in sorted(groups.items()):
        counts["Unpaired"] += len(mates) < num_reads
        if len(mates) < num_reads or all(fault for *_, fault in mates):
            counts["Dropped"] += len(mates)
        else:
            fields = [field for _, bases, scores, _ in sorted(mates) for field in (bases, scores)]
            lines.append("\t".join([name, *fields, "", ""][:5]))
    return lines, dict(counts)


def simulated_records(random, form, fragments):
    """Shuffled, with orphans, and with each number spelled in several ways."""
    records = []
    for fragment in range(fragments):
        machine, flowcell = random.choice(["M", "M7", "M7-b"]), random.choice(["", "FCX"])
        index, is_casava = random.choice(["", "0", "GATC", "GA.C"]), random.random() < 0.6
        values = [random.randrange(3), 1, random.randrange(12), random.randrange(-20, 20), fragment - 9]
        for number in random.sample([1, 2, 3], random.choice([1, 2, 2, 2])):
            bases = "".join(random.choices("ACGTNn.", k=random.randrange(40)))
            scores = "".join(chr(random.randrange(64 if form == "qseq" else 33, 127)) for _ in bases)
            run, *place = (f"{value:0{random.choice([1, 4])}}" for value in values)
            failed = random.random() < 0.3
            if form == "qseq":
                fields = [machine, run, *place, index, str(number), bases, scores, "0" if failed else "1"]
                records.append("\t".join(fields + ["extra"] * random.randrange(3)) + "\n")
                continue
            comment = random.choice([" ", "\t", "  "]) + f"{number}:{'NY'[failed]}:18:{index}"
            header = ":".join([machine, run, flowcell, *place]) + comment if is_casava else f"f {fragment}/{number}"
            records.append(f"@{header}\n{bases}\n+{random.choice(['', header])}\n{scores}\n")
    random.shuffle(records)
    return records


def fastq(*headers, bases="ACGT"):
    return "".join(f"@{header}\n{bases}\n+\n{'I' * len(bases)}\n" for header in headers)


def written(folder, *texts):
    paths = [folder / f"in{number}" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode() if isinstance(text, str) else text)
    return paths


class Prq:
    """One run of the command, with `folder` as the home folder."""

    def __init__(self, folder, *words):
        self.output = folder / f"out{len(list(folder.glob('out*')))}"
        words = ["prq", *map(str, words), str(self.output)]
        result = CliRunner().invoke(mutstore, words, env={"HOME": str(folder)})
        self.status, self.said = result.exit_code, result.stderr
        self.parts = [path.read_text().split("\n")[:-1] for path in sorted(self.output.glob("*"))]
        self.lines = [line for part in self.parts for line in part]
        self.counters = {name: int(count) for name, count in re.findall(r"^(\w+)=(\d+)$", self.said, re.MULTILINE)}
        assert not list(folder.glob(".unfinished*"))
        assert self.output.exists() == (self.status == 0)
        assert "fault of its own" not in self.said


def for_alignment(paths, roles=None, split_size=1 << 20, **rules):
    """The rows, counters and doubts about the encoding that `load` gets."""
    roles = roles or [None] * len(paths)
    files = [RawFile(path, raw_format(path), role) for path, role in zip(paths, roles, strict=True)]
    with new_run(1, split_size) as run:
        reads = pair_reads(run, files, PairingRules(**{"min_bases": 0, "for_alignment": True, **rules}))
        results = [reads.lines(item) for item in reads.items()]
    rows = [line.split("\t") for text, _ in results for line in text.decode().splitlines()]
    return rows, PairingCounts.total(counters for _, counters in results), reads.encoding_doubts
