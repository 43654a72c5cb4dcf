"""`mutstore qc` against planted faults. All data is simulated."""

import subprocess

import pytest

import mutstore
from benchmarks.amplicon_run import AmpliconRun, findings
from mutstore.errors import UsageError
from mutstore.formats.amplicons import read_amplicons
from tests.builders import GENOME, counts, mutated, new_store, other_base, substitution, write_fasta, write_sheet
from tests.needs import real_data

LINEAGE = 100, 400, 700, 1000, 1300, 1600


@pytest.mark.parametrize(
    ("form", "seed"),
    [
        *((form, seed) for form in ("consensus", "vcf") for seed in range(3)),
        *(pytest.param("reads", seed, marks=pytest.mark.long) for seed in range(3)),
    ],
)
def test_a_run_of_48(tmp_path, form, seed):
    run = AmpliconRun(seed)
    with mutstore.init(tmp_path / "store.db", reference=run.write_reference(tmp_path)) as store:
        report = run.load(store, tmp_path, form)
        assert set(report.need_a_look) == {"NTC", run.mixture, run.failed}
        assert any("contaminated negative control" in note for note in report.notes)
        assert report.notes[-1].endswith("mutstore qc --load 1")
        review = store.qc(primers=None if form == "reads" else run.write_primers(tmp_path))
        found = findings(run, review)
        assert (found.pop("clean samples named"), found.pop("wrong sources")) == (0, 0)
        assert found.pop("what leaked into it") or form == "consensus"
        assert all(found.values()), found
        assert set(review.bad) == {run.mixture, run.failed}
        worst, second, *_ = review.amplicons
        without = [name for name, (_, worked) in run.wells.items() if len(worked) == len(run.spans) - 1]
        assert (worst["amplicon"], worst["dropped"], second["dropped"]) == (f"sim_{run.weak + 1}", len(without), 0)
        if form != "consensus":
            (alone,) = store.qc(run.mixture)
            assert (alone["leaked_from"], alone["minor_share"]) == (run.source, pytest.approx(0.3, abs=0.04))


def load_calls(store, folder, samples):
    """Each sample maps positions to fractions."""
    (folder := folder / f"run{store.info()['version']}").mkdir()
    for name, fractions in samples.items():
        rows = [("virus", at, GENOME[at - 1], other_base(at), share, 500) for at, share in sorted(fractions.items())]
        write_sheet(folder / f"{name}.tsv", rows, ("REGION", "POS", "REF", "ALT", "ALT_FREQ", "TOTAL_DP"))
    return store.load(sorted(folder.iterdir()), assume_covered=True)


def fixed(*positions, share=1):
    return dict.fromkeys(positions, share)


def test_a_relative_of_the_source_is_not_blamed(tmp_path):
    others = {"cousin": fixed(*LINEAGE, 2000), "basal": fixed(*LINEAGE), "host": fixed(50), "plain": fixed(60)}
    mixed = fixed(50, share=0.8) | fixed(*LINEAGE, 2500, share=0.2)
    with new_store(tmp_path / "store.db", tmp_path) as store:
        load_calls(store, tmp_path, {**others, "mixed": mixed, "source": fixed(*LINEAGE, 2500)})
        assert [(row["sample"], row["leaked_from"]) for row in store.qc() if row["reasons"]] == [("mixed", "source")]
        load_calls(store, tmp_path, {f"{name}2": calls for name, calls in {**others, "mixed": mixed}.items()})
        row, *_ = store.qc()
        assert (row["sample"], row["leaked_from"], row["minor_share"]) == ("mixed2", None, 0.2)
        assert {row["leaked_from"] for row in store.qc(where=substitution(100), include_mixed=True)} == {None, "source"}


def test_variation_within_a_host_is_no_mixture(tmp_path):
    with new_store(tmp_path / "store.db", tmp_path) as store:
        load_calls(store, tmp_path, {"a": {100: 0.04, 200: 0.07, 300: 0.12, 400: 0.45, 500: 0.05, 600: 0.3}})
        assert [row["minor_share"] for row in store.qc()] == [None]


