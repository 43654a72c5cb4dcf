"""Pipes over real files, each beside the bcftools commands that a person would type for it."""

import shutil
from typing import NamedTuple

import pytest

from mutstore.subset.pipe_parser import OPTIONS, parse_pipe
from tests.needs import real_data
from tests.subset.pipes import Project, judged

FISH = {
    "1": ".1",
    "4": ".4",
    "21": ".21",
    "8": ".8",
    "13": ".13",
    "4-reordered": ".4_with_edits_to_change_sample_order",
    "8-new": ".8_edit_new_sample_names",
    "13-new": ".13_edit_new_sample_names",
    "first": "_first_10_samples",
    "last": "_last_10_samples",
    "renamed": "_changed_sample_names",
}
SAMPLES = {
    "F": "5a_HOM-I7,1b_HOM-G55,4_HOM-P25",  # in first's order
    "L": "8_HOM-E59,8_HOM-E78,5a_HOM-I20",  # in last's order
    "W": "8_HOM-E78,8_HOM-E59,4_HOM-P25,5a_HOM-I20,1b_HOM-G55,5a_HOM-I7",  # both, in the order of the split files
    "N": "21_TEST,23_TEST",
    "T": "2_TEST,7_TEST",
    "H": "HG00096,HG00100,HG01879,HG02922,NA18525,NA19017,NA19238,NA20845",
    "A": "HG00096,HG00100,HG01879,HG02922",
    "B": "NA18525,NA19017,NA19238,NA20845",
}
R = "22:16050000-16056000"
# kg-a and kg-b are disjoint. kg-c overlaps both, in another order, and reaches further.
DERIVED = f"""
view -r 22:16050000-16070000 kg.vcf.gz | keep kg-start.vcf.gz
view -r {R} -s $A,HG00097 kg.vcf.gz | keep kg-a.vcf.gz
view -r {R} -s $B,NA21144 kg.vcf.gz | keep kg-b.vcf.gz
view -r 22:16050000-16060000 -s NA20845,NA19238,NA19017,NA18525,HG02922,HG01879,HG00100,HG00096 kg.vcf.gz \\
    | keep kg-c.vcf.gz
view -h kg-c.vcf.gz
"""


class Case(NamedTuple):
    files: str
    samples: str  # none for all
    pipe: str
    judge: str
    combine_first: bool = False


def human(pipe, judge):
    return Case("kg", "H", pipe, judge)


def fish(pipe, judge):
    return Case("first", "F", pipe, judge)


