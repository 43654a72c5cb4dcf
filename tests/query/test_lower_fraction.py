"""What a question about rare alleles needs before it calls one absent: on planted truths, and against the twin."""

import random
from itertools import product

import pytest

import mutstore
from mutstore.genome.pieces import Layer, unpack_doubts
from mutstore.query.sources.index import building
from mutstore.query.sources.index.index import index_of
from mutstore.query.sources.min_depth import apply_min_depth
from mutstore.query.variants import variant_name
from mutstore.store.pieces import read_piece
from mutstore.web.queries.cql_statements import frequency_statements
from tests.builders import counts, mutated, new_store, run, write_fasta, write_sheet
from tests.needs import real_data
from tests.query.brute_force import Twin
from tests.query.paths import by_both, keyed
from tests.query.simulated import write_genes
from tests.reads.building import read_of, write_bam

pytestmark = pytest.mark.long_on_cassandra

SENSE = sorted({"".join(codon) for codon in product("ACGT", repeat=3)} - {"TAA", "TAG", "TGA"})
CODONS = random.Random(1).choices(SENSE, k=200)
CODONS[48:51], CODONS[78:81] = ["CGT", "AAA", "CGC"], ["GAT", "CCG", "TTC"]
GENOME = "".join(CODONS)
CONTIGS, GENES = {"c": GENOME, "d": GENOME[::-1][:40]}, {"G": ("c", 1, 600, "+")}
BASE, RESIDUE, DELETION = "c:A150C", "G:K50N", "G:P80-"
RARE = {"min_fraction": 0.05}
RAISED = "For `min_fraction=0.05`, a site is read from depth 100. `min_depth=` sets another."


def reads(depth, carriers=0, cigar="600M", changes=None):
    changed = [read_of(GENOME, 1, cigar, changes=changes, flag=16 * (n % 3 == 0)) for n in range(carriers)]
    return changed + [read_of(GENOME, 1, "600M")] * (depth - carriers)


def noisy_reads(seed, depth, changes=None):
    """With 4% wrong bases, and at every fifth base an indel in 6%."""
    chance, made = random.Random(seed), []
    for _ in range(depth):
        slips = [p for p in range(10, 590, 5) if chance.random() < 0.06]
        cigar, at = "", 0
        for position in slips:
            size, kind = chance.choice([(1, "D"), (1, "D"), (1, "D"), (3, "D"), (1, "I")])
            cigar, at = f"{cigar}{position - at}M{size}{kind}", position + size * (kind == "D")
        wrong = {p: "GTAC"["ACGT".index(GENOME[p - 1])] for p in range(1, 601) if chance.random() < 0.04}
        made.append(read_of(GENOME, 1, f"{cigar}{600 - at}M", "T" * len(slips), wrong | (changes or {})))
    return made


def filled(address, folder, samples):
    store = new_store(address, folder, CONTIGS, annotation=write_genes(folder, GENES))
    lengths = {name: len(bases) for name, bases in CONTIGS.items()}
    if samples:
        store.load([write_bam(folder / f"{name}.bam", lengths, own) for name, own in samples.items()], workers=1)
    add_catalog(store, folder, RESIDUE)
    return store


def add_catalog(store, folder, *mutations):
    rows = [(name if len(mutations) > 1 else "drug", name) for name in mutations]
    store.add_catalog(write_sheet(folder / "list.tsv", rows, ("drug", "mutation")), replace=True)


def add_others(store, folder):
    """A carrier and a non-carrier from a VCF of depth 20, and a consensus."""
    lines = [
        "##fileformat=VCFv4.2",
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tvcf_carrier\tvcf_other",
        "c\t150\t.\tA\tC\t.\t.\t.\tGT:DP\t1:20\t0:20",
    ]
    (folder / "calls.vcf").write_text("\n".join(lines) + "\n")
    store.load(
        folder / "calls.vcf",
        write_fasta(folder / "consensus.fasta", {"consensus": mutated(genome=GENOME)}),
        assume_covered=True,
        workers=1,
    )


