"""What rules make of simulated samples: scores, the levels that unread sites allow, losses, grades and epistasis."""

import random
from itertools import chain, combinations, product

import pytest

from mutstore import InputError, UsageError
from tests.builders import new_store, write_fasta, write_sheet

SENSE = [codon for codon in map("".join, product("ACGT", repeat=3)) if codon not in ("TAA", "TAG", "TGA")]
GENES = ("RT", "rpoB", "katG", "mmpL5", "Rv0678")
LENGTH, SPACER = 460, 60  # codons of each gene, and bases before it
_chance = random.Random(3)
FIXED = {1: "ATG", LENGTH: "TAA"} | dict.fromkeys([*range(10, 70, 10), 315, 430, 450], "AAA")
CODONS = {gene: dict(enumerate(_chance.choices(SENSE, k=LENGTH), 1)) | FIXED for gene in GENES}
UPSTREAM = {gene: "".join(_chance.choices("ACGT", k=SPACER - 15)) + "C" + "GT" * 7 for gene in GENES}
START = {gene: number * (3 * LENGTH + SPACER) + SPACER + 1 for number, gene in enumerate(GENES)}
GENOME = "".join(UPSTREAM[gene] + "".join(CODONS[gene].values()) for gene in GENES) + UPSTREAM["RT"]


def genome(**changes):
    parts = (UPSTREAM[gene] + "".join((CODONS[gene] | changes.get(gene, {})).values()) for gene in GENES)
    return "".join(parts) + UPSTREAM["RT"]


@pytest.fixture
def store(new_address, tmp_path):
    rows = (f"g\t.\tCDS\t{at}\t{at + 3 * LENGTH - 1}\t.\t+\t0\tID={gene};Name={gene}\n" for gene, at in START.items())
    (tmp_path / "genes.gff3").write_text("##gff-version 3\n" + "".join(rows))
    with new_store(new_address(), tmp_path, {"g": GENOME}, annotation=tmp_path / "genes.gff3") as opened:
        yield opened


def load(store, folder, samples):
    store.load(write_fasta(folder / "samples.fasta", {name: genome(**changes) for name, changes in samples.items()}))


def at(gene, codon):
    return START[gene] + 3 * codon - 3


def substitution(gene, codon, new, fraction=1.0):
    return at(gene, codon), CODONS[gene][codon], new, fraction


def deletion(start, length, fraction=1.0):
    return start - 1, GENOME[start - 2 : start + length - 1], GENOME[start - 2], fraction


def load_calls(store, folder, samples):
    head = '##fileformat=VCFv4.2\n##INFO=<ID=AF,Number=A,Type=Float,Description="">\n'
    head += '##INFO=<ID=DP,Number=1,Type=Integer,Description="">\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n'
    (folder / "calls").mkdir()
    for name, records in samples.items():
        lines = (f"g\t{at}\t.\t{old}\t{new}\t.\tPASS\tDP=500;AF={share}\n" for at, old, new, share in sorted(records))
        (folder / "calls" / f"{name}.vcf").write_text(head + "".join(lines))
    store.load(folder / "calls", assume_covered=True)


def add_algorithm(store, folder, scores, **options):
    levels = enumerate([("Susceptible", "S"), ("Doubtful", "S"), ("Low", "I"), ("High", "R")], 1)
    (folder / "algorithm.xml").write_text(
        "<ALGORITHM><ALGNAME>Simulated</ALGNAME><DEFINITIONS>"
        "<GENE_DEFINITION><NAME>RT</NAME><DRUGCLASSLIST>C</DRUGCLASSLIST></GENE_DEFINITION>"
        + "".join(
            f"<LEVEL_DEFINITION><ORDER>{n}</ORDER><ORIGINAL>{name}</ORIGINAL><SIR>{sir}</SIR></LEVEL_DEFINITION>"
            for n, (name, sir) in levels
        )
        + f"<DRUGCLASS><NAME>C</NAME><DRUGLIST>{','.join(scores)}</DRUGLIST></DRUGCLASS>"
        "<GLOBALRANGE>(-INF TO 9 => 1, 10 TO 14 => 2, 15 TO 29 => 3, 30 TO INF => 4)</GLOBALRANGE></DEFINITIONS>"
        + "".join(
            f"<DRUG><NAME>{drug}</NAME><RULE><CONDITION>SCORE FROM ({items})</CONDITION>"
            "<ACTIONS><SCORERANGE><USE_GLOBALRANGE/></SCORERANGE></ACTIONS></RULE></DRUG>"
            for drug, items in scores.items()
        )
        + "</ALGORITHM>"
    )
    store.add_catalog(folder / "algorithm.xml", **options)


