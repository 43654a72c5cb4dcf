"""What each kind of VCF record means."""

import pytest

from mutstore.errors import InputError
from mutstore.genome.reference import REGION_SIZE, Reference
from mutstore.loaders.vcf import loader as vcf
from tests.loaders.vcf_builder import BASES, SMALL, write_vcf
from tests.loading import run_loader


@pytest.fixture
def load(tmp_path):
    def load(*records, samples=("s",), meta=(), reference=SMALL, bed=None, **options):
        if bed is not None:
            options["coverage"] = tmp_path / "read.bed"
            options["coverage"].write_text(bed)
        return run_loader(
            vcf, write_vcf(tmp_path / "day 1.vcf", records, samples, meta), reference, assume_covered=True, **options
        )

    return load


G, T = "2-MUT-G", "2-MUT-T"

# Records, separated by " / "; then the calls; then the unread stretches.
ONE_SAMPLE = {
    "heterozygote, whatever its depths": ("c 2 A G . . GT:AD 0/1:90,10", {G: (0.5, 100)}, []),
    "phased homozygote": ("c 2 A G PASS . GT 1|1", {G: (1, -1)}, []),
    "leading phase mark": ("c 2 A G PASS . GT |0|1", {G: (0.5, -1)}, []),
    "tetraploid": ("c 2 A G . . GT 0/0/0/1", {G: (0.25, -1)}, []),
    "diploid reference with stray reads": ("c 2 A G . . GT:AD 0/0:80,20", {}, []),
    "1/2": ("c 2 A G,T,C . . GT:AD 1/2:0,12,18,2", {G: (0.5, 32), T: (0.5, 32)}, []),
    "haploid, each with its own AD": ("c 2 A G,T,C . . GT:AD 2:0,40,60,0", {G: (0.4, 100), T: (0.6, 100)}, []),
    "haploid reference with a minority": ("c 2 A G . . GT:AD:DP 0:80,20:104", {G: (0.2, 104)}, []),
    "haploid without depths": ("c 2 A G . . GT 1", {G: (1, -1)}, []),
    "dropped trailing fields": ("c 2 A G . . GT:AD:DP 1", {G: (1, -1)}, []),
    "no GT": ("c 2 A G . . AD 15,5", {G: (0.25, 20)}, []),
    "freebayes": ("c 2 A G,T . AF=1,0;AN=1 GT:DP:RO:AO 1:50:5:35,10", {G: (0.7, 50), T: (0.2, 50)}, []),
    "iVar": ("c 3 CT C . DP=127 GT:REF_DP:ALT_DP:ALT_FREQ 1:112:99:0.78", {"4-DEL-T": (0.78, 127)}, []),
    "iVar without ALT_FREQ": ("c 2 A G . . GT:REF_DP:ALT_DP 1:30:10", {G: (0.25, 40)}, []),
    "Clair3": ("c 2 A G . F GT:DP:AF 1:68:0.41", {G: (0.41, 68)}, []),
    "nanopolish": ("c 2 A G . TotalReads=271;SupportFraction=0.91 GT 1", {G: (0.91, 271)}, []),
    "bcftools DP4": ("c 2 A G . DP=44;AN=1;DP4=4,6,10,20 GT 1", {G: (0.75, 40)}, []),
    "LoFreq with a column added": ("c 2 A G . DP=44;AF=0.2 GT 1", {G: (0.2, 44)}, []),
    "a cohort's INFO": ("c 2 A G . AF=0.04;AN=1;NS=2504;DP=8000 GT 1", {G: (1, -1)}, []),
    "a population's AF": ("c 2 A G . AF=0.04 GT 1", {G: (1, -1)}, []),
    "no depth for the called allele": ("c 2 A G . . GT:AD:DP 1:90,.:100", {G: (1, 100)}, []),
    "no fraction for the called allele": ("c 2 A G,T . . GT:AF 2:0.1,.", {T: (1, -1)}, []),
    "no depth for REF": ("c 2 A G . . GT:AD:DP 0:.,20:100", {}, []),
    "no depth for another sample's allele": ("c 2 A G,T . . GT:AD 1:10,30,.", {G: (0.75, 40)}, []),
    "half of DP4": ("c 2 A G . . GT:DP:DP4 0:100:.,.,10,10", {}, []),
    "too shallow by DP4": ("c 2 A G . . GT:DP4 1:1,1,1,1", {}, [(2, 2)]),
    "local alleles": ("c 2 A G,C,T . . GT:LAA:LAD 3:3:5,15", {T: (0.75, 20)}, []),
    "under the lowest fraction": ("c 2 A G . . GT:AD 0:98,2", {}, []),
    "at the lowest fraction": ("c 2 A G . . GT:AD 0:97,3", {G: (0.03, 100)}, []),
    "too shallow": ("c 2 A G . . GT:DP 1/1:9", {}, [(2, 2)]),
    "just deep enough": ("c 2 A G . . GT:DP 1/1:10", {G: (1, 10)}, []),
    "missing": ("c 2 A G . . GT ./. / c 9 C T . . GT:AD .:0,30", {}, [(2, 2), (9, 9)]),
    "half missing": ("c 2 A G . . GT ./1 / c 9 C T . . GT 0/.", {G: (0.5, -1)}, [(9, 9)]),
    "neither genotype nor fraction": ("c 2 A G . . DP 30", {}, [(2, 2)]),
    "failed filter": ("c 2 A G q10 . GT 1/1 / c 9 C T q10;sb . GT 0/0", {}, [(2, 2), (9, 9)]),
    "failed sample filter": ("c 2 A G PASS . GT:FT 1/1:lowGQ / c 9 C T . . GT:FT 0/0:PASS", {}, [(2, 2)]),
    "failed noise": ("c 2 A G sb . GT:AD 1:99,1", {}, []),
    "failed minority beside a call": ("c 2 A G . . AF 0.9 / c 2 A T sb . AF 0.1", {G: (0.9, -1)}, []),
    "RefCall": ("c 2 A G RefCall . GT 0/0 / c 9 C . RefCall . GT 0/0", {}, []),
    "star": ("c 1 GA G . . GT 0/1 / c 2 A *,T . . GT 1/2", {"2-DEL-A": (0.5, -1), T: (0.5, -1)}, []),
    "lower case": ("c 2 a g pass . GT 1", {G: (1, -1)}, []),
    "MNP": ("c 8 GCA TCG . . GT 1", {"8-MUT-T": (1, -1), "10-MUT-G": (1, -1)}, []),
    "alleles that share a base": ("c 8 GC TC,TA . . GT 1/2", {"8-MUT-T": (1, -1), "9-MUT-A": (0.5, -1)}, []),
    "complex": ("c 23 GATAG CAG . . GT 1", {"23-DEL-GA": (1, -1), "25-MUT-C": (1, -1)}, []),
    "indels split, then aligned": (
        "c 16 ACAG AG,ACACAG . . GT 1/2", {"13-DEL-CA": (0.5, -1), "12-INS-CA": (0.5, -1)}, [],
    ),
    "indel held by a substitution": (
        "c 5 T A . . GT 1 / c 6 TT T . . GT 1", {"5-MUT-A": (1, -1), "6-DEL-T": (1, -1)}, [],
    ),
    "indels at the first base": (
        "c 1 GA A,TGA . . GT 1/2", {"1-DEL-G": (0.5, -1), "0-INS-T": (0.5, -1)}, [],
    ),
    "N": ("c 8 GCA TNA . . GT 1", {"8-MUT-T": (1, -1)}, [(9, 9)]),
    "repeated record": ("c 2 A G . . GT 0/1 / c 2 A G . . GT 0/1", {G: (0.5, -1)}, []),
    "repeated in an MNP": ("c 2 A G . . GT 0/1 / c 1 GA GG . . GT 0/1", {G: (0.5, -1)}, []),
    "in an MNP on the same haplotype": ("c 2 A G . . GT 0|1 / c 1 GA GG . . GT 0|1", {G: (0.5, -1)}, []),
    "in an MNP on the other haplotype": ("c 2 A G . . GT 0|1 / c 1 GA GG . . GT 1|0", {G: (1, -1)}, []),
    "in an MNP of another phase set": ("c 2 A G . . GT:PS 0|1:1 / c 1 GA GG . . GT:PS 1|0:2", {G: (0.5, -1)}, []),
    "repeated on the other haplotype": ("c 2 A G . . GT 0|1 / c 2 A G . . GT 1|0", {G: (1, -1)}, []),
    "on three of four haplotypes": ("c 2 A G . . GT 0|1|1|0 / c 1 GA GG . . GT 1|1|0|0", {G: (0.75, -1)}, []),
    "a deletion spelled at two places": ("c 3 CT C . . GT 0|1 / c 6 TT T . . GT 1|0", {"4-DEL-T": (1, -1)}, []),
    "split genotype": ("c 2 A G . . GT 1/. / c 2 A T . . GT ./1", {G: (0.5, -1), T: (0.5, -1)}, []),
    "split depths": (
        "c 2 A G . . GT:AD:DP 0:10,30:100 / c 2 A T . . GT:AD:DP 1:10,60:100", {G: (0.3, 100), T: (0.6, 100)}, [],
    ),
    "split depths without DP": (
        "c 2 A G . . GT:AD 0:0,30 / c 2 A T . . GT:AD 1:0,70", {G: (0.3, 100), T: (0.7, 100)}, [],
    ),
    "a substitution and an indel on the same reads": (
        "c 2 A G . . GT:AD:DP 1:0,50:50 / c 2 AC A . . GT:AD:DP 1:0,50:50", {G: (1, 50), "3-DEL-C": (1, 50)}, [],
    ),
    "a call inside a longer no-call": ("c 22 CGATA C . . GT ./. / c 25 T C . . GT 0/0", {}, [(22, 24), (26, 26)]),
    "a failed indel stays unread": ("c 22 CG C q . GT 1/1 / c 23 G C . . GT 0/0", {}, [(22, 23)]),
    "a no-call indel written rightmost": ("c 6 TT T . . GT ./.", {}, [(4, 4), (6, 7)]),
    "<DEL> with END": ("c 22 C <DEL> . END=26 GT 0/1", {"23-DEL-GATA": (0.5, -1)}, []),
    "<DEL> with SVLEN": ("c 22 N <DEL>,<DEL> . SVLEN=-4,2 GT 2/2", {"23-DEL-GA": (1, -1)}, []),
    "<DEL> from the telomere": ("c 0 N <DEL> . END=2 GT 1", {"1-DEL-GA": (1, -1)}, []),
    "bases at the telomere": ("c 0 N NA . . GT 1", {}, [(1, 1)]),
    "<DUP>": ("c 22 C <DUP> . END=26 GT 0/1", {}, [(23, 26)]),
    "<DUP> not carried": ("c 22 C <DUP> . END=26 GT 0/0", {}, []),
    "<INS>": ("c 22 C <INS> . SVLEN=300 GT 0/1", {}, [(22, 22)]),
    "breakends": ("c 22 C C[x:5[ . . GT 0/1 / c 0 N .[c:9[ . . GT 0/1 / c 41 N ]c:9]. . . GT 1", {}, [(22, 22)]),
    "gVCF blocks and gaps": (
        "c 1 G <NON_REF> . END=8 GT:DP 0/0:30 / c 9 C T,<NON_REF> . . GT:AD 0/1:9,9,0 / c 20 T <*> . END=30 GT 0/0",
        {"9-MUT-T": (0.5, 18)}, [(10, 19), (31, 40)],
    ),
    "gVCF blocks without a call or depth": (
        "c 1 G . . END=8 GT ./. / c 9 C . . END=19 GT:DP 0/0:0 / c 20 T . . END=30 GT:DP:MIN_DP 0/0:30:9"
        " / c 31 G . . END=40 GT:DP:MIN_DP 0/0:30:10",
        {}, [(1, 30)],
    ),
    "gVCF call of an unknown allele": ("c 2 A G,<NON_REF> . . GT 2/2 / c 3 C <*> . END=40 GT 0/0", {}, [(1, 2)]),
    "gVCF stray reads": ("c 1 G <*> . END=40 GT:AD 0:28,2", {}, []),
    "LEN": ("c 2 A <*> . . GT:LEN 0/0:5", {}, [(1, 1), (7, 40)]),
    "all sites": ("c 1 G . . DP=30 GT 0 / c 2 A G . DP=30 GT 1 / c 3 C . . DP=3 GT 0", {G: (1, 30)}, [(3, 40)]),
}  # fmt: skip


