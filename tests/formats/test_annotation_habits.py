"""What annotation tools write that is odd, and files that were joined. The genomes are simulated."""

import pytest
from Bio.Seq import Seq

from mutstore.errors import InputError
from mutstore.formats.annotation.reader import read_annotation_file
from mutstore.genome.reference import Reference
from tests.formats.test_annotation import CLEAN, ENV, GENOME, POL, REFERENCE, coding, genbank, peptide, proteins, row
from tests.loading import read_sequences
from tests.needs import real_data


@pytest.fixture
def read(tmp_path):
    def read_text(text, reference=REFERENCE):
        (tmp_path / "genes").write_text(text)
        annotation, notes = read_annotation_file(tmp_path / "genes", reference)
        return proteins(annotation), " ".join(notes)

    return read_text


def translated(bases):
    return str(Seq(bases).translate())


def test_a_gene_whose_mrna_has_no_cds_is_reported(read):
    rows = [row(700, 900, "ID=G;Name=lost", "gene"), row(700, 900, "ID=T;Parent=G", "mRNA"), row(11, 610, "Name=pol")]
    genes, notes = read("".join(rows))
    assert genes == {"pol": POL}
    assert "without a CDS: lost" in notes


def test_an_incomplete_transcript_leaves_its_gene_whole(read):
    rows = [row(tags="ID=gene:G;Name=pol;biotype=protein_coding", kind="gene")]
    for number, stop in enumerate((610, 300)):
        rows += [row(11, stop, f"ID=transcript:T{number};Parent=gene:G", "mRNA")]
        rows += [row(11, stop, f"ID=CDS:C{number};Parent=transcript:T{number};protein_id=C{number}")]
    genes, notes = read("".join(rows))
    assert genes == {"pol": POL}
    assert "Left out, not whole codons: CDS:C1 of pol at virus:11-300" in notes


@pytest.mark.parametrize(
    "odd",
    [
        row(20, 21, "Name=odd"),
        row(1200, 30, "Name=odd"),
        row(0, 29, "Name=odd"),
        row(11, 40, "Name=odd", strand="?"),
        row(1201, 1260, "Name=odd"),
        row(12, 500, "Locus=V9;Name=odd;Is_Pseudogene=Yes"),
        row(11, 40, "ID=odd") + row(90, 50, "ID=odd"),
        peptide(42, 101, "Name=odd"),
    ],
    ids=range(8),
)
def test_an_odd_feature_is_left_out_alone(read, odd):
    genes, notes = read("##sequence-region virus 1 1230\n" + odd + CLEAN + row(900, 0, "ID=r", "repeat_region"))
    assert genes == {"pol": POL, "env": ENV}
    assert notes.startswith("Left out")
    assert ": odd at virus" in notes


GENES = [coding(300, seed) for seed in range(120)]
ROWS = "".join(row(900 * n + 1, 900 * n + 900, f"Name=g{n}") for n in range(120))


def bacterium(broken):
    """The genes with these numbers are out of frame."""
    bases = "".join(gene[1:] + "C" if number in broken else gene for number, gene in enumerate(GENES))
    return Reference.from_sequences({"virus": bases})


def test_a_few_broken_genes_among_many_are_left_out(read):
    genes, notes = read(ROWS, bacterium({3, 70}))
    assert genes == {f"g{n}": translated(gene) for n, gene in enumerate(GENES) if n not in (3, 70)}
    assert "with stops inside: g3 at virus:2701-3600, g70 at" in notes


@pytest.mark.parametrize("broken", [range(0, 120, 10), range(115, 120)], ids=["many", "beyond an indel"])
def test_more_broken_genes_show_another_reference(read, broken):
    reference = bacterium(broken)
    with pytest.raises(InputError, match=f"g{broken[0]} .* stop codons inside"):
        read(ROWS, reference)
    assert len(read(f"{ROWS}##FASTA\n>virus\n{reference.fetch('virus')}\n", reference)[0]) == 120 - len(broken)


def test_mitochondrial_genes_without_their_table_are_not_misread(read):
    organelle = ["ATG" + "TGACCC" * 20 + "TAA"] * 2 + ["ATG" + "ATACCC" * 20 + "TAA"]
    reference = Reference.from_sequences({"virus": "".join(GENES), "MT": "".join(organelle)})
    genes, notes = read(
        ROWS + "".join(row(126 * n + 1, 126 * n + 126, f"Name=m{n}", contig="MT") for n in range(3)), reference
    )
    assert list(genes) == [f"g{n}" for n in range(120)]
    assert "none with transl_table=2" in notes
    assert "m2 at MT" in notes