def by_sample(store, *columns, drug=None, **options):
    rows = (row for row in store.resistance(per_sample=True, **options) if drug in (None, row["drug"]))
    return {row["sample"]: tuple(map(row.get, columns)) if columns[1:] else row[columns[0]] for row in rows}


def test_scores_with_mixtures_combinations_and_unread_sites(store, tmp_path):
    add_algorithm(store, tmp_path, {"A": "MAX(10N => 10, 10R => 15), 20N => -10, (10N AND 30R) => 20"})
    cases = {
        "none": ({}, ("wild type", 0, 1, 1, 1, None)),
        "doubtful": ({10: "AAC"}, ("wild type", 10, 2, 2, 2, "RT:K10N")),
        "mixture": ({10: "ARA"}, ("resistant", 15, 3, 3, 3, "RT:K10R (ambiguous)")),
        "half-a-pair": ({30: "AGA"}, ("wild type", 0, 1, 1, 1, None)),
        "pair": ({10: "AAC", 30: "AGA"}, ("resistant", 30, 4, 4, 4, "RT:K10N, RT:K30R")),
        "lowered": ({10: "AGA", 20: "AAC"}, ("wild type", 5, 1, 1, 1, "RT:K10R, RT:K20N")),
        "may-be-higher": ({10: "AAC", 30: "NNN"}, ("unread", 10, 2, 2, 4, "RT:K10N")),
        "may-be-lower": ({10: "AGA", 20: "NNN"}, ("resistant", 15, 3, 1, 3, "RT:K10R")),
        "cannot-matter": ({30: "NNN"}, ("wild type", 0, 1, 1, 1, None)),
        "shifted": ({5: CODONS["RT"][5][:2]}, ("unread", 0, 1, 1, 4, None)),
        "no-site-read": (dict.fromkeys([10, 20, 30], "NNN"), ("unread", None, None, 1, 4, None)),
    }
    load(store, tmp_path, {name: {"RT": changes} for name, (changes, _) in cases.items()})
    found = by_sample(store, "status", "score", "level", "lowest_level", "highest_level", "mutations")
    assert found == {name: expected for name, (_, expected) in cases.items()}
    words = by_sample(store, "interpretation", "uncertain")
    assert words["may-be-higher"] == ("Doubtful, but unread sites allow High", None)
    assert words["shifted"][1].endswith("fs")
    (row,) = store.resistance()
    assert (row["count"], row["covered"], row["levels"]) == (2, 6, "Low (2), High (1)")


def test_an_algorithm_scores_a_minority_from_a_fifth_of_the_reads(store, tmp_path):
    add_algorithm(store, tmp_path, {"A": "10R => 30"})
    load_calls(store, tmp_path, {str(share): [substitution("RT", 10, "AGA", share)] for share in (0.1, 0.3)})
    assert by_sample(store, "status", "score") == {"0.1": ("mixed", 0), "0.3": ("resistant", 30)}
    assert by_sample(store, "score", min_fraction=0.05) == {"0.1": 30, "0.3": 30}


def test_an_insertion_is_scored_at_the_nearest_listed_codon_and_a_deletion_at_its_own(store, tmp_path):
    add_algorithm(store, tmp_path, {"A": "20i => 30, 23i => 15, 30d => 20, 31d => 40, 40N => 30"})
    samples = {f"del{codon}": [deletion(at("RT", codon), 3)] for codon in (30, 40)}
    for codon in (19, 24):
        last = at("RT", codon) + 2
        samples[f"ins{codon}"] = [(last, GENOME[last - 1], GENOME[last - 1] + "TGGTGG", 1)]
    load_calls(store, tmp_path, samples)
    expected = {"ins19": ("resistant", 30), "ins24": ("resistant", 15), "del30": ("resistant", 20)}
    assert by_sample(store, "status", "score") == expected | {"del40": ("unread", 0)}


