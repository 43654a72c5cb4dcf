import json
import random
import shutil
import zipfile

import pytest

from mutstore.errors import InputError
from mutstore.genome.calls import Call
from mutstore.genome.mutation import Mutation
from mutstore.quality import dataset_files, deep_json
from mutstore.quality.dataset import Dataset
from mutstore.quality.dataset_files import read_dataset
from tests.builders import GENOME, mutated, other_base, substitution
from tests.needs import real_data
from tests.quality.simulated_datasets import assessed, auspice, node, write_dataset

TREE = auspice(node("root", children=[node("one", [substitution(10)])]), masked=[(1, 5)])
QC = {"mixedSites": {"enabled": True, "mixedSitesThreshold": 4}, "stopCodons": {"ignoredStopCodons": []}}


@pytest.fixture
def folder(tmp_path):
    return write_dataset(tmp_path / "set", TREE, qc=QC, mutLabels={"nucMutLabelMap": {"10T": ["one"]}})


def zipped(folder, top=""):
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for file in folder.iterdir():
            archive.write(file, top + file.name)
    return folder.with_suffix(".zip")


def test_a_folder_its_zips_and_its_document_give_the_same_data_set(folder):
    files = read_dataset(folder)
    assert (files.reference, files.annotation, files.notes) == (("virus", GENOME), None, [])
    assert (files.dataset.name, files.dataset.tag) == ("Simulated", "1")
    document = files.dataset.encoded()
    assert read_dataset(folder / "pathogen.json").dataset.encoded() == document
    for top in ("", "./", "data/set/"):
        assert read_dataset(zipped(folder, top)).dataset.encoded() == document
    again = Dataset.decoded(json.loads(json.dumps(document)))
    assert (again.encoded(), again.rules) == (document, files.dataset.rules)


def test_an_absent_tree_is_noted(folder):
    (folder / "tree.json").unlink()
    files = read_dataset(folder)
    assert files.dataset.tree is None
    assert files.notes == ["The data set Simulated lacks tree.json, so it gives no clades."]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("pathogen.json", "{\n,", "line 2: it is not valid JSON"),
        ("pathogen.json", "[]", "must hold a JSON object"),
        ("pathogen.json", '{"qc": {"mixedSites": {"enabled": true}}}', "mixedSitesThreshold must be a number"),
        ("pathogen.json", '{"files": {"reference": "../set/reference.fasta"}}', "outside the data set"),
        ("reference.fasta", ">a\nACGT\n>b\nACGT\n", "one named sequence"),
        ("reference.fasta", ">a\nAC-T\n", "position 3"),
        ("tree.json", '{"tree": 3}', "Auspice JSON"),
        ("tree.json", '{"tree": {"children": [1]}}', "children must be a list of objects"),
        ("tree.json", json.dumps(auspice(node("x", ["A9999T"]))), "outside the reference"),
        ("tree.json", json.dumps(auspice(node("x", ["10"]))), "not written like"),
        ("tree.json", json.dumps(auspice(node("x", [f"{other_base(7)}7-"]))), "Is the tree of this reference"),
    ],
)
def test_a_fault_names_its_file(folder, name, content, message):
    (folder / name).write_text(content)
    for path in (folder, zipped(folder)):
        with pytest.raises(InputError, match=message) as error:
            read_dataset(path)
        assert error.value.path == path / name


def test_what_is_no_data_set_is_refused(folder, tmp_path):
    for path, message in [
        (tmp_path, "no pathogen.json"),
        (tmp_path / "none", "no such file"),
        (folder / "tree.json", "a folder or a zip"),
    ]:
        with pytest.raises(InputError, match=message):
            read_dataset(path)


def test_a_link_out_of_the_folder_is_refused(folder, tmp_path):
    (folder / "tree.json").symlink_to((folder / "tree.json").rename(tmp_path / "tree.json"))
    with pytest.raises(InputError, match="outside the data set"):
        read_dataset(folder)


def test_a_file_that_unpacks_to_too_much_is_refused(folder, monkeypatch):
    monkeypatch.setattr(dataset_files, "LARGEST_FILE", 1 << 20)
    (folder / "tree.json").write_text(" " * (3 << 20))
    with pytest.raises(InputError, match=r"tree\.json: it unpacks to over 1 MB"):
        read_dataset(zipped(folder))


