"""Types the commands of the guides for HIV and tuberculosis, on real files."""

import csv
import lzma
import shlex
import tarfile
from pathlib import Path

import pytest

from tests.builders import run, write_fasta, write_sheet
from tests.docs.pages import PAGES
from tests.loading import read_sequences
from tests.needs import real_data

pytestmark = pytest.mark.long


def follow(name, files, samples, table):
    for copy, relative in files.items():
        source = real_data(relative)
        Path(copy).write_bytes(lzma.decompress(source.read_bytes()) if source.suffix == ".xz" else source.read_bytes())
    write_sheet(Path("samples.tsv"), [(sample, "2024-01-05") for sample in samples])
    for command in PAGES[name].commands():
        run(*shlex.split(command)[1:])
    assert "<svg" in Path("resistance.html").read_text()
    with Path(table).open() as rows:
        return {(row["sample"], row["drug"]): row for row in csv.DictReader(rows)}


def test_the_guide_for_hiv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("genes.gff3").write_text(PAGES["docs/resistance-hiv.md"].blocks("text")[0][1])
    write_fasta(
        Path("sequences.fasta"), {"first": next(iter(read_sequences(real_data("hiv1-hivdb/sequences.fasta")).values()))}
    )
    files = {"HXB2.fasta": "hiv1-pol/reference.fasta", "apobecs.csv": "hiv1-hivdb/apobecs.csv"}
    files["HIVDB_10.2.xml"] = "hiv1-hivdb/algorithms/HIVDB_10.2.xml"
    row = follow("docs/resistance-hiv.md", files, ["first"], "scores.csv")["first", "ATV/r"]
    assert (float(row["score"]), row["level"]) == (90, "5")  # as in Sierra


def test_the_guide_for_tuberculosis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    isolate = "ERR13286047"
    with tarfile.open(real_data("tb-isolates/vcfs.tar.xz")) as archive:
        archive.extract(next(member for member in archive if isolate in member.name), filter="data")
    Path("depths").mkdir()
    Path(f"depths/{isolate}.bedgraph").write_text("NC_000962.3\t0\t4411532\t100\n")
    files = {"h37rv.fa.gz": "tb-reference/h37rv.fa.gz", "h37rv.gff3": "tb-reference/annotation.gff3.xz"}
    files["who2023.csv"] = "tb-who-catalogue/who2023.tbdb-format.csv.xz"
    rows = follow("docs/resistance-tuberculosis.md", files, [isolate], "isolates.csv")
    assert [rows[isolate, name]["status"] for name in ("pre-XDR", "XDR")] == [
        "resistant",
        "wild type",
    ]  # as in TB-Profiler