def test_a_listed_deletion_of_several_codons_is_not_met_by_one(store, tmp_path):
    store.add_catalog(write_sheet(tmp_path / "list.tsv", [("A", "RT:del20-22")], ("drug", "mutation")))
    load_calls(store, tmp_path, {str(codons): [deletion(at("RT", 20), 3 * codons)] for codons in (1, 3)})
    assert by_sample(store, "status") == {"1": "unread", "3": "resistant"}


def test_a_mutation_behind_a_frameshift_is_scored_but_nothing_there_is_wild_type(store, tmp_path):
    add_algorithm(store, tmp_path, {"A": "20R => 30, 30N => 5"})
    shift = {5: CODONS["RT"][5][:2]}
    cases = {"carrier": {20: "AGA"}, "mixture": {20: "ARA"}, "weak": {30: "AAC"}, "gap": {20: "NGA"}}
    load(store, tmp_path, {name: {"RT": shift | changes} for name, changes in cases.items()})
    assert by_sample(store, "status", "score", "sites_read") == {
        "carrier": ("resistant", 30, 0),
        "mixture": ("resistant", 30, 0),
        "weak": ("unread", 5, 0),
        "gap": ("unread", 0, 0),
    }


def test_hypermutation_is_flagged_by_the_given_signature(store, tmp_path):
    signature = write_sheet(
        tmp_path / "signs.tsv", [("RT", n, "R") for n in range(10, 60, 10)], ("gene", "position", "aa")
    )
    add_algorithm(store, tmp_path, {"A": "60N => 30"}, apobec=signature)
    load(store, tmp_path, {str(n): {"RT": dict.fromkeys(range(10, 10 * n + 1, 10), "AGA")} for n in (1, 2, 3, 4)})
    flags = {"1": (1, None), "2": (2, "possible"), "3": (3, "possible"), "4": (4, "severe")}
    assert by_sample(store, "apobec", "hypermutation") == flags
    assert any("hypermutation in 3 samples" in note for note in store.resistance().notes)


def test_codons_that_an_assay_lacks_can_be_left_out(store, tmp_path):
    add_algorithm(store, tmp_path, {"A": "10R => 30, 315R => 30"})
    short = dict.fromkeys(range(300, 330), "NNN")
    load(store, tmp_path, {"a": {"RT": short | {10: "AGA"}}, "b": {"RT": short}, "c": {"RT": {315: "AGA"}}})
    assert "not read at RT:315" in store.resistance().notes[-1]
    (row,) = table = store.resistance(codons="RT:1-240")
    assert (row["count"], row["covered"], row["wild_type"]) == (1, 3, 2)
    assert "leaves out 1 of its mutations" in table.notes[1]
    for mistake in ("RT", "RT:240-1", "RT:LoF", "other:1-2", "RT:400-410"):
        with pytest.raises(UsageError):
            store.resistance(codons=mistake)


@pytest.mark.parametrize("seed", range(2))
def test_levels_equal_those_of_every_way_to_fill_the_unread_sites(store, tmp_path, seed):
    chance, sites = random.Random(seed), range(10, 60, 10)
    shown = {"AAA": "", "AAC": "N", "AGA": "R", "ARA": "R", "AAM": "N", "NNN": None}

    def condition(depth=0):
        """Its text, and a function that decides it for a set of residues."""
        if depth == 2 or chance.random() < 0.5:
            site, letters = chance.choice(sites), chance.choice(["N", "R", "NR"])
            return f"{site}{letters}", lambda held: any((site, letter) in held for letter in letters)
        texts, tests = zip(*(condition(depth + 1) for _ in range(2)), strict=True)
        return chance.choice([
            ("({} AND {})".format(*texts), lambda held: tests[0](held) and tests[1](held)),
            ("({} OR {})".format(*texts), lambda held: tests[0](held) or tests[1](held)),
            (f"({texts[0]} AND EXCLUDE 50N)", lambda held: tests[0](held) and (50, "N") not in held),
            ("(SELECT EXACTLY 1 FROM (10N, 20R))", lambda held: ((10, "N") in held) != ((20, "R") in held)),
        ])  # fmt: skip

    def group():
        return [(*condition(), chance.choice([-15, -5, 0, 5, 10, 20])) for _ in range(chance.randint(1, 3))]

    def level(groups, held):
        score = sum(max((points for _, holds, points in items if holds(held)), default=0) for items in groups)
        return 1 + sum(score >= least for least in (10, 15, 30))

    drugs = {f"D{number}": [group() for _ in range(4)] for number in range(12)}
    texts = {
        drug: ", ".join(
            "MAX(" + ", ".join(f"{text} => {points}" for text, _, points in items) + ")" for items in groups
        )
        for drug, groups in drugs.items()
    }
    add_algorithm(store, tmp_path, texts)
    samples = {f"s{n}": {site: chance.choice([*shown, "NNN"]) for site in sites} for n in range(40)}
    load(store, tmp_path, {name: {"RT": codons} for name, codons in samples.items()})
    for row in store.resistance(per_sample=True):
        codons = samples[row["sample"]]
        held = {(site, shown[codon]) for site, codon in codons.items()}
        unknown = [(site, letter) for site, codon in codons.items() if codon == "NNN" for letter in "NR"]
        fillings = chain.from_iterable(combinations(unknown, count) for count in range(len(unknown) + 1))
        levels = [level(drugs[row["drug"]], held | set(filling)) for filling in fillings]
        assert (row["lowest_level"], row["highest_level"]) == (min(levels), max(levels)), texts[row["drug"]]
        assert row["level"] in (levels[0], None)
        assert row["status"] != "wild type" or max(levels) < 3


