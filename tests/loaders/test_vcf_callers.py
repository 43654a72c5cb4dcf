"""Fractions in a haploid, as each caller writes them, and the odd records that callers write. All are made up."""

from collections import defaultdict
from tarfile import TarFile

import pytest

from mutstore.genome.reference import Ploidy
from mutstore.loaders.vcf import loader as vcf
from tests.loaders.vcf_builder import SMALL, write_vcf
from tests.loading import read_reference, run_loader
from tests.needs import real_data

A, C, G, T = (f"2-MUT-{base}" for base in "ACGT")
MINOS, VARSCAN = "GT:DP:FRS:COV_TOTAL:COV:GT_CONF", "GT:DP:RD:AD:FREQ"


@pytest.fixture
def load(tmp_path):
    def load(records, samples=("s",), meta=(), ploidy=1, **options):
        path = write_vcf(tmp_path / "s.vcf", records.split(" / "), samples, meta)
        return run_loader(vcf, path, SMALL, ploidy=Ploidy(ploidy), assume_covered=True, **options)

    return load


def mixture(*keys):
    return dict.fromkeys(keys, (0, -1))


# Records, separated by " / "; then the calls; then the unread stretches.
HAPLOID = {
    "a minority as 0/1": ("c 2 A G . . GT:AD 0/1:960,40", {G: (0.04, 1000)}, []),
    "a minority under 0/0": ("c 2 A G . . GT:AD 0/0:90,10", {G: (0.1, 100)}, []),
    "a majority as 1/1": ("c 2 A G . . GT:AD 1|1:20,80", {G: (0.8, 100)}, []),
    "one read that was not called": ("c 2 A G . . GT:AD 0/0:19,1", {}, []),
    "two reads": ("c 2 A G . . GT:AD 0/0:18,2", {G: (0.1, 20)}, []),
    "no call": ("c 2 A G . . GT:AD ./.:50,50", {}, [(2, 2)]),
    "1/1 without reads": ("c 2 A G . . GT 1/1", {G: (1, -1)}, []),
    "0/1 without reads": ("c 2 A G . . GT:DP 0/1:50", mixture(A, G), [(2, 2)]),
    "1/2 without reads": ("c 2 A G,T . . GT 1/2", mixture(G, T), [(2, 2)]),
    "split without reads": ("c 2 A G . . GT 1/. / c 2 A T . . GT ./1", mixture(A, G, T), [(2, 2)]),
    "a base that both alleles have": ("c 1 GA TG,TA . . GT 1/2", {"1-MUT-T": (1, -1)} | mixture(A, G), [(2, 2)]),
    "an indel without reads": ("c 22 CG C . . GT 0/1", {}, [(22, 23)]),
    "a shallow mixture": ("c 2 A G . . GT:DP 0/1:5", {}, [(2, 2)]),
    "a failed mixture": ("c 2 A G q10 . GT 0/1", {}, [(2, 2)]),
    "a mixture that another record measures": ("c 2 A G . . GT 0/1 / c 2 A G . . AF 0.2", {G: (0.2, -1)}, []),
    "minos": (f"c 2 A G PASS . {MINOS} 1/1:95:0.95:100:5,95:500", {G: (0.95, 100)}, []),
    "minos, mixed": (f"c 2 A G MIN_FRS . {MINOS} 0/0:80:0.8:104:80,20:300", {G: (0.2, 100)}, []),
    "minos, evenly mixed": (f"c 2 A G MIN_FRS;MIN_GCP . {MINOS} 0/0:8:0.5:16:8,8:0", {G: (0.5, 16)}, []),
    "minos, in a repeat": (f"c 2 A G MAX_DP;MIN_FRS . {MINOS} 0/0:800:0.8:1000:800,200:9", {}, [(2, 2)]),
    "minos, unsure": (f"c 2 A G MIN_GCP . {MINOS} 1/1:12:1:12:0,12:9", {}, [(2, 2)]),
    "VarScan": (f"c 2 A G PASS ADP=1000 {VARSCAN} 0/1:1000:960:40:4%", {G: (0.04, 1000)}, []),
    "VarScan, a third base": (f"c 2 A G PASS . {VARSCAN} 0/1:200:0:125:62,5%", {G: (0.625, 200)}, []),
    "VarScan, two ALTs": (f"c 2 A G,T PASS . {VARSCAN} 0/2:100:75:25:25%", {T: (0.25, 100)}, []),
    "VarScan without FREQ": ("c 2 A G PASS . GT:RD:AD 0/1:30:10", {G: (0.25, 40)}, []),
    "Pilon": ("c 2 A G Amb DP=100;BC=60,0,40,0;AC=1;AF=0.37 GT 0/1", {G: (0.4, 100)}, []),
    "Pilon, no ALT": ("c 2 A . PASS DP=100;BC=86,0,4,10;AC=0;AF=0.00 GT 0/0", {T: (0.1, 100)}, [(1, 1), (3, 40)]),
    "Pilon, low": ("c 2 A G Amb;LowCov DP=12;BC=6,0,6,0;AC=1;AF=0.5 GT 0/1", {}, [(2, 2)]),
    "Pilon, a deletion": (
        "c 22 CG C PASS DP=50;BC=0,0,5,0;DC=45;AC=2;AF=0.90 GT 1/1 / c 23 G . Del DP=0;BC=0,0,0,0;AC=2;AF=0.00 GT 1/1",
        {"23-DEL-G": (0.9, 50)}, [],
    ),
    "medaka": ("c 2 A G PASS DP=99;DPSP=90;SR=10,10,25,35;AR=5,5 GT:GQ 1:30", {G: (0.75, 99)}, []),
    "another tool's SR": ("c 2 A G PASS SR=7 GT 1", {G: (1, -1)}, []),
    "longshot": ("c 2 A G PASS DP=110;AC=70,30;AM=10 GT:GQ 0|1:500", {G: (0.3, 110)}, []),
    "another tool's AC": ("c 2 A G,T PASS AC=2,0;AN=2 GT 1/1", {G: (1, -1)}, []),
    "Clair3": ("c 2 A G PASS F GT:GQ:DP:AD:AF 0/1:9:100:70,30:0.3", {G: (0.3, 100)}, []),
    "nanopolish": ("c 2 A G PASS TotalReads=200;SupportFraction=0.4 GT 0/1", {G: (0.4, 200)}, []),
    "snippy": ("c 2 A G . AB=0;AO=95;DP=100;RO=5 GT:DP:RO:QR:AO:QA 1/1:100:5:9:95:99", {G: (0.95, 100)}, []),
    "bcftools": ("c 2 A G . DP=50;AC=1;AN=2;DP4=20,20,5,5 GT:PL 0/1:9,0,9", {G: (0.2, 50)}, []),
    "viralrecon": ("c 2 A G PASS DP=80 GT:REF_DP:ALT_DP:ALT_FREQ 1:60:20:0.25", {G: (0.25, 80)}, []),
    "iVar, far past 1": ("c 22 CG C PASS DP=10 GT:REF_DP:ALT_DP:ALT_FREQ 1:9:31:3.1", {"23-DEL-G": (1, 10)}, []),
    "an RNA reference": ("c 4 U G PASS . GT 1", {"4-MUT-G": (1, -1)}, []),
    "VarDict": ("c 2 A G PASS . GT:DP:VD:AD:AF:RD:ALD 0/1:100:10:40,10:0.1:20,20:5,5", {G: (0.1, 100)}, []),
    "DeepVariant": ("c 2 A G RefCall . GT:GQ:DP:AD:VAF 0/0:30:100:85,15:0.15", {G: (0.15, 100)}, []),
    "Octopus": ("c 2 A G,T PASS . GT:DP:MAP_HF 1|0|1|2:90:0.125,0.5,0.25,0.125", {G: (0.375, 90), T: (0.125, 90)}, []),
    "Ion Torrent": ("c 2 A G PASS . GT:DP:FDP:RO:FRO:AO:FAO 0/1:900:400:700:360:200:40", {G: (0.1, 900)}, []),
    "DRAGEN": ("c 2 A G PASS DP=210 GT:SQ:AD:AF:DP 0/1:40:188,12:0.06:200", {G: (0.06, 200)}, []),
    "Platypus": ("c 2 A G PASS . GT:NR:NV 0/1:80:8", {G: (0.1, 80)}, []),
    "minipileup": ("c 2 A G . . GT:ADF:ADR 0/1:40,4:50,6", {G: (0.1, 100)}, []),
    "Strelka": ("c 2 A G PASS . DP:AU:CU:GU:TU 100:90,95:0,0:10,12:0,1", {G: (0.1, 100)}, []),
    "Strelka, an indel": ("c 22 CG C PASS . DP:TAR:TIR 100:80,82:20,25", {"23-DEL-G": (0.2, 100)}, []),
    "breseq": ("c 2 A G PASS AF=0.2;AD=20;DP=100 GT 1", {G: (0.2, 100)}, []),
    "* without its deletion": ("c 2 A *,G . . GT 1", {}, [(2, 2)]),
    "* with its deletion": ("c 22 CGA C . . GT 1 / c 24 A *,G . . GT 1", {"23-DEL-GA": (1, -1)}, []),
    "* beside a deletion": ("c 22 CG C . . GT 1 / c 25 T * . . GT 1", {"23-DEL-G": (1, -1)}, [(25, 25)]),
    "* with a minor deletion": (
        "c 22 CGA C . . AD 90,10 / c 24 A * . . AD 0,100", {"23-DEL-GA": (0.1, 100)}, [(24, 24)],
    ),
}  # fmt: skip


