"""WHO's catalogue on 400 real isolates, judged by gnomonicus, TB-Profiler and the laboratory's phenotypes.

Run it with -s to see the figures.
"""

import csv
import lzma
import re
import tarfile
from collections import Counter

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


def is_found(row):
    """Both judges count minority alleles, as `include_mixed=True` does."""
    return row["status"] in ("resistant", "mixed")


def test_calls_equal_those_on_which_both_tools_agree(verdicts):
    first, second = expected_calls("gnomonicus-predictions"), expected_calls("tbprofiler-predictions")
    agreed = {key: call for key, call in first.items() if call == second[key]}
    resistant, susceptible = (
        Counter(verdicts[key]["status"] for key in agreed if agreed[key] == call) for call in "RS"
    )
    print(f"Both say resistant: {resistant}. Both say susceptible: {susceptible}.")
    assert resistant["resistant"] + resistant["mixed"] >= 0.99 * resistant.total()
    assert resistant["wild type"] == susceptible["resistant"] == susceptible["mixed"] == 0
    assert susceptible["wild type"] >= 0.985 * susceptible.total()  # the rest have a failed record at a site


def test_phenotypes_are_predicted_as_well_as_by_the_tools(verdicts):
    with real_data("tb-isolates/expected/tbprofiler-samples.tsv").open() as table:
        at_random = {row["sample"] for row in csv.DictReader(table, delimiter="\t") if row["chosen"] == "random"}
    phenotypes = {
        key: call for key, call in expected_calls("phenotypes", "BINARY_PHENOTYPE").items() if key[0] in at_random
    }
    found = {"mutstore": {key for key, row in verdicts.items() if is_found(row)}}
    for tool in ("gnomonicus", "tbprofiler"):
        found[tool] = {key for key, call in expected_calls(f"{tool}-predictions").items() if call == "R"}
    print("drug, resistant, susceptible; then sensitivity and specificity of", *found)
    for drug in DRUGS.values():
        resistant, susceptible = (
            {key for key, call in phenotypes.items() if (key[1], call) == (drug, each)} for each in "RS"
        )
        right = {tool: (len(resistant & keys), len(susceptible - keys)) for tool, keys in found.items()}
        if resistant and susceptible:
            shares = (f"{true / len(resistant):.1%} / {false / len(susceptible):.1%}" for true, false in right.values())
            print("", drug, len(resistant), len(susceptible), *shares, "", sep=" | ")
        assert sum(right["mutstore"]) >= min(map(sum, (right["gnomonicus"], right["tbprofiler"]))) - 2, drug


def test_the_substitutions_go_by_tb_profilers_names(verdicts):
    """It names indels by their bases, and WHO by their residues."""
    with lzma.open(real_data("tb-isolates/expected/tbprofiler-variants.tsv.xz"), "rt") as table:
        rows = csv.DictReader(table, delimiter="\t")
        theirs = {(row["sample"], f"{row['gene'].replace('mmpR5', 'Rv0678')}:{row['change']}") for row in rows}
    ours = {
        (sample, name.split()[0])
        for (sample, _), row in verdicts.items()
        for name in (row["mutations"].split(", ") if row["mutations"] else ())
        if not re.search("fs|del|dup|ins", name)
    }
    print(f"{len(ours & theirs):,} of {len(ours):,} mutations have the same name")
    assert len(ours & theirs) >= 0.99 * len(ours)
