"""Amino-acid changes in a store: slices, the index and brute force agree, also after a change of annotation."""

import random
from itertools import product

import pytest
from Bio.Seq import Seq

import mutstore
from tests.builders import counts, mutated, new_store, parsed, run, write_fasta, write_sheet
from tests.query import brute_force
from tests.query.paths import by_both, counts_by_both
from tests.store.dump import sliced

SENSE = [codon for codon in map("".join, product("ACGT", repeat=3)) if codon not in ("TAA", "TAG", "TGA")]


def coding(codons, seed):
    return "ATG" + "".join(random.Random(seed).choices(SENSE, k=codons - 2)) + "TAA"


GENOME = "C" * 30 + coding(400, 1) + "G" * 30 + str(Seq(coding(300, 2)).reverse_complement()) + "C" * 30
GENES = {"pol": (31, 1230, "+"), "env": (1261, 2160, "-")}
CODONS = [("pol", 2), ("pol", 103), ("pol", 332), ("env", 7), ("env", 299)]


def write_gff(path, genes):
    rows = [
        f"virus\t.\tCDS\t{start}\t{stop}\t.\t{strand}\t0\tID={name}\n" for name, (start, stop, strand) in genes.items()
    ]
    peptide = "virus\t.\tmature_protein_region_of_CDS\t331\t1227\t.\t+\t.\tID=RT;Name=RT;Parent=pol\n"
    path.write_text("##gff-version 3\n" + "".join(rows) + peptide * ("pol" in genes))
    return path


def start_of(gene, codon):
    start, stop, strand = GENES[gene]
    return start + 3 * (codon - 1) if strand == "+" else stop - 3 * codon + 1


def residues_in(row, gene, codon):
    letters = row[start_of(gene, codon) - 1 :][:3]
    if "N" in letters:
        return set()
    codons = (Seq("".join(bases)) for bases in product(*(brute_force.CODES.get(letter, letter) for letter in letters)))
    return {str((codon.reverse_complement() if GENES[gene][2] == "-" else codon).translate()) for codon in codons}


def has_residue(gene, codon, wanted):
    def judge(row):
        residues = residues_in(row, gene, codon)
        if len(residues) == 1:
            return "carrier" if residues & wanted else "other"
        return "mixed" if residues & wanted else "unread"

    return judge


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("proteins"), random.Random(4)
    positions = [start_of(*codon) + index for codon in CODONS for index in range(3)]
    letters = [{p: chance.choice("ACGTACGTNRYM") for p in chance.sample(positions, 4)} for _ in range(200)]
    rows = {f"s{number}": mutated(genome=GENOME, letters=own) for number, own in enumerate(letters)}
    rows["half"] = rows["s0"][:1240].ljust(len(GENOME), "N")
    dates = {name: chance.choice(["2020", "2021-03", "2021-03-04", "2022-01-01", ""]) for name in rows}
    files = write_fasta(folder / "rows.fasta", rows), write_sheet(folder / "dates.tsv", dates.items())
    return folder, rows, dates, lambda store: store.load(files[0], metadata=files[1], aligned=True, strict=True)


@pytest.fixture(scope="module")
def annotated(new_address, inputs):
    address, folder = new_address(), inputs[0]
    with new_store(address, folder, {"virus": GENOME}, annotation=write_gff(folder / "genes.gff3", GENES)) as store:
        inputs[3](store)
        yield store, address


def test_frequencies_equal_brute_force(annotated, inputs):
    (store, _), (_, rows, dates, _), chance = annotated, inputs, random.Random(1)
    for gene, codon in CODONS * 6:
        (own,), seen = (
            residues_in(GENOME, gene, codon),
            set().union(*(residues_in(r, gene, codon) for r in rows.values())),
        )
        residue = chance.choice(sorted(seen - {own}))
        text, wanted = chance.choice(
            [(f"{own}{codon}{residue}", {residue})] * 2 + [(codon, seen - {own}), (f"{codon}.", {own})]
        )
        by, mixed = chance.choice([None, "month", "year"]), chance.random() < 0.4
        expected = brute_force.tally(rows, dates, has_residue(gene, codon, wanted), by, include_mixed=mixed)
        assert counts_by_both(store, f"{gene}:{text}", by=by, include_mixed=mixed) == expected, text
        assert counts(store, f"{gene}:{text}", by=by, include_mixed=mixed, min_depth=50) == expected, text


@pytest.mark.parametrize("include_mixed", [False, True])
@pytest.mark.long_on_cassandra
def test_the_list_agrees_with_frequency_in_a_genes_and_a_peptides_numbering(annotated, include_mixed):
    store, options = annotated[0], {"amino_acids": True, "min_frequency": 0, "include_mixed": include_mixed}
    listed, in_peptide = list(store.mutations(**options)), list(store.mutations(gene="rt", **options))
    asked = by_both(store, [row["mutation"] for row in listed + in_peptide], include_mixed=include_mixed)
    assert [(r["mutation"], r["count"], r["covered"]) for r in asked] == [
        (r["mutation"], r["count"], r["covered"]) for r in listed + in_peptide
    ]
    assert {row["mutation"][4:-1] for row in in_peptide} == {"3", "232"}
    assert [row["key"] for row in in_peptide] == [r["key"] for r in listed if r["key"][:3] in ("103", "332")]