@pytest.mark.parametrize(("records", "calls", "unread"), ONE_SAMPLE.values(), ids=ONE_SAMPLE)
def test_one_sample(load, records, calls, unread):
    sample = load(*records.split(" / ")).only
    assert (sample.calls(), sample.unread()) == (calls, unread)


@pytest.mark.parametrize(
    ("info", "call"),
    [
        ("DP=200;AF=0.05;DP4=1,1,1,1", (0.05, 200)),
        ("DP=40;AF=1.02", (1, 40)),
        ("AF=0.3", (0.3, -1)),
        ("DP4=10,20,5,5", (0.25, 40)),
        ("AF=0.5;AN=2;RO=30;AO=10", (0.25, 40)),
        ("AD=30,10;DP=41", (0.25, 41)),
    ],
)
def test_without_a_sample_column_the_fraction_comes_from_info(load, info, call):
    outcome = load(f"c 2 A G PASS {info}", samples=())
    assert outcome.samples["day 1"].calls() == {G: call}
    assert [found.min_fraction for found in outcome.only.found] == [0.03]


def test_mutect2_genotypes_state_no_ploidy(load):
    assert load("c 2 A G . . GT:AD:AF 0/1:90,10:0.11", meta=["##source=Mutect2"]).only.calls() == {G: (0.11, 100)}


