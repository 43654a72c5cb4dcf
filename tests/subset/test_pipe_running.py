"""The corners of filtering and combining, on simulated files."""

import random

import pytest

from mutstore.errors import MutstoreError
from mutstore.subset import combine as combining
from tests.builders import GENOME, mutated, new_store, other_base, write_fasta
from tests.subset.pipes import Project, judged, write_vcf


@pytest.fixture
def project(tmp_path):
    """What is tested here happens after the fetch. test_pipe_real.py runs on both back ends."""
    project = Project.new(tmp_path / "store.db", tmp_path)
    with project.database:
        yield project


def test_names_are_never_syntax_and_paths_stay_out(project):
    names = ["^a", "a,b", "-x", "a", "two words", "é"]
    file = project.add("a b;c.vcf", names, ["1 5 A C . 0/1 1/1 0/0 1/1 ./. 0/1"])
    result = project.run("view -s", [file], [name for name in names if name != "a"])
    assert result.samples == ["^a", "a,b", "-x", "two words", "é"]
    assert result.brief == ["1 5 A C AC=4;AN=8 0/1 1/1 0/0 ./. 0/1"]
    assert sum(line.startswith('##mutstore_created="') and "; Date=" in line for line in result.header) == 1
    assert not any(word in "\n".join([*result.header, result.log]) for word in (str(project.folder), "part-"))
    with pytest.raises(MutstoreError, match=r'(?s)segment 2 on a b;c.vcf.*"NOPE" is not defined') as error:
        project.run("view -s; view -i 'NOPE>1'; view -G", [file], ["a"])
    assert str(project.folder) not in str(error.value)


def test_unseen_alleles_and_novel_sites(project):
    file = project.add("a.vcf", ["a"], ["1 5 A C,<*> . 0/1", "1 6 A <*> . 0/0"])
    assert project.run("view -nA", [file]).brief == ["1 5 A C . 0/1", "1 6 A <*> . 0/0"]
    assert project.run("view -AA", [file]).brief == ["1 5 A C . 0/1", "1 6 A . . 0/0"]


@pytest.mark.long
def test_a_contig_may_have_colons(project):
    file = project.add("a.vcf", ["a"], ["H:1 5 A C . 0/1", "H:1 9 A C . 0/1", "H 1 A C . 1/1"], contigs=["H:1", "H"])
    for regions, positions in {"H:1": ["5", "9"], "{H:1}:9": ["9"], "H:1:2-6": ["5"], "{H}:1": ["1"]}.items():
        assert [record[1] for record in project.run(f"view -r {regions}", [file]).records] == positions


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, 12))])
def test_regions_and_targets_act_as_on_an_indexed_file(project, seed):
    chance = random.Random(seed)
    shapes = ["A C .", "A ACC .", "ACGTAC A .", "ACG ACT .", "A <DEL> END={end}"]
    records = [
        f"{contig} {position} {shape.format(end=position + 25)} 0/1"
        for contig in "12"
        for position in range(1, 120, 2)
        for shape in chance.sample(shapes, chance.randrange(3))
    ]
    file = project.add("a.vcf", ["a"], records)

    def regions():
        starts = [chance.randrange(1, 110) for _ in range(6)]
        return ",".join(f"{chance.choice('12')}:{start}-{start + chance.randrange(15)}" for start in starts)

    for overlap in range(3):
        first = f"-r {regions()} --regions-overlap {overlap}"
        first += chance.choice(["", f" -t ^{regions()}", f" -t {regions()} --targets-overlap 1"])
        second = chance.choice(["-m 1", f"-r {regions()}"])
        theirs = judged(f"keep x < a.vcf; view {first} x | bcftools sort | keep y; view {second} y", project.folder)
        assert sorted(project.run(f"view {first}; view {second}", [file]).records) == sorted(theirs.records)


def test_a_repeated_variant_fails_only_across_files(project):
    a = project.add("a.vcf", ["s"], ["1 5 A C . 0/0", "1 7 A C . 0/1", "1 7 A C . 0/1", "1 9 A <DEL> END=20 0/1"])
    b = project.add("b.vcf", ["s"], ["1 5 A AT . 0/0", "1 6 A G . 0/1", "1 9 A <DEL> END=30 0/1"])
    c = project.add("c.vcf", ["s"], ["1 6 A T,G . 0/2"])
    assert [record[1] for record in project.run("view -a", [a, b], ["s"]).records] == list("5567799")
    with pytest.raises(MutstoreError, match=r"1:6 A>G is repeated: b.vcf and c.vcf"):
        project.run("view -s", [a, b, c], ["s"])


