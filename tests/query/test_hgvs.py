"""HGVS names in questions: which samples each one finds, and which it leaves unread."""

import pytest
from Bio.Seq import reverse_complement

import mutstore
from mutstore.errors import UsageError
from tests.builders import write_fasta

#         M   K   K   K   A   L   Q   F   M   D   Q   N   P   G   S   T   W   *
CODING = "GTG AAA AAA AAG GCT CTG CAA TTC ATG GAC CAG AAC CCG GGT TCG ACC TGG TAA".replace(" ", "")
UPSTREAM, DOWNSTREAM = "TGCATCGGATCCTAGCTTGCAGCCTGAGGC", "CATGCTAGTCCGATCAGTAGCGATTAACGT"
RNA = "GGATTCAGCAAAATCGTTCA"
GENOME = UPSTREAM + CODING + DOWNSTREAM + RNA + "CTGACTGATC"


def changed(first, last, new):
    """The allele that replaces c.first to c.last, as a VCF would have it on the forward strand."""
    start = len(UPSTREAM) + first - 1
    return start, GENOME[start - 1 : len(UPSTREAM) + last], GENOME[start - 1] + new


ALLELES = {
    "wild": [],
    "promoter": [changed(-14, -14, "T")],
    "other_start": [changed(1, 1, "A")],
    "no_start": [changed(3, 3, "A")],
    "cut_start": [changed(-2, 2, "")],
    "one_lysine": [changed(4, 6, "")],
    "two_lysines": [changed(4, 9, "")],
    "slipped": [changed(4, 4, "")],
    "shifted": [changed(20, 20, "")],
    "delins": [changed(21, 29, "")],
    "longer": [changed(18, 29, "")],
    "dup": [changed(25, 24, "TTC")],
    "two_bases": [changed(34, 35, "GT")],
    "complex": [changed(37, 39, "TA")],
    "read_through": [changed(52, 52, "C")],
    "rna": [(len(UPSTREAM + CODING + DOWNSTREAM) + 3, "A", "G")],
}


@pytest.fixture(scope="module", params=["+", "-"])
def store(request, tmp_path_factory):
    folder, strand, length = tmp_path_factory.mktemp("hgvs"), request.param, len(GENOME)

    def row(kind, start, bases, tags):
        stop = start + len(bases) - 1
        span = (start, stop) if strand == "+" else (length + 1 - stop, length + 1 - start)
        return f"c\t.\t{kind}\t{span[0]}\t{span[1]}\t.\t{strand}\t0\t{tags}\n"

    genome = GENOME if strand == "+" else reverse_complement(GENOME)
    (folder / "genes.gff3").write_text(
        row("CDS", len(UPSTREAM) + 1, CODING, "Name=abc;locus_tag=Rv1;transl_table=11")
        + row("rRNA", GENOME.index(RNA) + 1, RNA, "Name=rrs")
    )
    records = []
    for name, alleles in ALLELES.items():
        for position, ref, alt in alleles:
            if strand == "-":
                position, ref, alt = length + 2 - position - len(ref), reverse_complement(ref), reverse_complement(alt)
            genotypes = "\t".join("1" if other == name else "0" for other in ALLELES)
            records.append((position, f"c\t{position}\t.\t{ref}\t{alt}\t.\t.\t.\tGT\t{genotypes}\n"))
    header = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t" + "\t".join(ALLELES)
    (folder / "calls.vcf").write_text(header + "\n" + "".join(line for _, line in sorted(records)))
    files = {"reference": write_fasta(folder / "reference.fasta", {"c": genome}), "annotation": folder / "genes.gff3"}
    with mutstore.init(folder / "store.db", **files) as opened:
        opened.load(folder / "calls.vcf")
        yield opened


def carriers(store, query):
    return {row["sample"] for row in store.samples(where=query)}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("abc:c.-15C>T", "promoter"),
        ("Rv1_c.-15C>T | rrs n.3A>G", "promoter rna"),
        ("rrs:n.3A>G & !abc:p.Met1?", "rna"),
        ("(abc:c.1G>A)", "other_start"),
        ("abc:p.Met1?", "no_start cut_start"),
        ("abc:p.Val1?", "no_start cut_start"),
        ("abc:M1V", "no_start"),
        ("abc:p.Lys4del", "one_lysine"),
        ("abc:p.Lys2del", "one_lysine"),
        ("abc:p.(Lys3_Lys4del)", "two_lysines"),
        ("abc:c.9_11del", "one_lysine"),
        ("abc:c.11delA", "slipped"),
        ("abc:p.Lys4fs", "slipped"),
        ("abc:p.Lys2fs", ""),
        ("abc:p.Lys4ArgfsTer20 or abc:p.Lys4Glyfs", ""),
        ("abc:p.Gln7HisfsTer20", ""),
        ("abc:p.Q7Hfs", "shifted"),
        ("abc:p.Gln7_Asp10delinsHis", "delins"),
        ("abc:p.Gln7_Asp10del", "longer"),
        ("abc:p.Phe8_Met9del", ""),
        ("abc:p.Phe8dup and abc:c.22_24dupTTC", "dup"),
        ("abc:p.Gln7_Phe8insPhe", "dup"),
        ("abc:c.34_35delinsGT", "two_bases"),
        ("[2-of: abc:c.34A>G, abc:p.Asn12Val]", "two_bases"),
        ("abc:c.37_39delCCGinsTA", "complex"),
        ("abc:c.37_39delCCGinsTT", ""),
        ("abc:p.Ter18Glnext*?", "read_through"),
        ("abc:p.Ter18ext*?", "read_through"),
    ],
)
def test_a_name_finds_its_samples_on_either_strand(store, query, expected):
    assert carriers(store, query) == set(expected.split())


