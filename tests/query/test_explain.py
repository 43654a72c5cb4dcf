"""`explain` on a simulated genome, judged by Biopython's translation and by counting letters."""

import json
import random
import re
from collections import Counter
from itertools import product

import pytest
from Bio.Seq import Seq

import mutstore
from mutstore.wording import reworded
from tests.builders import mutated, new_store, parsed, run, write_fasta
from tests.loaders.vcf_builder import write_vcf
from tests.query.test_proteins import GENES, GENOME, start_of, write_gff

EVERY_GENE = GENES | {"shifted": (170, 259, "+")}
TRIPLETS = ["".join(bases) for bases in product("ACGT", repeat=3)]


def codons_in(genome, gene):
    start, stop, strand = EVERY_GENE[gene]
    bases = Seq(genome[start - 1 : stop + len(genome) - len(GENOME)])
    return re.findall("...", str(bases.reverse_complement() if strand == "-" else bases))


def residues_in(genome, gene):
    return str(Seq("".join(codons_in(genome, gene))).translate())


def with_changes(names):
    letters = {}
    for name in names:
        if match := re.fullmatch(r"del_(\d+)-(\d+)", name):
            letters |= dict.fromkeys(range(int(match[1]), int(match[2]) + 1), "")
        elif match := re.fullmatch(r"ins_(\d+):(\w+)", name):
            letters[int(match[1])] = GENOME[int(match[1]) - 1] + match[2]
        else:
            letters[int(name[1:-1])] = name[-1]
    return mutated(genome=GENOME, letters=letters)


def new_annotated(address, folder):
    return new_store(address, folder, {"virus": GENOME}, annotation=write_gff(folder / "genes.gff3", EVERY_GENE))


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    with new_annotated(folder / "store.db", folder) as store:
        yield store


def test_substitutions_in_every_gene_and_peptide(empty):
    chance = random.Random(3)
    for position in [
        30,
        31,
        170,
        330,
        331,
        1230,
        1261,
        2160,
        *chance.sample(range(1, len(GENOME)), 60),
        *range(200, 210),
    ]:
        name = f"{GENOME[position - 1]}{position}{chance.choice('ACGT'.replace(GENOME[position - 1], ''))}"
        expected = set()
        for gene, (start, stop, strand) in EVERY_GENE.items():
            if start <= position <= stop:
                codon = (position - start if strand == "+" else stop - position) // 3 + 1
                old, new = (residues_in(genome, gene)[codon - 1] for genome in (GENOME, with_changes([name])))
                expected.add(f"{gene}:{old}{codon}{new}")
                expected |= {f"RT:{old}{codon - 100}{new}"} if gene == "pol" and 100 < codon < 400 else set()
        assert {change for effect in empty.explain(name)["effects"] for change in effect["changes"]} == expected


def effects(store, name):
    return {each["protein"]: (each["effect"], each["unread_codons"]) for each in store.explain(name)["effects"]}


def test_kinds_of_effect(empty):
    assert effects(empty, "A31C") == {"pol": ("start lost", [])}
    assert effects(empty, "T1228C") == {"pol": ("stop lost", [])}
    assert effects(empty, "A1230G") == {"pol": ("synonymous", [])}
    assert effects(empty, "ins_1800:TTA") == {"env": ("stop gained", [])}
    assert effects(empty, "del_337-339") == {"pol": ("deletion", []), "RT": ("deletion", [])}
    shifted = effects(empty, "del_250")
    assert (shifted["pol"][0], shifted["RT"]) == ("frameshift", ("out of frame", [[1, 299]]))
    assert "lies in no gene" in empty.explain("C10T")["notes"][0]
    assert len(empty.explain("340")["effects"]) == 6
    long = empty.explain("del_400-999")
    assert len(long["codons"]) == 20
    assert "Only the first 20 of" in " ".join(long["notes"])


@pytest.mark.parametrize(("gene", "codon"), [("pol", 103), ("pol", 60), ("env", 7), ("env", 299)])
def test_spellings_give_the_change(empty, gene, codon):
    own = residues_in(GENOME, gene)
    for residue in set("LSW*") - {own[codon - 1]}:
        answer = empty.explain(f"{gene}:{codon}{residue}")
        assert {s["bases"] for s in answer["spellings"]} == {t for t in TRIPLETS if Seq(t).translate() == residue}
        for spelling in answer["spellings"]:
            genome = with_changes(spelling["nucleotides"])
            assert codons_in(genome, gene)[codon - 1] == spelling["bases"]
            overlapping = any(name.startswith("shifted:") for name in spelling["also"])
            assert overlapping == (codon == 60)
    assert answer["codons"][0]["reference"] == codons_in(GENOME, gene)[codon - 1]
    assert sorted(answer["codons"][0]["positions"]) == [start_of(gene, codon) + index for index in range(3)]
    (deletion,) = empty.explain(f"{gene}:{codon}-")["spellings"]
    assert residues_in(with_changes(deletion["nucleotides"]), gene) == own[: codon - 1] + own[codon:]
    insertions = empty.explain(f"ins_{gene}:{codon}:WK")["spellings"]
    proteins = [residues_in(with_changes(each["nucleotides"]), gene) for each in insertions]
    assert proteins == [f"{own[:codon]}WK{own[codon:]}"] * 2