def test_the_result_is_sorted_whatever_the_order_of_contigs(project):
    a = project.add("a.vcf", ["s"], ["2 8 A C . 0/1", "1 8 A C . 0/1"], contigs=["2", "1,length=5"])
    b = project.add("b.vcf", ["s"], ["3 1 A C . 0/1", "1 3 A C . 0/1", "2 90000000 A C . 0/1"], contigs=[])
    c = project.add("c.vcf", ["t"], ["1 5 A C . 1/1", "2 8 A C . 1/1"], contigs=["1", "3", "2"])
    assert project.run("view -m2", [a, b, c]).brief == [
        "2 8 A C AN=4;AC=3 0/1 1/1",
        "2 90000000 A C AN=2;AC=1 0/1 ./.",
        "1 3 A C AN=2;AC=1 0/1 ./.",
        "1 5 A C AN=2;AC=2 ./. 1/1",
        "1 8 A C AN=2;AC=1 0/1 ./.",
        "3 1 A C AN=2;AC=1 0/1 ./.",
    ]


def test_a_header_may_understate_the_length_of_a_contig(project):
    files = [project.add(f"{s}.vcf", [s], ["1 900000000 A C . 0/1"], contigs=["1,length=1000"]) for s in "ab"]
    assert project.run("view -m2", files).brief == ["1 900000000 A C AN=4;AC=2 0/1 0/1"]


def test_shared_samples_are_joined_by_name_and_counted_once(project):
    a = project.add("a.vcf", ["s", "t"], ["1 1 A C DP=9 0/1 1/1", "1 2 A C DP=9 ./. 0/0", "1 3 A C . ./1 0/0"])
    b = project.add("b.vcf", ["u", "s"], ["1 1 A G,C DP=5 0/1 2|0", "1 2 A C DP=5 0/0 1/1", "1 3 A C . 0/0 0/1"])
    result = project.run("view -s", [a, b], ["s", "t", "u"])
    assert result.samples == ["s", "t", "u"]
    assert result.brief == [
        "1 1 A C,G AN=6;AC=3,1 0/1 1/1 0/2",
        "1 2 A C DP=14;AN=6;AC=2 1/1 0/0 0/0",
        "1 3 A C AN=6;AC=1 0/1 0/0 0/0",
    ]
    assert [record[7] for record in project.run("view -G", [a, b], ["s", "t", "u"]).records] == [
        record[7] for record in result.records
    ]


@pytest.mark.parametrize("combine_first", [False, pytest.param(True, marks=pytest.mark.long)])
def test_two_calls_fail_only_for_a_selected_sample(project, combine_first):
    a = project.add("a.vcf", ["s", "t"], ["1 1 A C . 0/1 1/1"])
    b = project.add("b.vcf", ["t", "s"], ["1 1 A C . 1/1 0/0"])
    (record,) = project.run("view -s", [a, b], ["t"], combine_first=combine_first).records
    assert (sorted(record[7].split(";")), record[9:]) == (["AC=2", "AN=2"], ["1/1"])
    with pytest.raises(MutstoreError, match="sample s has two different calls at 1:1 A>C: 0/1 in one file and 0/0"):
        project.run("view -s", [a, b], ["s", "t"], combine_first=combine_first)