LOSSES = {
    "deleted": [deletion(START["katG"] - 20, 3 * LENGTH + 30)],
    "end-deleted": [deletion(at("katG", 400), 200)],
    "tail-shifted": [deletion(at("katG", 455), 25)],
    "start-deleted": [deletion(START["katG"] - 2, 4)],
    "start-changed": [substitution("katG", 1, "ACG")],
    "shifted": [deletion(at("katG", 100), 1)],
    "stopped": [substitution("katG", 20, "TAA")],
}


def test_loss_of_function_in_questions_and_in_rules(store, tmp_path):
    others = {
        "minority": [substitution("katG", 20, "TAA", 0.1)],
        "in-frame": [deletion(at("katG", 100), 3)],
        "longer": [substitution("katG", LENGTH, "CAA")],
        "site-deleted": [deletion(at("katG", 315), 3)],
        "elsewhere": [substitution("RT", 20, "TAA")],
    }
    load_calls(store, tmp_path, LOSSES | others)

    def having(term):
        return {row["sample"] for row in store.samples(where=term)}

    assert having("katG:LoF") == having("katg_lof") == set(LOSSES)
    assert having("katG:deletion") == {"deleted", "end-deleted"}
    assert having("katG:start_lost") == {"deleted", "start-deleted", "start-changed"}
    assert (having("katG:frameshift"), having("katG:stop_gained")) == (
        {"shifted", "tail-shifted", "end-deleted"},
        {"stopped"},
    )
    assert having("katG:15-25") == {"deleted", "stopped"}
    assert store.explain("katG:stop_gained")["parts"] == ["katG:K20*"]
    assert len(store.explain("katG:deletion")["parts"]) == 2
    followed = store.trajectory("katG:stop_gained")
    assert {row["sample"]: row["fraction"] for row in followed if row["fraction"]} == {"stopped": 1, "minority": 0.1}
    (row,) = store.frequency("katG:LoF")
    assert (row["count"], row["covered"], row["mixed"]) == (7, 12, 1)

    rows = [("with", "katG:LoF"), ("with", "katG:K315T"), ("without", "katG:K315T")]
    store.add_catalog(write_sheet(tmp_path / "list.tsv", rows, ("drug", "mutation")))
    expected = dict.fromkeys(others, "wild type") | {"site-deleted": "unread"}
    assert by_sample(store, "status", drug="with") == dict.fromkeys(LOSSES, "resistant") | expected | {
        "minority": "mixed"
    }
    without = by_sample(store, "status", "uncertain", drug="without")
    assert without["deleted"] == ("unread", "katG:deletion")
    assert without["shifted"][0] == "unread"
    assert without["stopped"] == ("wild type", "katG:K20*")
    # What lies behind a frameshift cannot be read, and that must not keep its carrier out of the frequency.
    assert by_sample(store, "sites_read", "sites", drug="with")["shifted"] == (2, 2)


def test_a_gene_with_an_unread_codon_may_have_lost_its_function(store, tmp_path):
    load(store, tmp_path, {"gap": {"katG": {200: "NNN"}}, "whole": {}, "stopped": {"katG": {20: "TAA", 200: "NNN"}}})
    assert [(row["count"], row["covered"]) for row in store.frequency("katG:LoF")] == [(1, 2)]


