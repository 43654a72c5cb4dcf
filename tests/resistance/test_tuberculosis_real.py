"""WHO's catalogue on 400 real isolates, judged by gnomonicus, TB-Profiler and the laboratory's phenotypes.

Run it with -s to see the figures.
"""

import csv
import lzma
import tarfile

import pytest

import mutstore
from tests.needs import real_data

pytestmark = pytest.mark.long

DRUGS = {
    "RIF": "rifampicin", "INH": "isoniazid", "EMB": "ethambutol", "PZA": "pyrazinamide", "LEV": "levofloxacin",
    "MXF": "moxifloxacin", "BDQ": "bedaquiline", "CFZ": "clofazimine", "LZD": "linezolid", "DLM": "delamanid",
    "AMI": "amikacin", "KAN": "kanamycin", "CAP": "capreomycin", "STM": "streptomycin", "ETH": "ethionamide",
}  # fmt: skip


def expected_calls(name, column="PREDICTION"):
    with lzma.open(real_data(f"tb-isolates/expected/{name}.tsv.xz"), "rt") as table:
        rows = csv.DictReader(table, delimiter="\t")
        return {(row["ENA_RUN_ACCESSION"], DRUGS[row["DRUG"]]): row[column] for row in rows if row["DRUG"] in DRUGS}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuberculosis")
    with tarfile.open(real_data("tb-isolates/vcfs.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    files = {"reference": "tb-reference/h37rv.fa.gz", "annotation": "tb-reference/annotation.gff3.xz"}
    with mutstore.init(folder / "tb.db", **{role: real_data(path) for role, path in files.items()}) as store:
        assert store.load(folder / "vcfs", assume_covered=True).added == 400
        store.add_catalog(real_data("tb-who-catalogue/who2023.tbdb-format.csv.xz"))
        return {(row["sample"], row["drug"]): row for row in store.resistance(per_sample=True)}