def test_mutect2_gives_no_call_to_an_allele_on_no_read(load):
    records = "c 2 A G . . GT:AD:AF 0/0:25,0:0.037 0/1:90,10:0.11", "c 9 C T . . GT:AF 0/0:0.01 0/1:0.2"
    normal, tumour = load(*records, samples="nt", meta=["##source=Mutect2"]).samples.values()
    assert (normal.calls(), normal.unread()) == ({}, [])
    assert tumour.calls() == {G: (0.11, 100), "9-MUT-T": (0.2, -1)}


@pytest.mark.parametrize(
    ("options", "is_cut_out"),
    [("-s s", True), ("-Oz -S ids", True), ("-as s", True), ("--samples=s", True), ("-vsnps a-s.vcf", False)],
)
def test_a_sample_cut_out_of_a_cohort_does_not_take_the_cohorts_reads(load, options, is_cut_out):
    records = "c 2 A G . DP=44;AN=1;DP4=4,6,10,20 GT 0", "c 9 C T . DP=44;AN=1;AD=30,10 GT 1"
    calls = load(*records, meta=[f"##bcftools_viewCommand=view {options}; Date=today"]).only.calls()
    assert calls == ({"9-MUT-T": (1, -1)} if is_cut_out else {G: (0.75, 40), "9-MUT-T": (0.25, 44)})


