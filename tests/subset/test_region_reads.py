"""What comes back from a stored VCF, judged by bcftools on the original."""

import gzip
import io
import random
import subprocess

import pytest

import mutstore
from mutstore.files import indexer
from mutstore.files.download import fetch_vcf
from mutstore.files.listing import find_files
from mutstore.files.vcf_index import VcfRegion
from tests.needs import program, real_data
from tests.store.inside import backend_of
from tests.subset.pipes import write_vcf


@pytest.fixture(scope="module")
def database(new_address):
    with mutstore.init(new_address()) as opened:
        yield opened


def view(data, *options):
    return subprocess.run([program("bcftools"), "view", "-H", *options], input=data, capture_output=True)


def stored(database, path):
    return find_files(backend_of(database), [next(iter(database.upload(path)))["name"]])[0]


def fetched(database, file, regions=None):
    chunks = fetch_vcf(backend_of(database), file, regions, out := io.BytesIO())
    return out.getvalue(), chunks


def records(text):
    return sorted(line for line in text.splitlines() if line.strip() and not line.startswith(b"#"))


@pytest.mark.long_on_cassandra
def test_every_valid_file_of_the_vcf_specification_comes_back_whole(database, tmp_path):
    paths = sorted(path for path in real_data("vcf-spec-valid").rglob("*") if path.is_file())
    assert len(paths) > 40
    for path in paths:
        original = view(path.read_bytes())
        try:
            file = stored(database, path)
        except mutstore.InputError:
            assert original.returncode, path
            continue
        (copy,) = database.download(file.name, folder=tmp_path)
        text, _ = fetched(database, file)
        assert records(copy.read_bytes()) == records(text) == records(path.read_bytes()), path
        if not original.returncode:
            assert records(view(text).stdout) == records(original.stdout), path


@pytest.mark.parametrize("form", ["plain", "gzip", "shuffled", "z", "b"])
def test_a_region_holds_what_bcftools_finds_there(database, tmp_path, monkeypatch, form):
    for name in ("SPAN_BYTES", "PAGE_BYTES"):
        monkeypatch.setattr(indexer, name, 2000)
    monkeypatch.setattr(indexer, "RUN_BYTES", 100_000)
    chance, lines = random.Random(7), []
    for contig in "12":
        for position in sorted(chance.sample(range(1, 50_000), 2000)):
            reach = chance.choice([0] * 200 + [3, 40, 9000])
            site = f"A <DEL> END={position + reach}" if reach > 40 else f"A{'C' * reach} G ."
            lines.append(f"{contig} {position} {site} 0/1 1/1")
    whole = write_vcf(tmp_path / "whole.vcf", "AB", lines).read_bytes()
    path = tmp_path / f"{form}.data"
    if form == "shuffled":
        write_vcf(path, "AB", chance.sample(lines, len(lines)))
    elif form in "zb":
        subprocess.run([program("bcftools"), "view", f"-O{form}", "-o", path], input=whole, check=True)
    else:
        path.write_bytes(gzip.compress(whole) if form == "gzip" else whole)
    file = stored(database, path)
    assert view(fetched(database, file)[0]).stdout == view(whole).stdout
    for _ in range(5):
        starts = [(chance.choice("12"), chance.randrange(1, 50_000)) for _ in range(chance.randint(1, 3))]
        regions = [VcfRegion(contig, start, start + chance.choice([0, 50, 5000])) for contig, start in sorted(starts)]
        options = "--targets-overlap=1", "-t", ",".join("{}:{}-{}".format(*region) for region in regions)
        part, _ = fetched(database, file, regions)
        assert len(part) < len(whole)
        assert view(part, *options).stdout == view(whole, *options).stdout


def test_a_small_region_needs_few_chunks(database, tmp_path):
    chance = random.Random(3)
    lines = [f"1 {position} A C DP=1;X={chance.randbytes(1500).hex()} 0/1" for position in range(1, 10_001)]
    file = stored(database, write_vcf(tmp_path / "wide.vcf", "A", lines))
    text, chunks = fetched(database, file, [VcfRegion("1", 5001, 5010)])
    assert chunks < 0.05 * len(file.content.chunks)
    assert {int(line.split(b"\t")[1]) for line in records(text)} >= set(range(5001, 5011))