def test_a_damaged_zip_is_read_or_refused(folder):
    path, chance = zipped(folder), random.Random(1)
    whole = path.read_bytes()
    for _ in range(200):
        content = bytearray(whole)
        content[chance.randrange(len(content))] = chance.randrange(256)
        path.write_bytes(content)
        try:
            assert read_dataset(path).reference.bases == GENOME
        except InputError as error:
            assert str(path) in str(error)


def test_a_tree_may_be_thousands_of_nodes_deep(tmp_path):
    opened = [json.dumps(node(f"n{depth}", [substitution(depth)])).removesuffix("]}") for depth in range(1, 3001)]
    dataset = read_dataset(write_dataset(tmp_path, '{"tree": ' + "".join(opened) + "]}" * 3000 + "}")).dataset
    calls = [Call(Mutation.substitution("virus", position, other_base(position))) for position in range(1, 2501)]
    assert assessed(calls, datasets=[dataset])["clade"] == "n2500"


def test_deep_json_is_read_as_python_reads_shallow_json():
    chance = random.Random(2)
    whole = json.dumps({"a": [1, -2.5e3, [], {}, [[None]], {"b": ']}\\"', "": True}], "c": {"d": []}}, indent=1)
    for trial in range(2000):
        at = chance.randrange(len(whole))
        text = whole[:at] + chance.choice(["", *'[]{},:"1']) + whole[at + chance.randrange(2) :] if trial else whole
        try:
            expected = json.loads(text)
        except json.JSONDecodeError:
            with pytest.raises(json.JSONDecodeError):
                deep_json._parsed_in_a_loop(text)
        else:
            assert deep_json._parsed_in_a_loop(text) == expected


@pytest.mark.parametrize("on_branch", [True, False])
def test_the_root_may_differ_from_the_reference(tmp_path, on_branch):
    back = node("reference", [f"{other_base(20)}20{GENOME[19]}"])
    tree = auspice(node("root", [substitution(20)] * on_branch, [back]), root_sequence={"nuc": mutated(20)})
    datasets = [read_dataset(write_dataset(tmp_path, tree)).dataset]
    assert assessed(datasets=datasets)["clade"] == "reference"
    assert assessed([Call(Mutation.substitution("virus", 20, other_base(20)))], datasets=datasets)["clade"] == "root"


def ancestors(lineages, name):
    return set(lineages.ancestry([lineages.full_name(name)]))


def test_descent_comes_from_dotted_names_and_the_tree_and_never_goes_in_a_circle(tmp_path):
    chance = random.Random(3)
    names = ["A", "A.1", "A.1.1", "A.2", "B", "B.1.1", "C.1", "C.2", "D"]
    for _ in range(100):
        nodes = [node(chance.choice(names))]
        for _ in range(12):
            chance.choice(nodes)["children"].append(child := node(chance.choice(names)))
            nodes.append(child)
        lineages = read_dataset(write_dataset(tmp_path, auspice(nodes[0]))).dataset.lineages()["clade"]
        for name, parents in lineages.ancestry(names).items():
            assert not any(name in ancestors(lineages, parent) for parent in parents)
            assert name.rpartition(".")[0] in {"", *ancestors(lineages, name)}


def test_real_trees_give_the_descent_of_lineages_and_clades():
    lineages = read_dataset(real_data("nextclade-datasets/sars2")).dataset.lineages()
    pango, clades = lineages["Nextclade_pango"], lineages["clade"]
    assert pango.full_name("JN.1") == "B.1.1.529.2.86.1.1"
    assert pango.full_name("BA.2") in ancestors(pango, "JN.1")
    assert ancestors(pango, "EG.5") == {"XBB", "XBB.1", "XBB.1.9", "XBB.1.9.2", "XBB.1.9.2.5"}
    assert ancestors(clades, "23I") == {"23I", "21L", "21M", "20B", "20A", "19A"}
    assert ancestors(clades, "23A") == {"23A", "22F"}


def test_real_data_sets_without_trees_have_the_genes_that_their_rules_name(tmp_path):
    for name, source in [
        ("pathogen.json", "pathogen.json"),
        ("reference.fasta", "reference.NC_063383.fasta.xz"),
        ("genome_annotation.gff3", "annotation.NC_063383.gff3.xz"),
    ]:
        shutil.copy(real_data("mpox") / source, tmp_path / name)
    for folder in [tmp_path, *real_data("flu-h1n1pdm").iterdir()]:
        dataset = read_dataset(folder).dataset
        named = {entry[0] for entry in dataset.rules.known_stops + dataset.rules.known_frameshifts}
        assert dataset.genes
        assert named <= {gene.name for gene in dataset.genes}
