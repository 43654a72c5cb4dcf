"""A random history: every earlier answer comes back, and the tables are those of a store built directly."""

import random

import pytest

from mutstore.query.sources.index.index import forget_index
from tests.builders import counts, mutated, new_store, substitution, write_fasta, write_sheet
from tests.query.test_proteins import GENES, GENOME, write_gff
from tests.store.dump import sliced
from tests.store.inside import snapshot_of

SITES = (100, 200, 1500)
NAMES = [f"sample-{letter}" for letter in "abcdefg"]
DATES = ["2020-12-31", "2021-01-01", "2021-01", "2021", ""]
ASKED = [*(substitution(site, GENOME) for site in SITES), "100.", "301-", "301"]


def random_sample(chance):
    letters = dict.fromkeys(chance.sample(SITES, chance.randrange(2)), "N")
    letters |= dict.fromkeys(range(300, 300 + chance.choice([0, 0, 3, 4, 6])), "-")
    genome = mutated(*chance.sample(SITES, chance.randrange(3)), genome=GENOME, letters=letters)
    return genome, chance.choice(DATES), chance.choice("xy")


def load(store, folder, samples):
    genomes = write_fasta(folder / "genomes.fasta", {name: sample[0] for name, sample in samples.items()})
    rows = [(name, *sample[1:]) for name, sample in samples.items()]
    sheet = write_sheet(folder / "sheet.tsv", rows, ["sample", "date", "lab"])
    store.load(genomes, metadata=sheet, aligned=True, replace=True, workers=1)


def step(store, folder, expected, chance):
    """Makes one random change, to the store and to `held`."""
    action = (
        chance.choice(["load", "load", "date", "lab", "withdraw", "withdraw where", "annotate"]) if expected else "load"
    )
    picked = chance.sample(sorted(expected), min(len(expected), 2))
    if action == "load":
        new = {name: random_sample(chance) for name in chance.sample(NAMES, 4)}
        load(store, folder, new)
        expected |= new
    elif action == "date":
        date = chance.choice(DATES)
        store.revise(picked, set={"date": date})
        expected |= {name: (expected[name][0], date, expected[name][2]) for name in picked}
    elif action == "lab":
        store.revise(where="lab=x", set={"lab": "z"})
        expected |= {name: (*sample[:2], "z") for name, sample in expected.items() if sample[2] == "x"}
    elif action == "annotate":
        store.annotate(write_gff(folder / "genes.gff3", dict(chance.sample(sorted(GENES.items()), 1))))
    else:
        where = "lab=y" if action.endswith("where") else None
        store.withdraw(*([] if where else picked), where=where, reason="poor")
        for name in [name for name in expected if expected[name][2] == "y"] if where else picked:
            del expected[name]


def answers(store, names, **options):
    tables = [
        store.frequency(ASKED, **options),
        store.frequency(ASKED, by="month", date_from="2021", **options),
        store.frequency(ASKED, group_by="lab", **options),
        store.mutations(min_frequency=0, **options),
        store.samples(**options),
        store.samples(where="lab=y", **options),
        store.export(**options),
    ]
    as_of = options.get("as_of")
    if store.info(as_of=as_of)["genes"]:
        tables += [store.mutations(amino_acids=True, min_frequency=0, **options)]
    return [(list(table), table.notes) for table in tables], [store.show(name, as_of=as_of) for name in names]


def by_hand(expected, site):
    letters = [genome[site - 1] for genome, _, _ in expected.values()]
    count = sum(letter not in ("N", GENOME[site - 1]) for letter in letters)
    return {"all": (count, len(letters) - letters.count("N"), len(letters), 0)}


def check_random_history(address, direct, folder, seed, steps):
    chance, expected, ever, by_version = random.Random(seed), {}, set(), {}
    with new_store(address, folder, {"virus": GENOME}) as store, new_store(direct, folder, {"virus": GENOME}) as other:
        for _ in range(steps):
            step(store, folder, expected, chance)
            ever |= set(expected)
            for index in (False, True):
                assert counts(store, ASKED[0], index=index) == by_hand(expected, SITES[0])
            assert {(r["sample"], r["date"] or "", r["lab"]) for r in store.samples()} == {
                (name, *sample[1:]) for name, sample in expected.items()
            }
            by_version[store.info()["version"]] = sorted(ever), dict(expected), answers(store, sorted(ever))
        assert [row["samples"] for row in store.versions()] == [len(then) for _, then, _ in by_version.values()]
        for version, (names, _, then) in by_version.items():
            assert answers(store, names, as_of=version) == then
            assert answers(store, names, as_of=version, index=False) == then

        first, last = sorted(chance.sample(sorted(by_version), 2))
        old, new = by_version[first][1], by_version[last][1]
        moved = {row["sample"] for row in store.diff(first, last) if row["what"] != "annotation"}
        assert moved == {name for name, _ in old.items() ^ new.items()}
        letters = [{(name, sample[0][SITES[0] - 1]) for name, sample in side.items()} for side in (old, new)]
        assert {row["sample"] for row in store.diff(first, last, ASKED[0])} == {n for n, _ in letters[0] ^ letters[1]}

        gone = chance.choice(sorted(ever))
        store.purge(gone)
        expected.pop(gone, None)
        for rebuilt in (False, True):
            for (version, (_, then, _)), row in zip(by_version.items(), store.versions(), strict=False):
                then.pop(gone, None)
                assert row["samples"] == len(then)
                assert counts(store, ASKED[0], as_of=version, index=rebuilt) == by_hand(then, SITES[0])
                assert counts(store, "301-", as_of=version)["all"][0] == sum(g[300] == "-" for g, _, _ in then.values())
            forget_index(snapshot_of(store))
        if store.info()["genes"]:
            other.annotate(folder / "genes.gff3")
        if expected:
            load(other, folder, expected)
    assert sliced(address) == sliced(direct)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long_after(1)
def test_a_random_history(tmp_path, seed):
    check_random_history(str(tmp_path / "a.db"), str(tmp_path / "b.db"), tmp_path, seed, 12)


@pytest.mark.long
def test_a_random_history_on_cassandra(new_keyspace, tmp_path):
    check_random_history(new_keyspace(), new_keyspace(), tmp_path, 3, 4)