@pytest.mark.parametrize(("ref", "alt", "alleles"), [("0/0", "1/1", 4), ("0", "1", 2)])
def test_a_sample_split_from_a_cohort_does_not_take_the_cohorts_reads(load, ref, alt, alleles):
    info = f"DP=80;AN={alleles};DP4=20,20,20,20"  # as bcftools +split leaves it, with no header line
    assert load(f"c 2 A G . {info} GT {ref}", f"c 9 C T . {info} GT {alt}").only.calls() == {"9-MUT-T": (1, -1)}


def test_the_lowest_fraction_is_recorded_only_where_it_can_bite(load):
    outcome = load("c 2 A G . . GT:AD 0/1:5,5 1:5,5 0/0/0/1:5,5", samples="abc", min_fraction=0.3)
    assert [sample.found[0].min_fraction for sample in outcome.samples.values()] == [0, 0.3, 0.3]
    assert outcome.samples["c"].calls() == {}


def test_depth_zero_is_unread_at_any_minimum(load):
    assert load("c 1 G <*> . END=40 GT:DP 0/0:0", min_depth=0).only.unread() == [(1, 40)]


def test_samples_have_blocks_of_their_own(load):
    outcome = load("c 1 G <*> . . GT:LEN 0/0:20 0/0:8", "c 9 C T,<*> . . GT:LEN . 1/1", samples="ab")
    assert [sample.unread() for sample in outcome.samples.values()] == [[(21, 40)], [(10, 40)]]


def test_what_cannot_be_stored_is_reported_if_carried(load):
    outcome = load("c 2 A <INV> . END=9 GT 0/0", "c 22 C <DUP>,T . END=26 GT 1/2")
    assert [(record.name, record.place) for record in outcome.rejected] == [("c:22", "line 4")]
    assert "<DUP>" in outcome.rejected[0].reason
    assert outcome.only.calls() == {"22-MUT-T": (0.5, -1)}


@pytest.mark.parametrize(
    ("samples", "option", "name"),
    [(["P7"], None, "P7"), (["SAMPLE"], None, "day 1"), ([], None, "day 1"), (["P7"], "x", "x"), ([], "x", "x")],
)
def test_names(load, samples, option, name):
    assert list(load(samples=samples, sample=option).samples) == [name]


