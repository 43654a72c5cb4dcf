"""Annotations from GFF3 and GenBank, with Biopython's own extraction and translation as the judge."""

import gzip
import random
from itertools import product

import pytest
from Bio import SeqIO
from Bio.Data.CodonTable import unambiguous_dna_by_id
from Bio.Seq import Seq
from Bio.SeqFeature import Location, SeqFeature
from Bio.SeqRecord import SeqRecord

import mutstore
from mutstore.errors import InputError, UsageError
from mutstore.formats.annotation.reader import read_annotation_file
from mutstore.formats.fasta import read_fasta
from mutstore.genome.protein_notation import parse_variant
from mutstore.genome.reference import Reference
from tests.builders import counts, mutated, run, write_fasta
from tests.needs import real_data

CODONS = ["".join(bases) for bases in product("ACGT", repeat=3)]


def coding(codons, seed, table=1):
    code = unambiguous_dna_by_id[table]
    sense = [codon for codon in CODONS if codon not in code.stop_codons]
    return "ATG" + "".join(random.Random(seed).choices(sense, k=codons - 2)) + "TAA"


def reverse(bases):
    return str(Seq(bases).reverse_complement())


# pol is 11-610 and env, on the other strand, 621-1220.
GENOME = "C" * 10 + coding(200, 1) + "C" * 10 + reverse(coding(200, 2)) + "C" * 10
POL, ENV = str(Seq(GENOME[10:610]).translate()), str(Seq(reverse(GENOME[620:1220])).translate())
REFERENCE = Reference.from_sequences({"virus": GENOME}, {"chrV": "virus"})


def row(start=11, stop=610, tags="Name=pol", kind="CDS", strand="+", phase=0, contig="virus"):
    return f"{contig}\t.\t{kind}\t{start}\t{stop}\t.\t{strand}\t{phase}\t{tags}\n"


def peptide(start, stop, tags, **options):
    return row(start, stop, tags, "mature_protein_region_of_CDS", **options)


ENV_ROW = row(621, 1220, "Name=env", strand="-")


def genbank(features, bases=GENOME, name="virus", topology="linear"):
    """Features are (type, location, qualifiers)."""
    record = SeqRecord(Seq(bases), name, name.split(".")[0], annotations={"molecule_type": "DNA", "topology": topology})
    record.features = [
        SeqFeature(Location.fromstring(place), kind, qualifiers=qualifiers) for kind, place, qualifiers in features
    ]
    return record.format("genbank")


def proteins(annotation):
    return {
        protein.name: "".join(annotation.residue(protein, codon + 1) for codon in range(protein.length))
        for protein in annotation.proteins
    }


@pytest.fixture
def read(tmp_path):
    def read_text(text, reference=REFERENCE):
        (tmp_path / "genes").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_annotation_file(tmp_path / "genes", reference)

    return read_text


def random_gene(chance):
    """A circular contig, and the parts of its CDS as read, with the table and the bases to skip."""
    table, phase = chance.choice([1, 2, 4, 11]), chance.choice([0, 0, 1, 2])
    spliced = "G" * phase + coding(chance.randint(20, 60), chance.random(), table)
    cuts = [0, *sorted(chance.sample(range(1, len(spliced)), chance.randint(0, 3))), len(spliced)]
    bases, parts = "C" * 100, []
    for first, last in zip(cuts, cuts[1:], strict=False):  # noqa: RUF007
        slips = first and spliced[first] == bases[-1]
        bases = bases[:-1] if slips else bases + "T" * chance.randint(0, 9)
        parts.append((len(bases) + 1, len(bases) + last - first))
        bases += spliced[first:last]
    strand = chance.choice("+-")
    if strand == "-":
        bases, parts = reverse(bases), [(len(bases) + 1 - stop, len(bases) + 1 - start) for start, stop in parts]
    turn = chance.choice([0, chance.randrange(len(bases))])
    return bases[-turn:] + bases[:-turn], [(start + turn, stop + turn) for start, stop in parts], strand, table, phase


@pytest.mark.parametrize("seed", range(4))
def test_both_formats_spell_what_biopython_extracts(read, seed):
    chance, contigs, expected, rows, records = random.Random(seed), {}, {}, [], []
    for number in range(40):
        bases, parts, strand, table, phase = random_gene(chance)
        contig, name, size = f"c{number}", f"g{number}", len(bases)
        places = []
        for start, stop in parts:
            halves = [(start, min(stop, size)), (max(start - size, 1), stop - size)]
            places += [f"{a}..{b}" for a, b in halves[:: 1 if strand == "+" else -1] if a <= b]
        places = [place if strand == "+" else f"complement({place})" for place in places]
        place = f"join({','.join(places)})" if places[1:] else places[0]
        expected[name] = str(Location.fromstring(place).extract(Seq(bases))[phase:].translate(table))
        qualifiers = {"gene": name, "transl_table": table, "codon_start": phase + 1, "translation": expected[name][:-1]}
        contigs[contig] = bases
        records.append(genbank([("CDS", place, qualifiers)], bases, contig, "circular"))
        rows.append(row(1, size, "Is_circular=true", "region", contig=contig))
        tags = f"ID={name};transl_table={table}"
        rows += [row(*part, tags, "CDS", strand, 0 if n else phase, contig) for n, part in enumerate(parts)]
    chance.shuffle(rows)
    for text in ("".join(rows), "".join(records)):
        annotation, notes = read(text, Reference.from_sequences(contigs))
        assert (proteins(annotation), notes) == (expected, [])


