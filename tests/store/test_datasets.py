"""`init --dataset`, and data sets as versions."""

import shutil

import pytest

import mutstore
from mutstore.errors import InputError, StoreError
from mutstore.store.datasets import datasets_in_force
from tests.builders import GENOME, mutated, new_store, random_bases, run, write_fasta
from tests.needs import real_data
from tests.query.planted_tree import NEWER, genome_of, write_dataset
from tests.store.inside import snapshot_of

CODING = "ATG" + "GCTGAAAAG" * 20 + "TAA"


def gene_row(name, contig="."):
    return f"{contig}\t.\tgene\t1\t{len(CODING)}\t.\t+\t.\tgene_name={name}\n"


def clades(store, **options):
    return {row["sample"]: row["clade"] for row in store.samples(**options)}


def load_two(store, folder):
    store.load(write_fasta(folder / "genomes.fasta", {"a": genome_of("B.2"), "b": genome_of("C.2")}))


@pytest.mark.long_on_cassandra
def test_a_newer_tree_is_a_version_that_relabels(new_address, tmp_path):
    address = new_address()
    first, newer = write_dataset(tmp_path / "first"), write_dataset(tmp_path / "newer", NEWER)
    with new_store(address, tmp_path) as store:
        load_two(store, tmp_path)
        assert "2 changed clade" in run("init", "--dataset", first, "--store", address).stderr
        assert "1 changed clade" in run("init", "--dataset", newer, "--store", address).stderr
        zipped = shutil.make_archive(tmp_path / "again", "zip", newer)
        assert "stays at version 3" in run("init", "--dataset", zipped, "--store", address).stderr

        assert (clades(store, as_of=2), clades(store)) == ({"a": "3", "b": "2"}, {"a": "3", "b": "4"})
        assert "clade" not in store.samples(as_of=1).columns
        assert (store.info(as_of=1)["datasets"], store.info()["datasets"]) == ({}, {"virus": "Simulated"})
        assert list(store.versions())[-1]["what"] == "dataset replace Simulated from newer"
        assert [tuple(row.values())[:5] for row in store.diff(2, 3)] == [
            (None, "dataset replaced", "Simulated", "first", "newer"),
            ("b", "reinterpreted", "clade", "2", "4"),
            ("b", "reinterpreted", "pango", "B.1.1", "C.2"),
            ("b", "reinterpreted", "unaliased", "B.1.1", "B.1.1.2"),
        ]
        assert [row["sample"] for row in store.diff(2, 3, where="clade=3")] == [None]

        store.purge("a")
        mutstore.copy(address, target := new_address())
    with mutstore.open(target) as copy:
        assert (clades(copy, as_of=2), clades(copy), list(copy.verify())) == ({"b": "2"}, {"b": "4"}, [])


@pytest.mark.parametrize(("genome", "cause"), [(mutated(5), "at 1 of its bases"), (GENOME[:-1], "has 2,999 bases")])
def test_a_data_set_of_another_reference_changes_nothing(tmp_path, genome, cause):
    datasets = [write_dataset(tmp_path / "right"), write_dataset(tmp_path / "wrong", genome=genome)]
    new_store(address := tmp_path / "store.db", tmp_path).close()
    before = address.read_bytes()
    for target, reference in ((address, None), (tmp_path / "new.db", tmp_path / "reference.fasta")):
        with pytest.raises(InputError, match=f"another reference.*{cause}"):
            mutstore.init(target, reference=reference, dataset=datasets, aliases={"other": "virus"})
    assert address.read_bytes() == before
    assert not (tmp_path / "new.db").exists()


def test_one_contig_takes_one_data_set(tmp_path):
    with pytest.raises(InputError, match="same reference"):
        mutstore.init(tmp_path / "store.db", dataset=[write_dataset(tmp_path / name) for name in "ab"])


@pytest.mark.parametrize(
    ("titles", "references", "contigs"),
    [
        (["Simulated L segment", "Simulated S segment"], "xy", ["L", "S"]),
        (["Simulated", "Simulated"], "xy", ["x", "y"]),
        (["Simulated", "Simulated"], "xx", ["x_1", "x_2"]),
    ],
)
def test_segments_get_distinct_names_and_their_genes(tmp_path, titles, references, contigs):
    datasets = [
        write_dataset(tmp_path / gene, None, CODING + random_bases(300, seed), title, reference, gene_row(gene))
        for seed, (gene, title, reference) in enumerate(zip(("pol", "cap"), titles, references, strict=True))
    ]
    with mutstore.init(tmp_path / "store.db", dataset=datasets) as store:
        info = store.info()
        assert (list(info["contigs"]), list(info["datasets"]), info["version"]) == (contigs, contigs, 1)
        assert [(gene.name, gene.contig) for gene in snapshot_of(store).annotation.genes] == list(
            zip(("pol", "cap"), contigs, strict=True)
        )


def test_a_contig_without_genes_gets_them_and_one_with_genes_keeps_them(tmp_path):
    contigs = {name: CODING + random_bases(300, seed) for seed, name in enumerate("xy")}

    def add(contig, gene):
        dataset = write_dataset(tmp_path / gene, None, contigs[contig], gene, genes=gene_row(gene))
        return run("init", "--dataset", dataset, "--store", tmp_path / "store.db").stderr

    with new_store(tmp_path / "store.db", tmp_path, contigs, min_depth=20) as store:
        store.load(write_fasta(tmp_path / "a.fasta", {"a": mutated(4, genome=contigs["y"])}))
        assert "mutstore annotate" not in add("x", "pol") + add("y", "cap")
        assert "mutstore annotate" in add("y", "other")
        assert list(store.info()["genes"]) == ["pol", "cap"]
        assert [call["mutation"] for call in store.show("a")["amino_acids"]] == ["cap:A2T"]


def test_a_damaged_data_set_is_found_and_mended(tmp_path):
    address, dataset = tmp_path / "store.db", write_dataset(tmp_path / "first", name="To be damaged")
    with mutstore.init(address, dataset=dataset) as store:
        load_two(store, tmp_path)
        (edition,) = datasets_in_force(snapshot_of(store)).values()
        store._store.write_settings(f"dataset:{edition.digest}", {"0" * 12: "damage"})
        assert "data set To be damaged" in str(list(store.verify()))
        assert "has lost the data set" in run("samples", "--store", address, status=1).stderr
        mutstore.init(address, dataset=dataset).close()
        assert (list(store.verify()), store.info()["version"]) == ([], 2)
        with pytest.raises(StoreError, match="min_depth"):
            mutstore.init(address, dataset=dataset, min_depth=5)


@pytest.mark.long
def test_the_eight_segments_of_influenza(tmp_path):
    segments = ["PB2", "PB1", "PA", "HA", "NP", "NA", "MP", "NS"]
    folders = [real_data(f"flu-h1n1pdm/{segment.lower()}") for segment in segments]
    records = {
        f"P7_{segment}": "".join((folder / "reference.fasta").read_text().splitlines()[1:])
        for segment, folder in zip(segments, folders, strict=True)
    }
    with mutstore.init(tmp_path / "store.db", dataset=folders) as store:
        store.load(write_fasta(tmp_path / "p7.fasta", records))
        info, (row,) = store.info(), store.samples()
        assert (list(info["contigs"]), info["aliases"]["MW626062.1"]) == (segments, "HA")
        assert {"HA1": 327, "NA": 470, "M2": 98, "NEP": 122}.items() <= info["genes"].items()
        assert (row["sample"], row["share_covered"] > 0.999, row["qc_status"]) == ("P7", True, "good")
