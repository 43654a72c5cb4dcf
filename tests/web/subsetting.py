"""A store of real VCFs with no reference, and bcftools' own answer to a subset of them."""

import gzip
import subprocess

import mutstore
from tests.needs import program, real_data

FILES = ["HOM_20ind_17SNPs_first_10_samples.vcf.gz", "HOM_20ind_17SNPs_last_10_samples.vcf.gz"]
FILTER, PIPE = "Area:West of Ireland; Sex:M", "view -s; view -c 1"
SELECTED = {FILES[0]: ["1b_HOM-G55", "1b_HOM-G83"], FILES[1]: ["1a_HOM-G34"]}
HOSTILE_SAMPLES = ["<img src=x onerror=alert(1)>", "=SUM(1)&'s"]
HOSTILE_FILE, HOSTILE_TABLE = "<b>x & 'y'.vcf", '<i>"wards".tsv'


def fill_store(address, folder):
    columns = "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *HOSTILE_SAMPLES])
    (folder / HOSTILE_FILE).write_text(
        '##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
        f"{columns}\n1\t5\t.\tA\tC\t.\t.\t.\tGT\t0/1\t1/1\n"
    )
    (folder / HOSTILE_TABLE).write_text("#Sample_ID\t<u>Ward\n" + "".join(f"{name}\ticu\n" for name in HOSTILE_SAMPLES))
    real = [real_data("vcf-divbase") / name for name in (*FILES, "sample_metadata.tsv")]
    with mutstore.init(address) as store:
        store.upload(*real, folder / HOSTILE_FILE, folder / HOSTILE_TABLE)


def body_of(text):
    """The column names and the records."""
    return [line for line in text.splitlines() if not line.startswith("##")]


def downloaded(data):
    return body_of(gzip.decompress(data).decode())


def by_bcftools(folder):
    """`FILTER` and `PIPE`, written out."""

    def bcftools(*words):
        return subprocess.run([program("bcftools"), *words], cwd=folder, check=True, capture_output=True, text=True)

    for name, samples in SELECTED.items():
        bcftools("view", "-s", ",".join(samples), "-o", "chosen.vcf", real_data("vcf-divbase") / name)
        bcftools("view", "-c", "1", "-Oz", "-o", name, "chosen.vcf")
        bcftools("index", name)
    bcftools("merge", "-o", "merged.vcf", *SELECTED)
    return body_of(bcftools("sort", "merged.vcf").stdout)