CLEAN = row() + ENV_ROW
SPELLINGS = {
    "windows": ("\ufeff" + CLEAN).replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "spaces": CLEAN.replace("\t", "  "),
    "title": "Gene map of strain 2\nseqid\tsource\ttype\tstart\tend\n\n" + CLEAN + "\t\t\t\n",
    "spreadsheet": CLEAN.replace("Name=pol", '"ID=1;Name=pol"\t\t'),
    "case": CLEAN.replace("CDS", "cds").replace("Name", "name"),
    "alias": CLEAN.replace("virus", "chrV"),
    "escapes": CLEAN.replace("virus", "vir%75s").replace("pol", "p%6Fl"),
    "gene map": CLEAN.replace("virus", ".").replace("CDS", "gene").replace("Name", " gene_name"),
    "bare names": CLEAN.replace("Name=", ""),
    "editor's names": CLEAN.replace("pol", "pol CDS"),
    "sequence": f"##sequence-region virus 1 1230\n{CLEAN}##FASTA\n>virus x\n{GENOME[:70].lower()}\n{GENOME[70:]}\n",
    "no strand": CLEAN.replace("+", "."),
    "twice": CLEAN + CLEAN,
    "genbank": genbank([("CDS", "11..610", {"gene": "pol"}), ("CDS", "complement(621..1220)", {"label": "env"})]),
}
SPELLINGS["genbank from windows"] = gzip.compress(("\ufeff" + SPELLINGS["genbank"]).replace("\n", "\r\n").encode())
SPELLINGS["genbank under another name"] = SPELLINGS["genbank"].replace("virus", "AB123")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_is_the_same_annotation(read, spelling):
    annotation, notes = read(SPELLINGS[spelling])
    assert (proteins(annotation), notes) == ({"pol": POL, "env": ENV}, [])
    assert annotation.digest == read(CLEAN)[0].digest


@pytest.mark.parametrize(
    "tags",
    [("ID=a;Parent=t", "ID=b;Parent=t"), ("Parent=t,u", "Parent=t,u"), ('gene_id "pol"; transcript_id "x";',) * 2],
)
def test_the_rows_of_a_transcript_are_joined(read, tags):
    above = row(5, 615, "ID=g;Name=pol", "gene") + "".join(row(5, 615, f"ID={t};Parent=g", "mRNA") for t in "tu")
    annotation, _ = read(above + row(200, 610, tags[0]) + row(11, 100, tags[1]))
    assert proteins(annotation) == {"pol": POL[:30] + POL[63:]}


def test_rows_cut_at_the_origin_are_joined_across_it(read):
    reference = Reference.from_sequences({"virus": GENOME[110:] + GENOME[:110]})
    rows = row(1, 500, "ID=pol") + row(1131, 1230, "ID=pol")
    assert proteins(read(row(1, 1230, "Is_circular=true", "region") + rows, reference)[0]) == {"pol": POL}
    with pytest.raises(InputError, match="Is_circular=true"):
        read(rows, reference)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (row(12, 600, "ID=a;partial=true", phase=2), POL[1:196]),
        (row(11, 600, "ID=a;partial=01"), POL[:196]),
        (row(631, 1219, "ID=a;start_range=.,631;end_range=1219,.", strand="-", phase=2), ENV[1:196]),
        (genbank([("CDS", "<12..>600", {"gene": "a", "codon_start": 3})]), POL[1:196]),
        (genbank([("CDS", "complement(<631..1220)", {"gene": "a"})]), ENV[:196]),
        (genbank([("CDS", "11..608", {"gene": "a", "transl_except": "(pos:608,aa:TERM)"})]), POL[:199]),
    ],
    ids=range(6),
)
def test_a_partial_cds_has_its_whole_codons(read, text, expected):
    assert proteins(read(text)[0]) == {"a": expected}


