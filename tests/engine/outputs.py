"""What a command left in a folder, in a form that does not depend on how it was compressed."""

import gzip

from tests.reads.tools.converting import samtools

WALKER = """
from collections import Counter
from lengths import length_of

class Lengths:
    def on_start(self):
        self.seen = Counter()
    def apply(self, read, reference, features):
        self.seen[read.contig or "*", length_of(read), reference[:1]] += 1
    def merge(self, other):
        self.seen += other.seen
    def on_done(self):
        return dict(sorted(self.seen.items()))
"""


def walker_in(folder):
    """It imports a module that lies beside it."""
    (folder / "lengths.py").write_text("def length_of(read):\n    return len(read.sequence)\n")
    (folder / "walker.py").write_text(WALKER)
    return f"{folder}/walker.py:Lengths"


def outputs(folder, fasta=None):
    def content(path):
        if path.suffix == ".cram":
            samtools("quickcheck", "-u", path)
            return samtools("view", "--no-PG", "-h", "-T", fasta, path)
        return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()

    found = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    return {name: content(path) for name, path in found.items() if path.suffix != ".avro"}  # those hold random marks