def test_show_and_export(annotated):
    store, address = annotated
    exported = [
        row for row in parsed(run("export", "--amino-acids", "--store", address).stdout) if row["sample"] == "half"
    ]
    shown = store.show("half")
    assert [row["mutation"] for row in exported] == [row["mutation"] for row in shown["amino_acids"]] != []
    assert shown["unread_codons"]["env"] == [[1, 300]]
    assert {row["peptide"][:3] for row in store.export(amino_acids=True) if row["key"].startswith("103-")} == {"RT:"}
    assert {row["key"].split("-")[0] for row in store.mutations(gene="env", min_frequency=0.01)} <= set(
        map(str, range(1261, 2161))
    )


@pytest.mark.long_on_cassandra
def test_adding_and_replacing_the_annotation_gives_the_same_store_as_having_it_first(new_address, annotated, inputs):
    address, folder = new_address(), inputs[0]
    with new_store(address, folder, {"virus": GENOME}) as store:
        inputs[3](store)
        with pytest.raises(mutstore.UsageError, match="mutstore annotate"):
            store.frequency("pol:103")
        store.annotate(write_gff(folder / "other.gff3", {"old": GENES["pol"]}))
        assert counts_by_both(store, "old:103") == counts_by_both(annotated[0], "pol:103")
        for _ in range(2):
            run("annotate", folder / "genes.gff3", "--store", address)
        assert inputs[3](store).unchanged == 201
        assert store.info()["version"] == 3
        with pytest.raises(mutstore.UsageError, match="no gene is named old"):
            store.frequency("old:103")
    assert sliced(address) == sliced(annotated[1])


def test_every_kind_of_change_is_stored_under_the_key_that_is_asked_for(new_address, tmp_path):
    at = start_of("pol", 50) - 1
    genomes = {
        "frameshift": GENOME[:at] + GENOME[at + 1 :],
        "deletion": GENOME[:at] + GENOME[at + 3 :],
        "insertion": GENOME[:at] + "TGGCAT" + GENOME[at:],
        "stop": GENOME[:at] + "TAG" + GENOME[at + 3 :],
    }
    genes = write_gff(tmp_path / "genes.gff3", GENES)
    with new_store(new_address(), tmp_path, {"virus": GENOME}, annotation=genes) as store:
        store.load(write_fasta(tmp_path / "genomes.fasta", genomes), strict=True)
        exported = list(store.export(amino_acids=True))
        assert {row["key"].split("-")[1] for row in exported} == {"FS", "DEL", "INS", "MUT"}
        for row in exported:
            assert row["key"].isprintable()
            for text in (row["mutation"], f"pol:{row['key']}"):
                assert counts_by_both(store, text)["all"][0] == 1


def test_an_insertion_that_a_changed_residue_holds_in_place_counts_with_the_leftmost(tmp_path):
    genome = "ATGGCAAAAAAGAAATGGTAA"  # MAKKKW*
    rows = {"virus": "ATGGCAAAAAAGAAA---TGGTAA", "free": "ATGGCAAAAAAGAAAAAGTGGTAA", "held": "ATGGCAAAACGGAAAAAGTGGTAA"}
    genes = write_gff(tmp_path / "genes.gff3", {"g": (1, 21, "+")})
    with new_store(tmp_path / "s.db", tmp_path, {"virus": genome}, annotation=genes) as store:
        store.load(write_fasta(tmp_path / "rows.fasta", rows), aligned=True, strict=True)
        stored = {row["mutation"] for row in store.export(amino_acids=True)}
        assert stored == {"ins_g:2:K", "ins_g:4:K", "g:K4R"}
        assert counts_by_both(store, "ins_g:2:K") == counts_by_both(store, "ins_g:4:K") == {"all": (2, 2, 2, 0)}
        listed = store.mutations(amino_acids=True)
        assert [(row["mutation"], row["count"]) for row in listed] == [("ins_g:2:K", 2), ("g:K4R", 1)]

        def traced(*names, **options):
            return [(r["mutation"], r["sample"]) for r in store.trajectory(*names, **options) if r["fraction"] == 1]

        assert traced(amino_acids=True) == [("ins_g:2:K", "free"), ("ins_g:2:K", "held"), ("g:K4R", "held")]
        names = [f"ins_g:{codon}:K" for codon in range(2, 6)]
        for name in names:
            assert traced(name) == [("ins_g:2:K", "free"), ("ins_g:2:K", "held")]
            explained = store.explain(name)
            assert [explained["mutation"], *explained["other_names"]] == names
            assert sum(indel["count"] for codon in explained["codons"] for indel in codon["indels"]) == 2
            (tmp_path / "c.csv").write_text(f"mutation,drug\n{name},X\n")
            store.add_catalog(tmp_path / "c.csv", replace=True)
            assert [row["resistant"] for row in store.resistance(indel_window=0)] == [2]