@pytest.fixture(scope="module")
def planted(new_address, tmp_path_factory):
    samples = {
        "deep_minority": reads(100, 9, changes={150: "C"}),
        "deep_pure": reads(100),
        "shallow_carrier": reads(99, 99, changes={150: "C"}),
        "shallow_pure": reads(19),
    }
    with filled(new_address(), folder := tmp_path_factory.mktemp("planted"), samples) as store:
        add_others(store, folder)
        yield store


def statuses(store, **options):
    return {row["sample"]: row["status"] for row in store.resistance(per_sample=True, **options)}


@pytest.mark.parametrize("name", [BASE, RESIDUE, f"{BASE} & {RESIDUE}"])
def test_the_depth_rises_as_the_fraction_falls(planted, name):
    assert counts(planted, name) == {"all": (2, 7, 7, 1)}
    assert counts(planted, name, **RARE) == counts(planted, name, index=False, **RARE) == {"all": (2, 5, 7, 0)}
    assert counts(planted, name, min_fraction=0.0506) == {"all": (3, 6, 7, 0)}  # from depth 99
    assert counts(planted, name, min_fraction=0.049) == {"all": (1, 3, 7, 0)}
    assert counts(planted, name, min_depth=10, **RARE) == {"all": (3, 7, 7, 0)}
    assert counts(planted, name, min_depth=50, **RARE) == {"all": (2, 5, 7, 0)}  # this one binds the VCF's call too
    assert counts(planted, name, include_mixed=True) == {"all": (3, 7, 7, 1)}


def test_every_answer_uses_that_depth_and_says_so(planted, tmp_path):
    sides = {"a": "sample=deep_minority", "b": "sample!=deep_minority"}
    tables = [
        planted.frequency(BASE, **RARE),
        listed := planted.mutations(**RARE),
        compared := planted.compare(min_count=1, **sides, **RARE),
        planted.resistance(report=tmp_path / "report.html", **RARE),
        followed := planted.trajectory(BASE, **RARE),
        covered := planted.depth("c:150-150", by="all", **RARE),
    ]
    explained, of_vcf = planted.explain(RESIDUE, **RARE), planted.export_vcf(tmp_path / "all.vcf", **RARE)
    for notes in [*(table.notes for table in tables), explained["notes"], of_vcf]:
        assert notes[notes.index(RAISED) + 1].startswith("3 samples from VCF, iVar or a consensus could not be held")
    assert keyed(listed) == {(BASE,): (2, 5)}
    assert [(row["count_b"], row["covered_b"]) for row in compared] == [(1, 4)]
    assert {row["sample"] for row in followed if row["status"] == "unread"} == {"shallow_carrier", "shallow_pure"}
    assert [row["covered"] for row in covered] == [5]
    assert explained["codons"][0]["samples"] == {"read": 5, "ambiguous": 0, "unread": 2}
    genotypes = (tmp_path / "all.vcf").read_text().splitlines()[-1].split("\t")[9:]
    assert "".join(cell[0] for cell in genotypes) == "010..10"
    assert "A site is read from depth 100" in (tmp_path / "report.html").read_text()
    chosen = planted.samples(where=RESIDUE, **RARE)
    assert [row["sample"] for row in chosen] == ["deep_minority", "vcf_carrier"]
    assert f"In `where=`: {RAISED}" in chosen.notes
    assert frequency_statements(planted._snapshot(), BASE, planted._asked(**RARE)[1], None) is None


def test_listings_lose_no_call(planted):
    for amino_acids in (False, True):
        rows = list(planted.export(amino_acids=amino_acids, **RARE))
        assert [row["sample"] for row in rows] == ["deep_minority", "shallow_carrier", "vcf_carrier"]
    assert [row["status"] for row in planted.trajectory(samples="shallow_carrier")] == ["present"]