def test_another_start_codon_is_no_change(store):
    assert store.show("other_start")["amino_acids"] == []
    assert "other_start" in carriers(store, "abc:p.Met1=")


def test_a_codon_behind_a_frameshift_does_not_rule_out_a_name(store):
    (row,) = store.frequency("abc:p.Gln7_Asp10delinsHis")
    assert (row["mutation"], row["count"]) == ("abc:p.Gln7_Asp10delinsHis", 1)
    assert row["total"] - row["covered"] == len(["slipped", "shifted"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("abc:c.1A>T", "abc has G at 1, not A"),
        ("abc:c.4_6delAA", "3 bases long"),
        ("abc:p.Ser5Leu", "abc has Ala at 5, not Ser"),
        ("abc:p.Ala5?", "only a start codon"),
        ("abc:p.Ala5_Gln7insGly", "neighbouring residues"),
        ("abc:c.5_7insA", "neighbouring bases"),
        ("abc:c.55A>G", r"bases 1-54\. Those after it are \*1"),
        ("abc:c.-31A>G", "lies off c"),
        ("abc:c.5+1A>G", "no intron"),
        ("abc:n.1G>A", "numbered with c"),
        ("rrs:p.Gly1Ala", "makes no protein"),
        ("rrz:n.3A>G", "Did you mean rrs"),
        ("abc:p.Ter18delins???", "cannot read the change"),
    ],
)
def test_a_name_that_does_not_fit_is_refused(store, name, message):
    with pytest.raises(UsageError, match=message):
        store.frequency(name)


def exported(store, sample, **options):
    return [row["hgvs"] for row in store.export(where=f"sample={sample}", **options)]


def test_export_names_bases_and_residues(store):
    assert exported(store, "rna") == ["rrs:n.3A>G"]
    assert exported(store, "slipped")[0].split() == ["abc:c.11delA", "rrs:n.-74delA"]
    assert exported(store, "slipped", amino_acids=True) == ["abc:p.Lys4fs"]
    assert exported(store, "delins", amino_acids=True) == ["abc:p.Gln7_Asp10delinsHis"] * 4
    assert exported(store, "no_start", amino_acids=True) == ["abc:p.Met1?"]


def test_every_exported_name_finds_its_sample(store):
    for row in [*store.export(), *store.export(amino_acids=True)]:
        for name in row["hgvs"].split():
            assert row["sample"] in carriers(store, name), name


def test_a_vcf_has_the_names_as_info(store, tmp_path):
    store.export_vcf(tmp_path / "calls.vcf", where="sample=other_start")
    info = (tmp_path / "calls.vcf").read_text().splitlines()[-1].split("\t")[7]
    assert info == "HGVS=abc:c.1G>A,abc:p.Met1%3D,rrs:n.-84G>A"


def test_explain_gives_and_takes_names(store):
    assert store.explain("abc:c.52T>C")["hgvs"] == ["abc:c.52T>C", "abc:p.Ter18Glnext*?", "rrs:n.-33T>C"]
    answer = store.explain("abc:N12D")
    assert (answer["hgvs"], answer["spellings"][0]["hgvs"]) == (["abc:p.Asn12Asp"], "abc:c.34A>G")
    assert store.explain("abc:p.Lys4del")["parts"] == ["abc:K2-"]
    assert store.explain("abc:c.34_35delinsGT")["hgvs"][:2] == ["abc:c.34_35delAAinsGT", "abc:p.Asn12Val"]
    assert "lies in rrs, which makes no protein" in store.explain("rrs:n.3A>G")["notes"][0]


def test_a_trajectory_follows_the_alleles_behind_a_name(store):
    table = store.trajectory("abc:p.Lys4fs")
    assert [row["sample"] for row in table if row["status"] == "present"] == ["slipped"]
    assert "abc:p.Lys4fs is followed as del_" in table.notes[0]
    assert not store.trajectory("abc:p.Lys2fs")


def test_info_lists_non_coding_genes(store):
    assert store.info()["non_coding_genes"] == {"rrs": len(RNA)}