def test_controls_clean_and_failed(new_address, tmp_path):
    records = {"a": mutated(100), "b": GENOME, "NTC": "N" * 3000, "POS_CTRL": GENOME[:900]}
    with new_store(new_address(), tmp_path) as store:
        assert store.load(write_fasta(tmp_path / "run.fasta", records)).need_a_look == ["POS_CTRL"]
        review = store.qc()
        assert {row["sample"]: row["reasons"] for row in review if row["control"]} == {
            "POS_CTRL": "failed positive control: only 30% of the genome covered",
            "NTC": None,
        }
        assert review.withdraw_command is None
        store.revise("a", set={"ward": "3"})
        store.withdraw("b", reason="a test")
        assert [len(store.qc(**options)) for options in ({}, {"as_of": 1}, {"where": "ward=3"})] == [3, 4, 1]
        with pytest.raises(UsageError, match="no version that loaded"):
            store.qc(load=2)


def test_the_command_keeps_any_name_as_text(tmp_path):
    names = ["-rf", "it's $(echo x)", "`replace=True`", "a;b\x1b[0m"]
    records = {f"good{number}": GENOME for number in range(6)} | {f"s{n}": GENOME[:60] for n in range(len(names))}
    with new_store(tmp_path / "store.db", tmp_path) as store:
        store.load(write_fasta(tmp_path / "run.fasta", records))
        for name in names:
            store.load(write_fasta(tmp_path / "one.fasta", {"x": GENOME[:60]}), sample=name)
        command = store.qc(names).withdraw_command
    script = f"""mutstore() {{ printf '%s\\0' "$@"; }}; {command}"""
    words = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout.split("\0")
    assert words == ["withdraw", "--reason", "failed QC", "--", *sorted(names), ""]


def test_a_control_that_was_stored_as_a_sample(tmp_path, monkeypatch):
    fasta = write_fasta(tmp_path / "run.fasta", {"a": GENOME, "b": GENOME, "NTC": mutated(100)})
    with new_store(tmp_path / "store.db", tmp_path) as store:
        with monkeypatch.context() as patch:  # as format 1 did
            patch.setattr("mutstore.loaders.steps.load.settle_controls", lambda *_: {})
            store.load(fasta)
        assert store.load(fasta).unchanged == 3
        store.load(write_fasta(tmp_path / "next.fasta", {"c": GENOME}))
        assert counts(store, substitution(100)) == {"all": (1, 4, 4, 0)}
        assert store.qc().notes[-1].endswith("mutstore revise --control negative NTC")
        store.revise("NTC", control="negative")
        assert counts(store, substitution(100)) == {"all": (0, 3, 3, 0)}
        assert "revise" not in store.qc().notes[-1]


def test_a_scheme_is_kept_with_its_load(new_address, tmp_path):
    run = AmpliconRun(0, amplicons=8)
    run.wells = {"a": ({frozenset(): 1}, {0, 1, 2, 3, 5, 6, 7})}
    with mutstore.init(address := new_address(), reference=run.write_reference(tmp_path)) as store:
        run.load(store, tmp_path, "reads")
        assert not store.verify()
    mutstore.copy(address, tmp_path / "copy.db")
    with mutstore.open(tmp_path / "copy.db") as store:
        assert [row["dropped_amplicons"] for row in store.qc()] == ["sim_5"]


@pytest.mark.long
def test_the_amplicons_of_artic_v3(tmp_path):
    folder = real_data("fastq-sars2")
    with mutstore.init(tmp_path / "store.db", reference=folder / "MN908947.3.fasta") as store:
        amplicons = read_amplicons(folder / "artic-v3.scheme.bed", store._settings.reference)
    assert [amplicon.name for amplicon in amplicons] == [f"nCoV-2019_{number}" for number in range(1, 99)]
    assert amplicons[0][2:] == (55, 385)
