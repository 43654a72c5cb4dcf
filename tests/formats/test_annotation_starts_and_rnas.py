"""Start codons, non-coding genes and locus tags, as annotation files give them."""

import json

import pytest

from mutstore.formats.annotation.reader import read_annotation_file
from mutstore.genome.annotation import Annotation
from mutstore.genome.reference import Reference


def read(tmp_path, first_codons, tags="", rows=()):
    """A gene of four codons for each first codon, and 100 bases for the other rows."""
    genome = "".join(f"{codon}AAACCCTAA" for codon in first_codons) + "ACGT" * 25
    genes = [f"CDS {12 * n + 1} {12 * n + 12} + Name=g{n};{tags}" for n in range(len(first_codons))]
    lines = ["c\t.\t{}\t{}\t{}\t.\t{}\t0\t{}\n".format(*row.split(maxsplit=4)) for row in (*genes, *rows)]
    (tmp_path / "genes.gff3").write_text("".join(lines))
    annotation, _ = read_annotation_file(tmp_path / "genes.gff3", Reference.from_sequences({"c": genome}))
    again = Annotation.decoded(annotation.reference, annotation.encoded())
    assert (again.genes, again.non_coding, again.digest) == (annotation.genes, annotation.non_coding, annotation.digest)
    return annotation


@pytest.mark.parametrize(
    ("first_codons", "tags", "residues"),
    [
        ("GTG CCT", "transl_table=11", "MP"),
        ("GTG", "transl_table=11;partial=10", "V"),
        ("GTG CTG", "transl_table=1", "VL"),
        ("ATG GTG TTG GTG", "", "MMMM"),
        ("ATG ATG GTG", "", "MMV"),
        ("CCT TTT GTG TTG GTG", "", "PFVLV"),
    ],
)
def test_which_first_codons_are_starts(tmp_path, first_codons, tags, residues):
    annotation = read(tmp_path, first_codons.split(), tags)
    assert "".join(annotation.residue(protein, 1) for protein in annotation.proteins) == residues
    assert [annotation.has_start(gene) for gene in annotation.genes] == [residue == "M" for residue in residues]


def test_an_annotation_with_nothing_new_is_stored_as_before(tmp_path):
    content = json.loads(read(tmp_path, ["ATG"]).encoded())
    assert (list(content), len(content["genes"][0])) == (["genes", "peptides"], 6)


@pytest.mark.parametrize(
    "rows",
    [
        ["rRNA_gene 21 60 - ID=gene:E1;Name=rrs;gene_id=R1", "rRNA 21 60 - ID=t1;Parent=gene:E1;Name=rrs-1"],
        ["gene 21 60 - ID=g;Name=rrs;gene_biotype=rRNA;locus_tag=R1", "rRNA 21 60 - ID=t1;Parent=g;product=16S rRNA"],
        ["gene 21 60 - Name=rrs;gene_biotype=rRNA;old_locus_tag=R0,R1"],
        ["rRNA 21 60 - gene=rrs;locus_tag=R1"],
    ],
)
def test_a_non_coding_gene_is_found_by_name_or_locus_tag(tmp_path, rows):
    annotation = read(tmp_path, ["ATG"], rows=rows)
    extent = annotation.extent("r1")
    assert (extent.name, extent.start, extent.stop, extent.reverse, extent.coding) == ("rrs", 21, 60, True, False)
    assert (len(annotation.non_coding), annotation.has_gene("rrs"), annotation.find("rrs")) == (1, True, None)


def test_an_rna_keeps_its_exons_and_takes_no_name_that_is_shared(tmp_path):
    rows = [
        "ncRNA_gene 21 60 + ID=g;Name=long",
        "lnc_RNA 21 60 + ID=t1;Parent=g;Name=long-1",
        "exon 21 30 + Parent=t1",
        "exon 51 60 + Parent=t1",
        "lnc_RNA 21 50 + ID=t2;Parent=g;Name=long-2",
        "tRNA 61 70 + Name=g0;locus_tag=T1",
        "tRNA 71 80 + product=tRNA-Ala",
        "tRNA 81 90 + product=tRNA-Ala",
    ]
    annotation = read(tmp_path, ["ATG"], rows=rows)
    assert [gene.name for gene in annotation.non_coding] == ["long-1", "long-2", "T1", "c_71-80", "c_81-90"]
    assert annotation.extent("long-1").segments == ((21, 30), (51, 60))