def test_peptides_have_their_own_numbering_and_appear_once(read):
    features = [
        ("CDS", "11..310", {"gene": "big", "product": "p1 polyprotein"}),
        ("mat_peptide", "41..100", {"gene": "big", "product": "leader protein", "note": "nsp1_x; in both"}),
        ("CDS", "11..610", {"gene": "big", "product": "big polyprotein"}),
        ("mat_peptide", "41..100", {"gene": "big", "product": "leader protein", "note": "nsp1_x; in both"}),
        ("mat_peptide", "101..>402", {"gene": "big", "product": "nonstructural protein NS4A"}),
        ("CDS", "complement(621..1220)", {"product": "coat, 5' part", "locus_tag": "V_2"}),
        ("mat_peptide", "complement(624..1190)", {}),
    ]
    annotation, notes = read(genbank(features))
    assert proteins(annotation) == {
        "big": POL,
        "p1": POL[:100],
        "V_2": ENV,
        "nsp1": POL[10:30],
        "NS4A": POL[30:130],
        "V_2_11-199": ENV[10:199],
    }
    assert [annotation.require(alias).name for alias in ("leader", "COAT_5_part")] == ["nsp1", "V_2"]
    assert annotation.require("nsp1").gene.name == "big"
    assert notes == ["Proteins that share a name are told apart: big (p1, big)."]


def test_a_name_that_several_share_goes_to_none_of_equal_claim(read):
    rows = row(11, 310, "gene=pol;product=PR") + row(311, 610, "gene=pol;product=reverse transcriptase")
    annotation, _ = read(rows + row(621, 1220, "Name=env;Alias=virus,gp160", strand="-"))
    assert list(proteins(annotation)) == ["PR", "reverse_transcriptase", "env"]
    assert (annotation.find("pol"), annotation.require("env").aliases) == (None, ("gp160",))


def test_a_lone_stop_is_a_note_and_a_declared_one_is_not(read):
    reference = Reference.from_sequences({"virus": GENOME[:40] + "TGA" + GENOME[43:]})
    annotation, (note,) = read(row(), reference)
    assert proteins(annotation)["pol"] == POL[:10] + "*" + POL[11:]
    assert "pol at virus:11-610 (codon 11)" in note
    assert read(row(tags="Name=pol;transl_except=(pos:41..43%2Caa:Sec)"), reference)[1] == []


def test_what_cannot_be_translated_is_left_out_with_a_note(read):
    rows = [
        row(12, 500, "Name=relic;pseudo=true"),
        row(12, 501, "Name=edited;exception=RNA editing"),
        row(11, 40, "ID=trans") + row(621, 650, "ID=trans", strand="-"),
        row(700, 800, "Name=bare", "gene"),
    ]
    annotation, notes = read(row() + "".join(rows))
    assert list(proteins(annotation)) == ["pol"]
    assert sorted(note.split(": ")[1].split()[0] for note in notes) == ["bare", "edited", "relic", "trans"]


POL_RECORD = genbank([("CDS", "11..610", {"gene": "pol", "translation": POL[:-1]})])
BROKEN = [
    (row(contig="other"), "line 1: contig other is not in the reference, which has virus.*other=virus"),
    (row(11, 1300), "line 1: pol at virus:11-1300 runs past the end.*1,230 bases"),
    ("##sequence-region virus 1 1229\n" + row(), "line 1: virus has 1,229 bases here, but 1,230 in the reference"),
    (f"{row()}##FASTA\n>virus\nA{GENOME[1:]}", "virus has A at 1 here, but C in the reference"),
    (row(11, 609), "line 1: pol .* 599 bases, which is not a multiple of three.* end at 607 or 610"),
    (row(622, 1220, strand="-"), "end at 624 or 621"),
    (row(10, 609), r"line 1: pol .* stop codons inside it.*none if \+1 is added"),
    (row(strand="-"), r"none on the \+ strand"),
    (row(tags="Name=pol;transl_table=2"), "none with transl_table=1"),
    (row(tags="Name=pol;transl_table=7"), "transl_table=7. The tables are 1, 2"),
    (row() + ENV_ROW.replace("env", "POL"), "same name, pol, as the one on line 2"),
    (row(tags="ID=a;Name=x") + row(20, 40, "ID=a;Name=y"), "line 2: this row has the ID of line 1 but another Name"),
    (row(kind="exon"), "no CDS"),
    ("", "no line is a feature"),
    (f">virus\n{GENOME}\n", "no line is a feature"),
    (row(610, 11), "line 1: pol .* has its start 610 after its end 11"),
    (row(0), "line 1: pol .* starts at 0, but positions count from 1"),
    (row("x") + ENV_ROW, "line 1: columns 4 and 5"),
    (row(strand="f"), "line 1: the strand"),
    (row(phase=3), "line 1: the phase"),
    (row(11, 12), "shorter than a codon"),
    (row().replace("\t", ","), "line 1: expected the 9 columns"),
    (POL_RECORD.replace(POL[:9], POL[:4] + "UU" + POL[6:9]), f"pol .* has U at codon 5 .* reference spells {POL[4]}"),
    (POL_RECORD.replace("11..610", "11..310"), "translation of 199 residues, but its bases spell 100"),
    (POL_RECORD.replace("11..610", "11 to 610"), "the CDS pol of virus has a location that cannot be read"),
    (POL_RECORD[:-200], "record 1 is truncated"),
    (POL_RECORD[:400], "record 1 is truncated"),
    (genbank([("CDS", "11..610", {})], GENOME + "A"), "virus has 1,231 bases here, but 1,230"),
    (genbank([("CDS", "11..610", {"codon_start": 0})]), "must be 1, 2 or 3"),
]