def test_combinations_in_a_sheet(store, tmp_path):
    rows = [("pair", "RT:K10N+K20R"), ("unless", "RT:K10N & !RT:K20R"), ("lacking", "!RT:10K")]
    store.add_catalog(write_sheet(tmp_path / "list.tsv", rows, ("drug", "mutation")))
    samples = {"both": {10: "AAC", 20: "AGA"}, "one": {10: "AAC"}, "gap": {10: "NNN"}, "open": {10: "AAC", 20: "NNN"}}
    load(store, tmp_path, {name: {"RT": changes} for name, changes in samples.items()})
    statuses = {drug: by_sample(store, "status", drug=drug) for drug, _ in rows}
    assert statuses["pair"] == {"both": "resistant", "one": "wild type", "gap": "wild type", "open": "unread"}
    assert statuses["unless"] == {"both": "wild type", "one": "resistant", "gap": "unread", "open": "resistant"}
    assert statuses["lacking"] == {"both": "resistant", "one": "resistant", "gap": "unread", "open": "resistant"}


WHO = [
    ("rpoB", "p.Lys450Asn", "rifampicin", "Assoc w R"),
    ("rpoB", "p.Lys430Arg", "rifampicin", "Not assoc w R"),
    ("katG", "p.Lys315Thr", "isoniazid", "Assoc w R"),
    ("katG", "c.-15C>T", "isoniazid", "Assoc w R - Interim"),
    ("katG", "p.Lys10Arg", "isoniazid", "Not assoc w R"),
    ("katG", "p.Lys20Arg", "isoniazid", "Uncertain significance"),
    ("Rv0678", "LoF", "bedaquiline", "Assoc w R"),
    ("mmpL5", "LoF", "bedaquiline", "Uncertain significance"),
]


def test_whos_grades_additional_rules_epistasis_and_classes(store, tmp_path):
    columns = ("Gene", "Mutation", "drug", "confidence", "original_mutation")
    store.add_catalog(write_sheet(tmp_path / "who.tsv", [(*row, row[1]) for row in WHO], columns))
    promoter, efflux = (START["katG"] - 15, "C", "T", 1.0), substitution("Rv0678", 20, "TAA")
    samples = {
        "mdr": [substitution("rpoB", 450, "AAC"), promoter],
        "unlisted": [
            substitution("rpoB", 430, "AAC"),
            substitution("katG", 30, "AGA"),
            (START["katG"] - 14, "G", "A", 1),
        ],
        "graded": [substitution("rpoB", 430, "AGA"), substitution("katG", 10, "AGA"), substitution("katG", 20, "AGA")],
        "silent": [substitution("rpoB", 430, "AAG"), substitution("katG", 30, "AAG"), efflux],
        "no-promoter": [deletion(START["katG"] - 20, 10)],
        "cancelled": [efflux, substitution("mmpL5", 30, "TAA")],
        "partly-cancelled": [efflux, substitution("mmpL5", 30, "TAA", 0.7)],
    }
    load_calls(store, tmp_path, samples)

    def unusual(drug, *columns):
        found = by_sample(store, "status", *columns, drug=drug)
        return {name: row for name, row in found.items() if row[0] != "wild type" or any(row[1:])}

    assert unusual("rifampicin", "interpretation", "mutations", "uncertain") == {
        "mdr": ("resistant", "Assoc w R", "rpoB:p.Lys450Asn", None),
        "unlisted": ("resistant", "Assoc w R - Interim", "rpoB:p.Lys430Asn", None),
    }
    assert unusual("isoniazid", "mutations", "uncertain") == {
        "mdr": ("resistant", "katG:c.-15C>T", None),
        "unlisted": ("wild type", None, "katG:c.-14G>A, katG:p.Lys30Arg"),
        "graded": ("wild type", None, "katG:p.Lys20Arg"),
        "no-promoter": ("unread", None, f"katG:c.-20_-11del{UPSTREAM['katG'][-20:-10]}"),
    }
    assert unusual("bedaquiline", "interpretation") == {
        "silent": ("resistant", "Assoc w R"),
        "cancelled": ("wild type", "Rv0678:p.Lys20* is cancelled by mmpL5:p.Lys30*"),
        "partly-cancelled": ("mixed", None),
    }
    assert unusual("MDR", "mutations") == {"mdr": ("resistant", "rpoB:p.Lys450Asn, katG:c.-15C>T")}
    assert {row["drug"]: row["uncertain"] for row in store.resistance()}["isoniazid"] == 3