@pytest.mark.parametrize("combine_first", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_sample_of_skipped_files_keeps_its_column(project, combine_first):
    a = project.add("a.vcf", ["s", "x"], ["2 1 A C . 0/1 0/1"])
    b = project.add("b.vcf", ["t"], ["1 1 A C . 1/1"])
    result = project.run("view -r 1,9", [a, b], ["s", "t"], combine_first=combine_first)
    assert (result.samples, result.brief) == (["s", "t"], ["1 1 A C AC=2;AN=2 ./. 1/1"])
    assert "Reading 1 of 2" in result.log
    assert "no source has a record on 9" in result.log
    for nothing in ("view -r 1; view -r 2", "view -i 'POS>5'"):
        result = project.run(nothing, [a, b], ["s", "t"], combine_first=combine_first)
        assert (result.samples, result.records) == (["s", "t"], [])


@pytest.mark.long
def test_files_without_samples(project):
    a = project.add("a.vcf", [], ["1 1 A C AC=7;AN=90", "1 2 A C AC=3;AN=80"])
    b = project.add("b.vcf", [], ["1 2 A C AC=3;AN=80", "2 1 A C ."])
    c = project.add("c.vcf", ["s"], ["1 2 A C AC=1;AN=2 0/1"])
    assert project.run("view -G", [a, b]).brief == ["1 1 A C AC=7;AN=90", "1 2 A C AC=3;AN=80", "2 1 A C ."]
    with pytest.raises(MutstoreError, match="repeated"):
        project.run("view -m2", [a, b])
    mixed = project.run("view -m2", [a, c])
    assert (mixed.samples, mixed.brief) == (["s"], ["1 1 A C . .", "1 2 A C AN=2;AC=1 0/1"])
    assert project.run("view -r 2", [b, c]).brief == ["2 1 A C . ./."]


@pytest.mark.long
def test_rounds_of_combining_give_what_one_would(project, monkeypatch):
    chance = random.Random(1)
    files = [
        project.add(f"{n}{contig}.vcf", [f"s{n}"], [f"{contig} {p} A {chance.choice('CG')} DP=3 0/1" for p in places])
        for n in range(5)
        for contig, places in [(c, sorted(chance.sample(range(1, 9), 4))) for c in ("123" if n == 2 else "1")]
    ]
    at_once = project.run("view -c1", files)
    monkeypatch.setattr(combining, "MOST_OPEN_FILES", 2)
    assert project.run("view -c1", files).records == at_once.records
    assert sum(record.count("0/") for record in at_once.brief) == 7 * 4


@pytest.mark.long
def test_more_files_than_one_merge_opens(project):
    paths = [write_vcf(project.folder / f"{n:04}.vcf", [f"s{n}"], [f"1 {n % 7 + 1} A C . 0/1"]) for n in range(700)]
    project.database.upload(*paths)
    result = project.run("view -c1", {path.name for path in paths})
    assert result.samples == [f"s{n}" for n in range(700)]
    assert [sorted(record[7].split(";")) for record in result.records] == [["AC=100", "AN=200"]] * 7


@pytest.mark.long
def test_built_samples_meet_files_under_any_name_of_a_contig(new_address, tmp_path):
    with new_store(new_address(), tmp_path, {"1": GENOME}, aliases={"chr1": "1"}) as database:
        database.load(write_fasta(tmp_path / "genomes.fasta", {"x": mutated(100), "y": mutated(200)}))
        project = Project(database, tmp_path)
        at = {position: f"{position} {GENOME[position - 1]} {other_base(position)}" for position in (100, 200, 300)}
        a = project.add("a.vcf", ["s"], [f"chr1 {at[100]} . 0/1", f"chr1 {at[300]} . 1/1"], contigs=["chr1"])
        b = project.add("b.vcf", ["t"], [f"1 {at[300]} . 0/1"], contigs=["1", "chr1"])
        result = project.run("view -r 1:50-400", [a, b], ["s", "t"], built=["x", "y"])
        assert result.samples == ["s", "t", "x", "y"]
        assert result.brief == [
            f"chr1 {at[100]} AN=4;AC=2 0/1 ./. 1 0",
            f"chr1 {at[200]} AN=2;AC=1 . . 0 1",
            f"chr1 {at[300]} AN=4;AC=3 1/1 0/1 ./. ./.",
        ]
        assert any(line.startswith("##mutstore_note") for line in result.header)
        assert project.run("view -r chr1:200", [], [], built=["x", "y"]).brief == [f"1 {at[200]} AC=1;AN=2 0 1"]


@pytest.mark.parametrize("kinds", ["Integer Float", "Float Integer", "Float String", "String Integer Float"])
def test_a_tag_of_different_types_keeps_its_values_in_a_merge(project, kinds):
    values, files = [{"Integer": "33", "Float": "0.75", "String": "0.999"}[kind] for kind in kinds.split()], []
    for sample, kind, value in zip("abc", kinds.split(), values, strict=False):
        path = write_vcf(project.folder / f"{sample}.vcf", [sample], [f"1 5 A C . 1:{value}"])
        declared = f'##FORMAT=<ID=X,Number=1,Type={kind},Description="">\n#CHROM'
        path.write_text(path.read_text().replace("#CHROM", declared).replace("\tGT\t", "\tGT:X\t"))
        project.database.upload(path)
        files.append(path.name)
    assert project.run("view -v snps", files).records[0][9:] == [f"1:{value}" for value in values]


def tagged(project, sample, column, declared, alt, value):
    number, kind = declared.split()
    field = f"X={value}" if value else "X"
    record = f"1 5 A {alt} {field} 1" if column == "INFO" else f"1 5 A {alt} . 1:{value}"
    path = write_vcf(project.folder / f"{sample}.vcf", [sample], [record])
    text = path.read_text().replace("#CHROM", f'##{column}=<ID=X,Number={number},Type={kind},Description="">\n#CHROM')
    path.write_text(text if column == "INFO" else text.replace("\tGT\t", "\tGT:X\t"))
    project.database.upload(path)
    return path.name


@pytest.mark.long_after(1)
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (("1 Integer", "40"), ("R Integer", "3,50"), {"X_1_Integer": ["40", "."], "X": [".", "3,.,50"]}),
        (("R Integer", "3,50"), ("1 String", "4%"), {"X": ["3,50,.", "."], "X_1_String": [".", "4%"]}),
        ((". Integer", "7,40"), ("R Integer", "3,50"), {"X": ["7,40,.", "3,.,50"]}),
        ((". Integer", "40"), ("R Integer", "3,50"), {"X_any_Integer": ["40", "."], "X": [".", "3,.,50"]}),
        (("1 Integer", "1"), ("A Float", "0.5"), {"X": ["1,.", ".,0.5"]}),
        (("A Integer", "40"), ("R Integer", "3,50"), {"X_A_Integer": ["40,.", "."], "X": [".", "3,.,50"]}),
        (("2 Integer", "1,2"), ("4 Integer", "3,4,5,6"), {"X": ["1,2", "."], "X_4_Integer": [".", "3,4,5,6"]}),
        (("1 Integer", "1234567"), ("1 Float", "0.5"), {"X_1_Integer": ["1234567", "."], "X": [".", "0.5"]}),
    ],
)
def test_a_merge_invents_no_value_for_a_tag_declared_in_two_ways(project, first, second, expected):
    files = [tagged(project, "a", "FORMAT", first[0], "C", first[1])]
    files += [tagged(project, "b", "FORMAT", second[0], "G", second[1])]
    result = project.run("view -v snps", files)
    ((*_, keys, a, b),) = result.records
    columns = zip(keys.split(":"), a.split(":"), b.split(":"), strict=True)
    assert {key: [v if v.strip(".,") else "." for v in values] for key, *values in columns if key != "GT"} == expected
    assert ("Note: values that do not fit" in result.log) == (len(expected) > 1)


@pytest.mark.long
@pytest.mark.parametrize(
    ("declared", "value", "moved"), [("1 Integer", "40", "X_1_Integer=40"), ("0 Flag", "", "X_0_Flag")]
)
def test_nor_for_an_info_tag(project, declared, value, moved):
    files = [tagged(project, "a", "INFO", declared, "C", value), tagged(project, "b", "INFO", "R Integer", "G", "3,50")]
    (record,) = project.run("view -v snps", files).records
    assert {field for field in record[7].split(";") if field.startswith("X")} == {moved, "X=3,.,50"}


def test_an_undeclared_depth_is_summed_in_a_merge(project):
    """As Clair3's can be."""
    path = write_vcf(project.folder / "a.vcf", ["a"], ["1 5 A C DP=11 1"])
    path.write_text(path.read_text().replace("ID=DP,", "ID=OTHER,"))
    project.database.upload(path)
    result = project.run("view -t 1,chr2", ["a.vcf", project.add("b.vcf", ["b"], ["1 5 A C DP=4 1"])])
    assert result.brief == ["1 5 A C DP=15;AN=2;AC=2 1 1"]
    assert "no source has a record on chr2, which -t names" in result.log