def test_resistance_names_the_findings_that_it_does_not_count(planted):
    found = statuses(planted, **RARE)
    assert [found[name] for name in ("deep_minority", "deep_pure", "shallow_carrier", "shallow_pure")] == [
        "resistant", "wild type", "unread", "unread",
    ]  # fmt: skip
    assert planted.resistance(**RARE).notes[-1] == (
        "Not counted: listed mutations at a depth under 100, in 1 sample: shallow_carrier (G:K50N). "
        "To count them, give `min_depth=10`."
    )
    assert statuses(planted, min_depth=10, **RARE)["shallow_carrier"] == "resistant"


def test_an_indel_that_too_few_reads_span_is_not_wild_type(tmp_path):
    """Every base is deep enough."""
    abutting = [read_of(GENOME, 1, "239M"), read_of(GENOME, 240, "361M")] * 100
    with filled(tmp_path / "a.db", tmp_path, {"s": reads(40, 20, "237M3D360M") + abutting}) as store:
        add_catalog(store, tmp_path, DELETION)
        assert counts(store, DELETION) == {"all": (1, 1, 1, 0)}
        assert counts(store, DELETION, **RARE) == {"all": (0, 0, 1, 0)}
        assert statuses(store, **RARE) == {"s": "unread"}
        assert "s (G:P80-)" in store.resistance(**RARE).notes[-1]


def test_a_store_without_reads_keeps_its_slices_its_cql_and_one_index(tmp_path, monkeypatch):
    monkeypatch.setenv("MUTSTORE_CACHE", str(tmp_path / "cache"))
    with filled(tmp_path / "a.db", tmp_path, {}) as store:
        add_others(store, tmp_path)
        assert keyed(by_both(store, BASE, **RARE)) == {(BASE, "all"): (1, 3, 3, 0)}
        assert statuses(store, **RARE)["vcf_carrier"] == "resistant"
        assert "fraction >= 0.05" in frequency_statements(store._snapshot(), BASE, store._asked(**RARE)[1], None)[0]
    assert {folder.name for folder in (tmp_path / "cache").glob("index/*/*/*")} == {"assessed", "main"}


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    samples = {"pure": noisy_reads(1, 130), "carrier": noisy_reads(2, 104, {150: "C"}), "shallow": noisy_reads(3, 60)}
    folder = tmp_path_factory.mktemp("noisy")
    with filled(folder / "a.db", folder, samples) as store:
        add_others(store, folder)
        yield store, folder


def doubts_in(store, name):
    """Mutation -> fraction."""
    snapshot = store._snapshot()
    (record,) = snapshot.records([name])
    pieces = [read_piece(snapshot.store, record, piece) for piece in record.pieces if piece.layer is Layer.DOUBTS]
    return {call.mutation: call.fraction for piece in pieces for call in unpack_doubts(piece).on(piece.contig)}


@pytest.mark.parametrize("options", [RARE, {"min_fraction": 0.08}, {"min_fraction": 0.04, "min_depth": 10}, {}])
def test_noisy_reads_are_judged_as_by_brute_force(noisy, options):
    store, _ = noisy
    twin = Twin(store, CONTIGS, GENES)
    doubts = {name: doubts_in(store, name) for name in ("pure", "carrier", "shallow")}
    named = {
        name: {variant_name(store._snapshot(), mutation): fraction for mutation, fraction in own.items()}
        for name, own in doubts.items()
    }
    for name, own in named.items():
        twin.add_reads(name, {"c": [row["depth"] for row in store.depth("c", samples=name, type="bases")]}, own)
    names = sorted({*twin.alleles(), *(name for own in named.values() for name in own)})
    assert {name[:5] for name in names} > {"c:del", "ins_c"}
    names += [f"c:{position}." for position in range(1, 601, 7)]
    assert keyed(store.frequency(names, **options)) == twin.frequency(names, **options)
    assert keyed(store.mutations(min_frequency=0, **options)) == twin.mutations(0, **options)