@pytest.mark.parametrize(("records", "calls", "unread"), HAPLOID.values(), ids=HAPLOID)
def test_haploid(load, records, calls, unread):
    outcome = load(records)
    assert (outcome.only.calls(), outcome.only.unread(), outcome.rejected) == (calls, unread, [])


def test_a_fraction_may_be_declared_for_ref_too(load):
    meta = ['##FORMAT=<ID=AF,Number=R,Type=Float,Description="">']
    assert load("c 2 A G . . GT:AF 0|1:0.8,0.2", meta=meta).only.calls() == {G: (0.2, -1)}


@pytest.mark.parametrize("caller", ["VarDict", "DRAGEN"])
def test_a_somatic_callers_reads_count_in_a_diploid_too(load, caller):
    records, calls, _ = HAPLOID[caller]
    assert load(records, ploidy=2).only.calls() == calls


def test_each_sample_has_its_own_mixtures_and_stars(load):
    records = "c 2 A G,T . . GT 0/1 1/2 0/0 0/1 / c 22 CGA C . . GT 1 0 0 0 / c 24 A * . . GT 1 1 0 0"
    samples = load(records, samples="abcd").samples.values()
    assert [(set(sample.calls()), sample.unread()) for sample in samples] == [
        ({A, G, "23-DEL-GA"}, [(2, 2)]),
        ({G, T}, [(2, 2), (24, 24)]),
        (set(), []),
        ({A, G}, [(2, 2)]),
    ]


