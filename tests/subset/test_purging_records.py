"""What a purge leaves of a VCF's records is what bcftools leaves, less the alleles that only the samples carried."""

import random
from math import comb

import pytest

import mutstore
from mutstore.formats.vcf.sample_removal import copy_without_samples
from tests.needs import real_data
from tests.subset.stored import COLUMNS, HEADER, bcftools, content

TAGS = [
    f'##{kind}=<ID={tag},Number={number},Type=Integer,Description="">'
    for kind, tag, number in map(str.split, ["INFO AC A", "INFO AN 1", "INFO DP 1", "FORMAT AD R", "FORMAT PL G"])
]
SAMPLES = [f"S{number}" for number in range(5)]


def write_records(path, records):
    path.write_text("\n".join([*HEADER, *TAGS, "\t".join([COLUMNS, "FORMAT", *SAMPLES]), *records, ""]))
    return path


def random_record(chance, position):
    """Some sample carries each ALT."""
    alts = chance.sample("CGT", chance.randint(1, 3))
    alleles = chance.choices(["0", ".", *map(str, range(1, len(alts) + 1))], [9, 1, *[1] * len(alts)], k=10)
    for number, place in enumerate(chance.sample(range(10), len(alts)), 1):
        alleles[place] = str(number)
    cells = [
        ":".join(
            [chance.choice("/|").join(pair)]
            + [",".join(str(chance.randrange(99)) for _ in range(n)) for n in (len(alts) + 1, comb(len(alts) + 2, 2))]
        )
        for pair in zip(alleles[::2], alleles[1::2], strict=True)
    ]
    counts = ",".join(str(alleles.count(str(number))) for number in range(1, len(alts) + 1))
    info = f"AC={counts};AN={10 - alleles.count('.')};DP=9"
    return "\t".join(["virus", str(position), ".", "A", ",".join(alts), ".", ".", info, "GT:AD:PL", *cells])


@pytest.mark.parametrize(("form", "gone"), [("v", ["S0"]), ("z", ["S1", "S3"]), ("b", ["S0", "S2", "S4"])])
def test_random_records_against_bcftools(tmp_path, form, gone):
    chance = random.Random(form)
    text = write_records(tmp_path / "text.vcf", [random_record(chance, position) for position in range(1, 400)])
    bcftools("view", f"-O{form}", "-o", source := tmp_path / "source", text)
    copy_without_samples(source, copy := tmp_path / "copy", gone)
    trimmed = bcftools("annotate", "-x", "INFO/DP", stdin=bcftools("view", "-a", "-s", f"^{','.join(gone)}", text))
    expected = bcftools("view", "-H", "-m2", stdin=trimmed).splitlines()
    assert 100 < len(expected) < 399
    assert bcftools("view", "-H", copy).splitlines() == expected
    assert copy.read_bytes()[:2] == source.read_bytes()[:2]


def test_a_haploid_minority_allele_counts_as_carried(tmp_path):
    def record(position, *depths):
        return f"virus\t{position}\t.\tA\tG\t.\t.\t.\tGT:AD\t" + "\t".join(f"0:{100 - n},{n}" for n in depths)

    records = [record(1, 20, 0, 0, 1, 0), record(2, 20, 0, 10, 0, 0), record(3, 0, 0, 0, 0, 0)]
    copy_without_samples(write_records(tmp_path / "source", records), tmp_path / "copy", ["S0"])
    assert bcftools("query", "-f", "%POS ", tmp_path / "copy") == b"2 3 "


@pytest.mark.parametrize(
    "name",
    [
        "vcf-divbase/HOM_20ind_17SNPs_first_10_samples.vcf.gz",
        pytest.param("vcf-1000g/1kg-phaseIII-v5a.20130502.genotypes.chr22-16-16.5mb.vcf.gz", marks=pytest.mark.long),
    ],
)
def test_real_genotypes_against_bcftools(tmp_path, name):
    path = real_data(name)
    sample = bcftools("query", "-l", path).decode().split()[2]
    with mutstore.init(tmp_path / "a.db") as database:
        database.upload(path)
        database.purge(sample)
        left = content(database, path.name)
    assert sample.encode() not in bcftools("view", "-h", stdin=left)

    def rows(vcf):
        fields = "%CHROM %POS %REF %ALT %AC %AN[ %GT]\n"
        return bcftools("query", "-f", fields, stdin=bcftools("view", "-Ou", "-a", "-c1", stdin=vcf)).splitlines()

    assert rows(left) == rows(bcftools("view", "-Ou", "-s", f"^{sample}", path))
    private = bcftools("view", "-H", "-x", "-s", sample, path).count(b"\n")
    assert bcftools("view", "-H", stdin=left).count(b"\n") == bcftools("view", "-H", path).count(b"\n") - private
