"""Runs pipes on chosen files of a store, and the system's bcftools as their judge."""

import gzip
import io
import subprocess
import tempfile
from pathlib import Path

import mutstore
from mutstore.files.vcf_index import source_vcfs
from mutstore.subset.plan import SubsetPlan, SubsetSamples, SubsetSource
from mutstore.subset.runner import LIMITS, run_plan
from tests.needs import program
from tests.store.inside import backend_of, settings_of, snapshot_of

DECLARATIONS = """\
##INFO=<ID=AC,Number=A,Type=Integer,Description="">
##INFO=<ID=AN,Number=1,Type=Integer,Description="">
##INFO=<ID=DP,Number=1,Type=Integer,Description="">
##INFO=<ID=END,Number=1,Type=Integer,Description="">
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
"""


def write_vcf(path, samples, records, contigs=("1", "2")):
    """A record is "CHROM POS REF ALT INFO" and its genotypes, with spaces between."""
    lines = ["##fileformat=VCFv4.2", *(f"##contig=<ID={contig}>" for contig in contigs), DECLARATIONS.strip()]
    lines.append("\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO", *["FORMAT"] * bool(samples), *samples]))
    for contig, position, ref, alt, info, *calls in map(str.split, records):
        lines.append("\t".join([contig, position, ".", ref, alt, ".", ".", info, *["GT"] * bool(calls), *calls]))
    path.write_text("\n".join(lines) + "\n")
    return path


class Vcf:
    def __init__(self, text, log=""):
        lines = text.splitlines()
        self.header, self.log = [line for line in lines if line.startswith("#")], log
        self.samples = self.header[-1].split("\t")[9:]
        self.records = [line.split("\t") for line in lines[len(self.header) :]]
        self.brief = [" ".join(r[:2] + r[3:5] + r[7:8] + [c.split(":")[0] for c in r[9:]]) for r in self.records]


class Project:
    def __init__(self, database, folder):
        self.database, self.folder = database, folder

    @staticmethod
    def new(address, folder, **options):
        return Project(mutstore.init(address, **options), folder)

    def add(self, name, *arguments, **options):
        self.database.upload(write_vcf(self.folder / name, *arguments, **options))
        return name

    def run(self, command, files, samples=None, *, built=(), combine_first=False, limits=LIMITS, stopped=bool):
        """Without `samples` it takes all, as --all-samples does."""
        store, log = backend_of(self.database), io.StringIO()
        sources = [
            SubsetSource(file, [name for name in held.samples if samples is None or name in samples])
            for file, held in source_vcfs(store)
            if file.name in files
        ]
        assert len(sources) == len(files)
        choice = SubsetSamples(sources, list(built), snapshot_of(self.database).version, samples is None, [])
        with tempfile.TemporaryDirectory(dir=self.folder) as job:
            plan = SubsetPlan(choice, command, combine_first)
            result = run_plan(store, settings_of(self.database), plan, Path(job), log, stopped, limits)
            return Vcf(gzip.decompress(result.read_bytes()).decode(), log.getvalue())


def judged(script, folder):
    """`view`, `merge` and `concat` are the system's bcftools. `keep NAME` saves a stream as an indexed file."""
    program("bcftools")
    verbs = "".join(f'{verb}() {{ bcftools {verb} "$@"; }}; ' for verb in ("view", "merge", "concat"))
    verbs += 'keep() { bcftools view -Oz -o "$1" && bcftools index -f "$1"; }; '
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", verbs + script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Vcf(done.stdout)