def test_a_doubt_leaves_its_codon_unread_from_its_fraction_down(noisy):
    store, _ = noisy
    doubts = doubts_in(store, "pure")
    highest = max((mutation for mutation in doubts if mutation.kind.name == "MUT"), key=doubts.get)
    site, fraction = f"G:{(highest.position + 2) // 3}", doubts[highest]
    for options, covered in (({"min_fraction": fraction}, 0), ({"min_fraction": 0.3}, 1), ({}, 1)):
        for depth in (None, 10):
            assert counts(store, site, where="sample=pure", min_depth=depth, **options)["all"] == (0, covered, 1, 0)
    # The carrier's codon has doubts too, but also a call.
    assert {148, 149} & {mutation.position for mutation in doubts_in(store, "carrier")}
    assert statuses(store, min_fraction=0.03, min_depth=10)["carrier"] == "resistant"


def test_a_doubted_frameshift_is_not_absent_though_its_codon_is_read(noisy):
    store, folder = noisy
    doubts, asked = doubts_in(store, "pure"), {"where": "sample=pure", "min_fraction": 0.05}
    shifts = [m for m, fraction in doubts.items() if m.deleted == 1 and fraction >= 0.05]
    names = {store.explain(f"c:del_{m.position}")["effects"][0]["changes"][0] for m in shifts[:8]}
    read = [name for name in sorted(names) if counts(store, f"G:{name[3:-2]}", **asked)["all"][1]]
    assert read
    assert {row["covered"] for row in store.frequency(read, **asked)} == {0}
    assert {row["status"] for row in store.trajectory(read, **asked)} == {"unread"}
    add_catalog(store, folder, RESIDUE, *read)
    assert {row["status"] for row in store.resistance(per_sample=True, **asked) if row["drug"] in read} == {"unread"}
    add_catalog(store, folder, RESIDUE)


def test_few_variants_of_the_index_are_kept_and_verify_checks_them(tmp_path, monkeypatch):
    monkeypatch.setenv("MUTSTORE_CACHE", str(tmp_path / "cache"))
    with filled(tmp_path / "a.db", tmp_path, {"s": noisy_reads(1, 130)}) as store:
        for fraction, depth in product((0.04, 0.05, 0.06), (None, 10, 50)):
            for amino_acids in (False, True):
                store.mutations(min_fraction=fraction, min_depth=depth, amino_acids=amino_acids)
        assert len(list((tmp_path / "cache").rglob("depth-*"))) == 4
        assert len({key.threshold for key in index_of(store._snapshot())._shards}) == 4
        assert list(store.verify()) == []
        with monkeypatch.context() as patch:
            patch.setattr(
                building, "apply_min_depth", lambda snapshot, record, *_: apply_min_depth(snapshot, record, None)
            )
            store.mutations(min_fraction=0.045)
        assert [row["place"] for row in store.verify()] == ["query index"]


@pytest.mark.long
def test_one_real_read_of_nineteen_is_no_evidence(tmp_path):
    """It lacks 48 bases, which only 19 reads span. The listed codon itself is over 350 deep."""
    folder, address = real_data("sars2-illumina-amplicon"), tmp_path / "a.db"
    genes, bam = real_data("sars2-genbank/annotation.ncbi.gff3"), folder / "example.trimmed.unsorted.bam"
    with mutstore.init(address, reference=folder / "NC_045512.2.fas", annotation=genes) as store:
        store.load(bam, sample="tested", workers=1)
        store.load(bam, sample="raw", raw_counts=True, workers=1)
        add_catalog(store, tmp_path, "nsp5:P168del")
        assert statuses(store, min_depth=10, **RARE) == {"raw": "resistant", "tested": "wild type"}
        assert statuses(store, **RARE) == {"raw": "unread", "tested": "wild type"}
        (row,) = store.trajectory("nsp5:P168del", samples="tested", **RARE)
        assert (row["status"], row["depth"]) == ("absent", 359)
    notes = run("resistance", "--min-fraction", 0.05, "--store", address).stderr
    assert "a site is read from depth 100. --min-depth sets another" in notes
    assert "in 1 sample: raw (nsp5:P168-" in notes