CASES = [
    fish("view -s", "view -s $F first.vcf.gz"),
    fish("view -r 21,1:17504018", "view -s $F -r 1:17504018,21 first.vcf.gz"),
    fish("view -t ^21,6", "view -s $F -t ^21,6 first.vcf.gz"),
    fish("view -g miss", "view -s $F -g miss first.vcf.gz"),
    fish("view --genotype ^het -I", "view -s $F -g ^het -I first.vcf.gz"),
    fish("view -i 'MAF>0.3'", "view -s $F -i 'MAF>0.3' first.vcf.gz"),
    fish("view -s; view -i 'MAF>0.3'", "view -s $F first.vcf.gz | view -i 'MAF>0.3'"),
    fish("view -q 0.3; view --samples", "view -q 0.3 first.vcf.gz | view -s $F"),
    fish("view -x", "view -s $F -x first.vcf.gz"),
    fish("view -XP --force-samples --with-header --no-version", "view -s $F -X -P first.vcf.gz"),
    fish("view -Gs", "view -s $F -G first.vcf.gz"),
    fish("view -a -k", "view -s $F -a -k first.vcf.gz"),
    fish("view -e 'ID=\"a;b\" || POS<2e7'; view -v snps", "view -s $F -e 'POS<2e7' first.vcf.gz | view -v snps"),
    Case("first", "4_HOM-P25", "view -u", "view -s 4_HOM-P25 -u first.vcf.gz"),
    Case("first", "4_HOM-P25", "view -U", "view -s 4_HOM-P25 -U first.vcf.gz"),
    Case("first", "", "view -s -Q 0.25:minor", "view -Q 0.25:minor first.vcf.gz"),
    human(f"view -r {R}", f"view -s $H -r {R} kg.vcf.gz"),
    human("view -r 22:16060000-16060500", "view -s $H -r 22:16060000-16060500 kg.vcf.gz"),
    human(
        "view -r 22:16060000-16060500 --regions-overlap 0",
        "view -s $H -r 22:16060000-16060500 --regions-overlap 0 kg.vcf.gz",
    ),
    human(
        "view --regions-overlap=2 -r 22:16.4M-16402k,22:16050600-16051000,22:16050100-16050700",
        "view -s $H --regions-overlap 2 -r 22:16050100-16051000,22:16400000-16402000 kg.vcf.gz",
    ),
    human("view -t 22:16060000-16060500", "view -s $H -t 22:16060000-16060500 kg-start.vcf.gz"),
    human(
        "view -t 22:16060000-16060500 --targets-overlap 1",
        "view -s $H -t 22:16060000-16060500 --targets-overlap 1 kg-start.vcf.gz",
    ),
    human(f"view -r {R} -t ^22:16050500-16053000", f"view -s $H -r {R} -t ^22:16050500-16053000 kg.vcf.gz"),
    human(
        "view -r 22:16051000-16051100; view -r 22:16060000-16060100",
        "view -s $H -r 22:16051000-16051100 kg.vcf.gz | keep x; view -r 22:16060000-16060100 x",
    ),
    human(f"view -c 1; view -r {R}", f"view -s $H -c 1 kg-start.vcf.gz | keep x; view -r {R} x"),
    human(f"view -r {R} -V snps", f"view -s $H -r {R} -V snps kg.vcf.gz"),
    human("view -r 22:16050000-16070000 -v indels,other", "view -s $H -v indels,other kg-start.vcf.gz"),
    human(f"view -r {R} -m3", f"view -s $H -r {R} -m 3 kg.vcf.gz"),
    human(f"view -r {R} -m2 -M2 -c2:alt1 -C 5:nonmajor", f"view -s $H -r {R} -m2 -M2 -c2:alt1 -C5:nonmajor kg.vcf.gz"),
    human(f"view -r {R} -p -g het -a", f"view -s $H -r {R} -p -g het -a kg.vcf.gz"),
    human(f"view -r {R} -e '-20000>0-INFO/DP'", f"view -s $H -r {R} -e 'INFO/DP>20000' kg.vcf.gz"),
    human(f"view -r {R} -n", f"view -s $H -r {R} -n kg.vcf.gz"),
    # No record here has an unseen allele, and the judge may be older than -A. test_pipe_running.py has its effect.
    human(f"view -r {R} -AA", f"view -s $H -r {R} kg.vcf.gz"),
    Case("kg", "", "view -r 22:16050000-16052000 -q 0.01", "view -r 22:16050000-16052000 -q 0.01 kg.vcf.gz"),
    Case(
        "first last", "F L", "view -s", "view -s $F first.vcf.gz | keep x; view -s $L last.vcf.gz | keep y; merge x y"
    ),
    Case(
        "first last renamed",
        "F L T",
        "view -c 3",
        "view -c3 -s $T renamed.vcf.gz | keep x; view -c3 -s $F first.vcf.gz | keep y;"
        "view -c3 -s $L last.vcf.gz | keep z; merge x y z | bcftools sort",
    ),
    Case("first last", "F L", "view -G", "merge first.vcf.gz last.vcf.gz | view -s $F,$L -G"),
    Case("first last", "F L", "view -q 0.4", "merge first.vcf.gz last.vcf.gz | view -s $F,$L -q 0.4", True),
    Case("first last", "F L", "view -x -r 21,5,4", "merge first.vcf.gz last.vcf.gz | view -s $F,$L -x -t 21,5,4", True),
    Case(
        "kg-a kg-b",
        "H",
        "view -c 1",
        "view -s $A -c1 kg-a.vcf.gz | keep x; view -s $B -c1 kg-b.vcf.gz | keep y; merge x y",
    ),
    Case("1 4 21 13", "W", "view -s", "concat 1.vcf.gz 4.vcf.gz 21.vcf.gz 13.vcf.gz | view -s $W"),
    Case("1 4 21 13", "", "view -r 21:2e7-,4", "concat 4.vcf.gz 21.vcf.gz | view -t 4,21:20000000-40000000"),
    Case(
        "1 8 13 8-new 13-new",
        "W N",
        "view -s",
        "concat 1.vcf.gz 13.vcf.gz 8.vcf.gz | view -s $W | keep x;"
        "concat 13-new.vcf.gz 8-new.vcf.gz | view -s $N | keep y; merge x y | bcftools sort",
    ),
    Case(
        "1 4-reordered",
        "W",
        "view -s",
        "view -s $W 1.vcf.gz | keep x; view -s $W 4-reordered.vcf.gz | keep y; concat x y",
    ),
    # The reordered file has the other's names in a new order above the same calls, which agree for the two that moved.
    Case("4 4-reordered", "W", "view -s", "view -s $W 4.vcf.gz"),
    Case("21 first", "F", "view -s", "view -s 4_HOM-P25,1b_HOM-G55,5a_HOM-I7 first.vcf.gz"),
    Case(
        "kg-a kg-b kg-c",
        "H",
        "view -i 'QUAL>0'",
        "view -s $H -r 22:16050000-16060000 kg.vcf.gz | bcftools annotate -x INFO/DP",
    ),
]