def test_other_numberings_and_refusals(empty):
    own = residues_in(GENOME, "pol")[102]
    assert empty.explain("RT:3W")["other_names"] == [f"pol:{own}103W"]
    assert empty.explain("pol:103fs")["other_names"] == [f"RT:{own}3fs"]
    assert empty.explain("ins_env:0:W")["codons"][0]["site"] == "env:1"
    assert len(empty.explain("ins_pol:103:" + "L" * 40)["spellings"]) == 20
    for text, message in [("RT:W3A", f"has {own} at 3"), ("RT:300A", "codons 1-299"), ("RTT:3A", "Did you mean RT")]:
        with pytest.raises(mutstore.UsageError, match=message):
            empty.explain(text)


def test_codons_seen_equal_a_count_of_letters(tmp_path):
    chance, start = random.Random(5), start_of("env", 7)
    triplets = [*chance.choices(TRIPLETS[:6], k=30), "---", "---", "ANA", "RAA"]
    genomes = {f"s{n}": GENOME[: start - 1] + triplet + GENOME[start + 2 :] for n, triplet in enumerate(triplets)}
    with new_annotated(tmp_path / "store.db", tmp_path) as store:
        store.load(write_fasta(tmp_path / "genomes.fasta", genomes), aligned=True, workers=1)
        (codon,) = store.explain("env:7")["codons"]
    assert codon["samples"] == {"read": 32, "ambiguous": 1, "unread": 1}
    expected = Counter(str(Seq(triplet).reverse_complement()) for triplet in triplets[:-2])
    assert {seen["codon"]: seen["count"] for seen in codon["seen"] if seen["count"]} == expected
    assert {seen["codon"] for seen in codon["seen"] if seen["mixed"]} == {"TTT", "TTC"}
    assert [indel["count"] for indel in codon["indels"]] == [2]


def test_the_command_counts_minorities_at_the_threshold_asked_for(tmp_path):
    own = codons_in(GENOME, "pol")[102]
    new = own[0] + "AC"[own[1] == "A"] + own[2]
    records = [
        f"virus 338 {own[1]} {new[1]} PASS AF=0.14;DP=50",
        f"virus 336 {GENOME[335:339]} {GENOME[335]} PASS AF=0.2;DP=50",
    ]
    with new_annotated(tmp_path / "store.db", tmp_path) as store:
        store.load(write_vcf(tmp_path / "p.vcf", records[::-1], ()), assume_covered=True)

        def seen(**asked):
            return {s["codon"]: (s["count"], s["mixed"]) for s in store.explain("RT:3", **asked)["codons"][0]["seen"]}

        assert seen() == {own: (1, 0), new: (0, 1), "---": (0, 1)}
        assert seen(min_fraction=0.7) == {own: (0, 1), new: (0, 1), "---": (0, 1)}
        assert seen(include_mixed=True)[new] == (1, 1)
        assert seen(min_depth=60) == seen(date_from="2021") == {}
        answer = store.explain(f"338{new[1]}", min_fraction=0.05)
    words = ["explain", f"338{new[1]}", "--min-fraction", "0.05", "--store", tmp_path / "store.db"]
    answer["notes"] = [reworded(note) for note in answer["notes"]]
    assert json.loads(run(*words, "--format", "json").stdout) == answer
    line = f"pol:103 {new} ({Seq(new).translate()}) by {own[1]}338{new[1]}: count 1, mixed 0"
    assert {"field": "seen", "value": line} in parsed(run(*words).stdout)


def test_a_residue_that_only_its_codons_together_carry_is_pointed_out(tmp_path):
    codon = next(n for n, triplet in enumerate(codons_in(GENOME, "pol"), 1) if n > 100 and triplet in ("AAA", "AAG"))
    position, name = start_of("pol", codon) + 2, f"pol:K{codon}N"
    record = f"virus {position} {GENOME[position - 1]} C,T PASS AF=0.08,0.06;DP=100"
    with new_annotated(tmp_path / "store.db", tmp_path) as store:
        store.load(write_vcf(tmp_path / "p.vcf", [record], ()), assume_covered=True)
        for least, count, noted in [(0.05, 1, False), (0.1, 1, True), (0.2, 0, False)]:
            assert [row["count"] for row in store.frequency(name, min_fraction=least)] == [count]
            assert (f"In 1 sample, {name} reaches" in str(store.explain(name, min_fraction=least)["notes"])) == noted


def test_a_deletion_asked_for_later_in_a_run_names_the_stored_one(tmp_path):
    own = residues_in(GENOME, "pol")
    first = next(n for n in range(102, 398) if own[n - 2] != own[n - 1] == own[n])
    later, stored = f"RT:{first - 99}-", f"RT:{own[first]}{first - 100}-"
    genome = with_changes([f"del_{start_of('pol', first + 1)}-{start_of('pol', first + 1) + 2}"])
    with new_annotated(tmp_path / "store.db", tmp_path) as store:
        store.load(write_fasta(tmp_path / "genomes.fasta", {"s": genome}), workers=1)
        table = store.trajectory([later, stored])
        assert [row["status"] for row in table] == ["absent", "present"]
        for notes in (table.notes, store.explain(later)["notes"]):
            assert sum(f"is stored as {stored}." in note for note in notes) == 1
        assert "stored as" not in str(store.explain(stored)["notes"])