def test_a_merge_does_not_hide_a_mixture(load):
    outcome = load("c 22 CG C . . GT 0/1 ./.", samples="ab", meta=["##bcftools_mergeCommand=merge a.vcf b.vcf"])
    assert outcome.samples["a"].unread() == [(22, 23)]


def test_a_few_unchanged_sites_do_not_make_a_list_of_all_sites(load):
    variants = " / ".join(f"c {at} {SMALL.fetch('c', at, at)} N,* . . GT 0/0" for at in range(2, 14))
    assert load(f"{variants} / c 20 T . NO_DATA . GT:COV ./.:0").only.unread() == [(20, 20)]


ODD = {
    "VarScan's two alleles": ("c 2 A G/T . . GT 1/1", "G/T", [(2, 2)]),
    "VarScan's two indels": ("c 22 C CT/-GA . . GT 1/1", "CT/-GA", [(22, 24)]),
    "VarScan's REF": ("c 22 CG/+T C . . GT 1/1", "allele C", [(22, 26)]),
    "VarDict's duplication": ("c 22 C CGA<dup-8>TT . . GT 1/1", "<DUP-8>", [(22, 22)]),
    "a dash for no base": ("c 2 A - . . GT 1", "allele -", [(2, 2)]),
    "a dash for REF": ("c 2 - G . . GT 1", "allele G", [(2, 2)]),
    "Pilon's gap": ("c 22 CGATA CNNNNTTCGAT . SVTYPE=INS;IMPRECISE GT 1/1", "CNNNN", [(22, 26)]),
    "a gap of REF's length": ("c 22 CGATA CNNCC . SVTYPE=INS;IMPRECISE GT 1/1", "CNNCC", [(22, 26)]),
    "an allele that was taken out": ("c 2 A G . . GT 2/2", "GT names", [(2, 2)]),
    "depths of other alleles": ("c 2 A G,T . . GT:AD 1:10,90", "AD has the wrong number", [(2, 2)]),
    "too few counts": ("c 2 A G,T . . GT:RO:AO 0:70:20", "AO has the wrong number", [(2, 2)]),
    "a negative count": ("c 2 A G . . GT:AD 1:-3,90", "AD is negative", [(2, 2)]),
}