TWO = Reference.from_sequences({"HLA-A*01:01": BASES, "2": BASES}, {"chr2": "2"})


def test_no_records(load):
    assert load().only.unread() == []
    assert load(meta=["##GVCFBlock0-1=minGQ=0(inclusive),maxGQ=1(exclusive)"]).only.unread() == [(1, 40)]


def test_coverage_supplies_the_sites_without_a_record(load):
    outcome = load("chr2 2 A G . . GT 0/0", "chr2 9 C T . . GT ./.", reference=TWO, bed="chr2\t4\t30\n")
    assert outcome.only.unread("2") == [(1, 1), (3, 4), (9, 9), (31, 40)]
    assert outcome.only.unread("HLA-A*01:01") == [(1, 40)]
    assert not outcome.notes
    assert not any(found.assumed_read for found in outcome.only.found)


def test_an_indel_stops_at_an_unread_base(load):
    assert load("c 6 TT T . . GT 1", bed="c\t4\t40\n").only.calls() == {"5-DEL-T": (1, -1)}


def test_a_few_unchanged_sites_among_variants_are_pointed_out(load):
    outcome = load("c 1 G . . . GT 0", "c 2 A G . . GT 1", "c 3 C G . . GT 1")
    assert outcome.only.unread() == [(4, 40)]
    assert "`coverage=`" in outcome.notes[0]


def test_an_indel_moves_over_a_region_border(load):
    reference = Reference.from_sequences({"c": "C" * (REGION_SIZE - 3) + "A" * 8 + "G" * 9})
    records = f"c {REGION_SIZE + 2} A T . . GT 0 1", f"c {REGION_SIZE + 4} AA A . . GT 1 1"
    free, held = load(*records, samples="ab", reference=reference).samples.values()
    assert list(free.calls()) == [f"{REGION_SIZE - 2}-DEL-A"]
    assert list(held.calls()) == [f"{REGION_SIZE + 2}-MUT-T", f"{REGION_SIZE + 3}-DEL-A"]


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        ("c 2 T G . . GT 0/0", {}, "line 3: REF T at c:2 differs from the reference, which has A"),
        ("c 2 T <*> . END=5 GT 0/0", {}, "REF T at c:2 differs"),
        ("c 41 A G . . GT 1", {}, "outside the contig, which has 40 bases"),
        ("c 2 A . . END=41 GT 0", {}, "the block ends at 41"),
        ("c 2 A <DEL> . END=41 GT 1", {}, "the deletion ends at 41"),
        ("chrc 2 A G . . GT 1", {}, "contig chrc is not in the reference, which has c"),
        ("c 2 A G . . GT 1", {"meta": ["##contig=<ID=c,assembly=x,length=41>"]}, "41 bases, but in the reference"),
        ("c two A G . . GT 1", {}, "POS is 'two'"),
        ("c 2 17 G . . GT 1", {}, "REF is '17'"),
        ("c 2 A 0.3 . . GT 1", {}, "ALT is '0.3'"),
        ("c 2 TG/+A T . . GT 1", {}, "REF TG at c:2 differs"),
        ("c 2 A G . . GT 1 1", {}, "expected 10 columns"),
        ("c 2 A G . . GT 0 0/x", {"samples": "ab"}, "line 3: sample b: GT is '0/x'"),
        ("c 2 A G . . GT:DP 1:9 1:3,6:9", {"samples": "ab"}, "sample b: a cell has more values than FORMAT"),
        ("c 2 A G . . GT:DP 1:many", {}, "DP is 'many'"),
        ("c 2 A G . AF=35", {"samples": ()}, "AF is '35'"),
        ("c 2 A G . AF=0,35", {"samples": ()}, "AF is '0,35'"),
        ("c 2 A G . DP=40", {"samples": ()}, "no sample column"),
        ("c 2 A G . AF=0.1;AN=5008", {"samples": ()}, "population frequencies"),
        ("c 2 A G . . GT 1 1", {"samples": "ab", "sample": "a"}, "this file has 2"),
        ("c 2 A G . . GT 1 1", {"samples": "aa"}, "several columns are named a"),
    ],
)
def test_refused(load, record, options, message):
    with pytest.raises(InputError, match=message):
        load(record, **options)
