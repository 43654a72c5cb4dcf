import pytest

from mutstore.errors import UsageError
from mutstore.genome.notation import nucleotide_name, parse_mutation, parse_region
from mutstore.genome.reference import Reference

ONE = Reference.from_sequences({"c": "GCATATATGG"})
TWO = Reference.from_sequences({"HLA-A*01:01": "GCATATATGG", "chr1": "ACGT"}, {"1": "chr1"})


@pytest.mark.parametrize(
    ("reference", "texts", "name"),
    [
        (ONE, ["C2T", "2T", "c2t", "2-MUT-T", "c:C2T", " 2U "], "C2T"),
        (ONE, ["del_3-4", "del_6-7", "DEL_7-8", "5-DEL-AT", "4-del-ta", "3-DEL-2"], "del_3-4"),
        (ONE, ["ins_2:AT", "ins_8:AT", "5-INS-TA", "ins_c:2:at"], "ins_2:AT"),
        (ONE, ["ins_0:T"], "ins_0:T"),
        (ONE, ["2", "C2"], "2"),
        (ONE, ["2.", "2C", "C2C"], "2."),
        (ONE, ["2-", "C2-"], "2-"),
        (TWO, ["HLA-A*01:01:C2T", "HLA-A*01:01:2-MUT-T"], "HLA-A*01:01:C2T"),
        (TWO, ["ins_HLA-A*01:01:2:AT", "HLA-A*01:01:ins_4:AT"], "ins_HLA-A*01:01:2:AT"),
        (TWO, ["1:del_2", "del_chr1:2-2"], "chr1:del_2-2"),
    ],
)
def test_spellings_of_one_mutation(reference, texts, name):
    assert {nucleotide_name(reference, parse_mutation(reference, text)) for text in [*texts, name]} == {name}


@pytest.mark.parametrize(
    ("reference", "text", "message"),
    [
        (ONE, "A2T", "has C at 2, not A"),
        (ONE, "3-DEL-AA", "has AT at 3"),
        (ONE, "11T", "outside 1-10"),
        (ONE, "0T", "outside 1-10"),
        (ONE, "del_5-3", "outside 5-10"),
        (ONE, "2R", "must be A, C, G or T"),
        (ONE, "2-MUT-TT", "one base"),
        (ONE, "S:N501Y", "S is not a contig"),
        (ONE, "'; DROP TABLE", "cannot read"),
        (TWO, "C2T", "contig in front"),
    ],
)
def test_refusals_name_the_cause(reference, text, message):
    with pytest.raises(UsageError, match=message):
        parse_mutation(reference, text)


@pytest.mark.parametrize(
    ("reference", "text", "region"),
    [
        (ONE, "2-5", ("c", 2, 5)),
        (ONE, "c:2-1,000", ("c", 2, 10)),
        (ONE, "4", ("c", 4, 4)),
        (TWO, "HLA-A*01:01", ("HLA-A*01:01", 1, 10)),
        (TWO, "HLA-A*01:01:3-", ("HLA-A*01:01", 3, 10)),
        (TWO, "1", ("chr1", 1, 4)),
    ],
)
def test_regions(reference, text, region):
    assert parse_region(reference, text) == region