@pytest.mark.parametrize("ploidy", [1, 2])
@pytest.mark.parametrize(("record", "reason", "unread"), ODD.values(), ids=ODD)
def test_an_odd_record_costs_only_its_site(load, record, reason, unread, ploidy):
    outcome = load(f"{record} / c 9 C T . . GT 1/1", ploidy=ploidy)
    assert (outcome.only.calls(), outcome.only.unread()) == ({"9-MUT-T": (1, -1)}, unread)
    (rejected,) = outcome.rejected
    assert rejected.place == "line 3"
    assert reason in rejected.reason


def test_one_record_without_a_fraction_among_lofreqs(load):
    outcome = load("c 2 A G . DP=50;AF=0.2 / c 9 C T . DP=50", samples=())
    assert (outcome.only.calls(), outcome.only.unread()) == ({G: (0.2, 50)}, [(9, 9)])
    assert [record.name for record in outcome.rejected] == ["c:9"]


def test_an_empty_cell_leaves_its_block_in_force_in_a_record_without_len(load):
    records = "c 1 G <*> . . GT:LEN 0/0:8 0/0:40 0/0:4 / c 9 CA C,<*> . . GT:DP 1/1:30 . ."
    samples = load(records, samples="abc", meta=['##FORMAT=<ID=LEN,Number=1,Type=Integer,Description="">']).samples
    assert [sample.unread() for sample in samples.values()] == [[(11, 40)], [], [(5, 40)]]


def shares_by_plain_parse(lines):
    """Position -> key -> (fraction, depth), for the sites of one base that no other record touches."""
    shares, touched = {}, defaultdict(int)
    for _, position, _, ref, alts, _, verdict, _, keys, cell in (line.split() for line in lines if line[0] != "#"):
        for at in range(int(position), int(position) + len(ref)):
            touched[at] += 1
        values = dict(zip(keys.split(":"), cell.split(":"), strict=True))
        reads = [int(count) for count in values["COV"].split(",")]
        if len(ref) == 1 and alts != "." and all(len(alt) == 1 for alt in alts.split(",")):
            is_read = verdict in ("PASS", "MIN_FRS", "MIN_FRS;MIN_GCP") and sum(reads) >= 10
            shares[int(position)] = {
                f"{position}-MUT-{alt}": (count / sum(reads), sum(reads))
                for alt, count in zip(alts.split(","), reads[1:], strict=True)
                if is_read and count > 1 and count / sum(reads) >= 0.03
            }
    return {position: calls for position, calls in shares.items() if touched[position] == 1}


@pytest.mark.long
def test_minority_alleles_of_real_isolates_are_the_shares_of_cov(tmp_path):
    reference, minor = read_reference(real_data("tb-reference/h37rv.fa.gz")), 0
    reference = type(reference).from_sequences({"NC_000962.3": reference.fetch(*reference.lengths)})
    with TarFile.open(real_data("tb-isolates/vcfs.tar.xz")) as archive:
        for _, member in zip(range(20), (member for member in archive if member.isfile()), strict=False):
            (path := tmp_path / "isolate.vcf").write_bytes(archive.extractfile(member).read())
            by_site = shares_by_plain_parse(path.read_text().splitlines())
            calls = run_loader(vcf, path, reference, ploidy=Ploidy(1, True), assume_covered=True).only.calls()
            stored = {key: call for key, call in calls.items() if "MUT" in key and int(key.split("-")[0]) in by_site}
            assert stored == {key: call for site in by_site.values() for key, call in site.items()}
            minor += sum(fraction < 0.5 for fraction, _ in stored.values())
    assert minor > 500