@pytest.mark.parametrize(("text", "message"), BROKEN, ids=range(len(BROKEN)))
def test_a_broken_annotation_is_refused_with_the_right_value(read, text, message):
    with pytest.raises(InputError, match=f"genes.*{message}"):
        read(text)


def test_two_genes_under_one_id_are_refused(read):
    reference = Reference.from_sequences({"virus": "C" + coding(20, 1) + "CC" + coding(20, 2) + "C"})
    with pytest.raises(InputError, match="joins two whole genes"):
        read(row(2, 61, "ID=a") + row(64, 123, "ID=a"), reference)


def test_a_genbank_file_is_enough_for_init(tmp_path):
    path, address = tmp_path / "virus.gb", tmp_path / "store.db"
    path.write_text(POL_RECORD + genbank([("CDS", "1..60", {"gene": "ns"})], coding(20, 3), "AB000002.1"))
    for _ in range(2):
        run("init", "--annotation", path, "--store", address)
    with mutstore.init(address, annotation=path) as store:
        store.load(write_fasta(tmp_path / "s.fasta", {"s": mutated(genome=GENOME, letters={13: "A"})}))
        assert list(counts(store, "pol:M1I").values()) == [(1, 1, 1, 0)]
        assert store._snapshot().annotation.require("ns").gene.contig == "AB000002.1"


def test_init_needs_a_sequence_but_no_genes(tmp_path):
    path, address = tmp_path / "virus.gb", tmp_path / "store.db"
    path.write_text(POL_RECORD.partition("ORIGIN")[0] + "CONTIG      join(AB1.1:1..1230)\n//\n")
    with pytest.raises(InputError, match="virus has no sequence"):
        mutstore.init(address, annotation=path)
    path.write_text(genbank([]))
    with pytest.raises(InputError, match="no CDS"):
        mutstore.init(address, annotation=path)
    assert not address.exists()
    with mutstore.init(address, reference=path) as store:
        assert store.info()["genes"] == {}


def real(folder, name):
    bases = {
        header.split()[0]: letters.decode() for header, letters, _ in read_fasta(real_data(f"{folder}/reference.fasta"))
    }
    annotation, notes = read_annotation_file(real_data(f"{folder}/{name}"), Reference.from_sequences(bases))
    assert notes == []
    return annotation


def test_both_real_coronavirus_annotations_spell_the_published_proteins():
    with real_data("sars2-genbank/reference_proteins.fasta").open() as fasta:
        published = {record.id: str(record.seq).rstrip("*") for record in SeqIO.parse(fasta, "fasta")}
    ncbi, gene_map = (real("sars2-genbank", f"annotation.{name}") for name in ("ncbi.gff3", "nextstrain.gff"))
    assert {name: residues.rstrip("*") for name, residues in proteins(gene_map).items()} == published
    translated = {name: residues.rstrip("*") for name, residues in proteins(ncbi).items()}
    assert translated["ORF1ab"] == published["ORF1a"] + published["ORF1b"]
    assert translated["ORF1ab"] == "".join(translated[f"nsp{number}"] for number in range(1, 17) if number != 11)
    assert translated["ORF1a"] == "".join(translated[f"nsp{number}"] for number in range(1, 12))
    assert [name for name in published if translated.get(name) != published[name]] == ["ORF1a", "ORF1b", "ORF9b"]
    assert len(ncbi.peptides) == 16
    assert parse_variant(ncbi, "nsp12:P323L").in_protein(ncbi.require("ORF1ab")) == parse_variant(ncbi, "ORF1ab:P4715L")
    with pytest.raises(UsageError, match="no gene is named ORF1b"):  # elsewhere it counts from the slippage
        parse_variant(ncbi, "ORF1b:314L")


@pytest.mark.parametrize("folder", ["hiv1-pol", "rsv-a"])
def test_real_gene_lists_spell_what_biopython_does(folder):
    annotation = real(folder, "annotation.gff3")
    rows = [line.split("\t") for line in real_data(f"{folder}/annotation.gff3").read_text().splitlines()[1:]]
    assert proteins(annotation) == {
        row[8].split("=")[-1]: str(Seq(annotation.reference.fetch(row[0], int(row[3]), int(row[4]))).translate())
        for row in rows
    }