def add_list(store, folder, *mutations):
    store.add_catalog(write_sheet(folder / "list.tsv", [("A", each) for each in mutations], ("drug", "mutation")))


def add_whos(store, folder, rows):
    columns = ("gene", "mutation", "drug", "FINAL CONFIDENCE GRADING")
    store.add_catalog(write_sheet(folder / "who.tsv", rows, columns))


def test_a_frameshift_that_is_half_of_a_combination_leaves_the_codons_behind_it_unread(store, tmp_path):
    add_list(store, tmp_path, "katG:frameshift & RT:K10N", "katG:K315T")
    shift = deletion(at("katG", 100), 1)
    load_calls(store, tmp_path, {"half": [shift], "both": [shift, substitution("RT", 10, "AAC")]})
    assert by_sample(store, "status", "sites_read") == {"half": ("unread", 2), "both": ("resistant", 3)}


def test_a_range_of_codons_does_not_change_what_a_deleted_gene_is(store, tmp_path):
    add_list(store, tmp_path, "katG:LoF")
    load_calls(store, tmp_path, LOSSES | {"in-frame": [deletion(at("katG", 101), 60)]})
    found = by_sample(store, "mutations", codons="katG:90-120")
    assert {name for name, mutations in found.items() if mutations} == {"deleted", "shifted"}
    assert found["deleted"] == "katG:deletion"


def test_iupac_codes_do_not_leave_a_gene_unread_for_its_loss(store, tmp_path):
    add_list(store, tmp_path, "katG:LoF")
    cases = {
        "silent": ({20: "AAR"}, "wild type"),
        "missense": ({20: "ARA", 30: "AMA"}, "wild type"),
        "may-stop": ({20: "WAA"}, "mixed"),
        "gap": ({20: "ARA", 21: "NNN"}, "unread"),
    }
    load(store, tmp_path, {name: {"katG": changes} for name, (changes, _) in cases.items()})
    assert by_sample(store, "status") == {name: status for name, (_, status) in cases.items()}


def test_the_bases_of_an_unread_codon_are_shown(store, tmp_path):
    add_whos(store, tmp_path, WHO)
    load_calls(store, tmp_path, {"two": [(at("katG", 315), "A", "G", 0.55), (at("katG", 315) + 1, "A", "C", 0.45)]})
    shown = "katG:c.943A>G (55%), katG:c.944A>C (45%)"
    assert by_sample(store, "status", "uncertain", drug="isoniazid") == {"two": ("unread", shown)}


def test_whos_additional_rules_know_the_drugs_abbreviations(store, tmp_path):
    short = {"rifampicin": "RIF", "isoniazid": "Isoniazid (INH)", "bedaquiline": "BDQ"}
    add_whos(store, tmp_path, [(gene, name, short[drug], grade) for gene, name, drug, grade in WHO])
    changes = {"rpoB": {430: "AAC"}, "katG": {315: "ACA"}, "Rv0678": {20: "TAA"}, "mmpL5": {30: "TAA"}}
    load(store, tmp_path, {"a": changes})
    resistant = {row["drug"]: row["resistant"] for row in store.resistance()}
    assert resistant == {"RIF": 1, "Isoniazid (INH)": 1, "BDQ": 0, "MDR": 1}


@pytest.mark.parametrize("name", ["katG:p.Lys315=", "katG:p.(Lys315=)", "katG:c.-15C>C", "katG:c.-15C="])
def test_a_listed_name_that_changes_nothing_is_refused(store, tmp_path, name):
    with pytest.raises(InputError, match=r"line 2: .* silent change in bases"):
        add_list(store, tmp_path, name)


def test_a_deleted_base_is_not_wild_type_where_the_references_is_listed(store, tmp_path):
    add_list(store, tmp_path, f"nt:{START['katG'] - 15}C")
    load_calls(store, tmp_path, {"has": [substitution("RT", 10, "AAC")], "lacks": [deletion(START["katG"] - 20, 10)]})
    assert by_sample(store, "status") == {"has": "resistant", "lacks": "unread"}