def test_mycobrowsers_loci_tell_genes_of_one_name_apart(read):
    prose = "Function=Binds DNA; name unknown; gene is essential;Is_Pseudogene=No\t\t"
    rows = row(tags=f"Locus=Rv1;Name=pol;{prose}") + row(621, 1220, f"Locus=Rv2c;Name=pol;{prose}", strand="-")
    assert read(rows)[0] == {"Rv1": POL, "Rv2c": ENV}


SEGMENTS = {f"seg{n}": coding(50 + n, n) for n in range(3)}
SEGMENTED = Reference.from_sequences(SEGMENTS)
EXPECTED = {f"g{n}": translated(bases) for n, bases in enumerate(SEGMENTS.values())}


def segment_file(n, header, fasta, contig=None):
    """Every file uses the same IDs, and the middle one has a gene row only."""
    bases, name = SEGMENTS[f"seg{n}"], contig or f"seg{n}"
    text = f"##gff-version 3\n##sequence-region {name} 1 {len(bases)}\n" * header
    text += row(1, len(bases), f"ID=gene1;Name=g{n}", "gene", contig=name)
    text += row(1, len(bases), "ID=cds1;Parent=gene1", contig=name) * (n != 1)
    return text + f"##FASTA\n>{name}\n{bases[:60]}\n{bases[60:]}\n" * fasta


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("fasta", [True, False])
def test_joined_files_keep_all_their_genes(read, header, fasta):
    files = [segment_file(n, header, fasta) for n in range(3)]
    assert read("".join(files), SEGMENTED) == (EXPECTED, "")
    if header:
        assert read("".join("\ufeff" + file.rstrip() for file in files), SEGMENTED) == (EXPECTED, "")


def test_joined_files_of_one_contig_keep_all_their_genes(read):
    header = "##gff-version 3\n"
    files = [row(tags="ID=1;Name=pol"), row(11, 100, "ID=1;Name=p1"), row(621, 1220, "gene_name=env", "gene", "-")]
    assert read(header + header.join(files)) == ({"pol": POL, "p1": POL[:30], "env": ENV}, "")
    records = genbank([("CDS", "11..610", {"gene": "pol"})]) + genbank([("CDS", "11..100", {"gene": "p1"})])
    assert read(records) == ({"pol": POL, "p1": POL[:30]}, "")
    with pytest.raises(InputError, match="joins GenBank and GFF3"):
        read(records + header + files[2])


def test_joined_files_may_use_one_name(read):
    rows = "".join(row(1, len(bases), "ID=1;Name=ORF1", contig=name) for name, bases in SEGMENTS.items())
    genes, notes = read(rows, SEGMENTED)
    assert genes == {f"{name}_ORF1": translated(bases) for name, bases in SEGMENTS.items()}
    assert "told apart" in notes


def test_the_eight_real_influenza_files_joined_give_what_each_gives(read):
    folders = sorted(path.parent for path in real_data("flu-h1n1pdm").glob("*/reference.fasta"))
    contigs = {name.split()[0]: bases for f in folders for name, bases in read_sequences(f / "reference.fasta").items()}
    reference, files = Reference.from_sequences(contigs), [(f / "genome_annotation.gff3").read_text() for f in folders]
    genes, notes = read("".join(files), reference)
    assert (genes, notes) == ({name: gene for file in files for name, gene in read(file, reference)[0].items()}, "")
    assert len(genes) == 13
    assert genes["HA1"].startswith("DTLCIGY")
    assert genes["NA"][274] == "H"


@pytest.mark.parametrize("length", ["##sequence-region AB1 1 {}\n", row(1, "{}", "ID=AB1", "region", contig="AB1")])
def test_a_contig_of_the_same_length_needs_no_alias(read, length):
    rows = CLEAN.replace("virus", "AB1")
    genes, notes = read(length.format(1230) + rows)
    assert genes == {"pol": POL, "env": ENV}
    assert "AB1 is taken for virus" in notes
    with pytest.raises(InputError, match="AB1 is not in the reference"):
        read(length.format(1231) + rows)
    with pytest.raises(InputError, match="AB1 is not in the reference"):
        read(length.format(1230) + rows, Reference.from_sequences({"a": GENOME, "b": GENOME}))
    with pytest.raises(InputError, match="stop codons inside"):
        read(length.format(1230) + rows, Reference.from_sequences({"virus": GENOME[1:] + "C"}))


def test_segments_under_other_names_are_told_by_their_lengths(read):
    assert read("".join(segment_file(n, True, False, f"AB{n}") for n in range(3)), SEGMENTED)[0] == EXPECTED