def stored_name(short):
    return f"HOM_20ind_17SNPs{FISH[short]}.vcf.gz" if short in FISH else f"{short}.vcf.gz"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judge")
    for short in FISH:
        judged(
            f"keep {short}.vcf.gz < '{real_data('vcf-divbase') / stored_name(short)}'; view -h {short}.vcf.gz", folder
        )
    shutil.copyfile(next(real_data("vcf-1000g").glob("*.vcf.gz")), folder / "kg.vcf.gz")
    judged(variables() + "bcftools index kg.vcf.gz" + DERIVED, folder)
    return folder


def variables():
    return "".join(f"{name}={value}; " for name, value in SAMPLES.items())


@pytest.fixture(scope="module")
def project(new_address, folder):
    project = Project.new(new_address(), folder)
    with project.database:
        humans = [folder / f"{name}.vcf.gz" for name in ("kg", "kg-a", "kg-b", "kg-c")]
        project.database.upload(*humans, *(real_data("vcf-divbase") / stored_name(short) for short in FISH))
        yield project


def comparable(vcf, case):
    """Where files share a sample, the judge reads one of them: so INFO has another order, and keeps its DP."""
    if not any(shared in case.files for shared in ("kg-c", "reordered", "21 first")):
        return vcf.records
    return [[*r[:7], sorted(f for f in r[7].split(";") if not f.startswith("DP=")), *r[8:]] for r in vcf.records]


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, marks=[pytest.mark.long] * bool(number % 4)) for number, case in enumerate(CASES)],
    ids=lambda case: f"{case.files}: {case.pipe}",
)
def test_records_equal_those_of_bcftools(project, folder, case):
    samples = [name for key in case.samples.split() for name in SAMPLES.get(key, key).split(",")] or None
    files = [stored_name(short) for short in case.files.split()]
    ours = project.run(case.pipe, files, samples, combine_first=case.combine_first)
    theirs = judged(variables() + case.judge, folder)
    assert ours.samples == theirs.samples
    assert comparable(ours, case) == comparable(theirs, case)
    assert theirs.records or case.pipe.endswith(" -n")  # every record of these files has an ID


def test_the_pipes_use_every_allowed_option():
    used = {name for case in CASES for segment in parse_pipe(case.pipe, False).segments for name, _ in segment.options}
    assert used == {option.name for option in OPTIONS if not option.refusal}
    assert len(CASES) >= 40
