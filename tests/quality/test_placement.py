"""Placement on simulated trees, against a plain comparison of the sample with every node."""

import pickle
import random

import pytest

from mutstore.genome import intervals
from mutstore.genome.annotation import Annotation
from mutstore.genome.calls import Call, Calls
from mutstore.genome.mutation import Mutation
from mutstore.genome.part import parts_of
from mutstore.genome.reference import Reference
from mutstore.quality._consensus import Consensus
from mutstore.quality.assessing import Assessor, StoredSample
from mutstore.quality.dataset_files import read_dataset
from mutstore.quality.placement import TreePlacer
from tests.builders import GENOME, mutated, other_base, random_bases, substitution
from tests.quality.simulated_datasets import assessed, auspice, node, write_dataset


def transitions(positions, fraction=1.0):
    return [Call(Mutation.substitution("virus", position, other_base(position)), fraction) for position in positions]


def changed(letters, count, chance, alphabet):
    return letters | {chance.randint(1, len(letters)): chance.choice(alphabet) for _ in range(count)}


def random_tree(reference, chance):
    """The root, and each node's letters and prior, depth first."""
    nodes = []

    def grow(parent, depth):
        letters, prior = changed(parent, chance.randrange(4), chance, "ACGT-"), -chance.randrange(3)
        nodes.append((letters, prior))
        mutations = [f"{parent[at]}{at}{letters[at]}" for at in letters if letters[at] != parent[at]]
        children = [grow(letters, depth + 1) for _ in range(chance.randint(0, 3) if depth < 5 else 0)]
        return node("any", mutations, children, placement_prior=prior)

    return grow(reference, 0), nodes


@pytest.mark.parametrize("seed", range(20))
def test_the_node_and_the_private_mutations_are_those_of_a_plain_search(tmp_path, seed):
    chance, genome = random.Random(seed), random_bases(60, seed)
    reference = dict(enumerate(genome, 1))
    root, nodes = random_tree(reference, chance)
    labelled = {f"{position}T": ["any"] for position in reference}
    qc = {"snpClusters": {"enabled": True, "windowSize": 8, "clusterCutOff": 2, "scoreWeight": 50}}
    tree = auspice(root, masked=[(1, 4)])
    dataset = read_dataset(
        write_dataset(tmp_path, tree, (), genome, qc=qc, mutLabels={"nucMutLabelMap": labelled})
    ).dataset
    placer = TreePlacer(dataset.tree, genome, dataset.rules)
    for _ in range(50):
        start = {at: letter.replace("-", reference[at]) for at, letter in chance.choice(nodes)[0].items()}
        sample = changed(changed(start, chance.randrange(12), chance, "ACGT"), chance.randrange(90), chance, "N")
        known = {at: letter for at, letter in sample.items() if letter != "N"}
        calls = Calls.of(
            Call(Mutation.substitution("", at, base)) for at, base in known.items() if base != reference[at]
        )
        unread = intervals.merged((at, at) for at in sample if at not in known)
        placement = placer.place(Consensus(calls.table.tobytes(), unread.tobytes(), len(genome)))

        differences = [[at for at in known if known[at] != own[at].replace("-", reference[at])] for own, _ in nodes]
        ranks = [(sum(at > 4 for at in found), -prior) for found, (_, prior) in zip(differences, nodes, strict=True)]
        assert placement.node == ranks.index(min(ranks))
        private = differences[placement.node]
        assert placement.private_mutations == len(private)
        assert placement.reversions == sum(known[at] == reference[at] for at in private)
        assert placement.labelled == sum(known[at] == "T" != reference[at] for at in private)
        crowded = "".join(" x"[sum(at - 8 <= other <= at for other in private) > 2] for at in private)
        assert placement.clusters == len(crowded.split())


ONE, TWO = range(100, 1300, 100), range(1600, 2800, 100)


@pytest.fixture
def datasets(tmp_path):
    one, two = node("one", map(substitution, ONE)), node("two", map(substitution, TWO))
    twins = [node(name, [substitution(2900 + number)], placement_prior=-1) for number, name in enumerate("abc")]
    one["children"] = twins
    return [read_dataset(write_dataset(tmp_path, auspice(node("root", children=[one, two])))).dataset]


def test_a_mixture_has_the_clade_of_its_clear_majority(datasets):
    fields = assessed(transitions(ONE, 0.3) + transitions(TWO, 0.7), datasets=datasets)
    assert (fields["clade"], fields["mixed_sites"], fields["private_mutations"]) == ("two", "24", "0")
    fields = assessed(transitions(ONE, 0.9) + transitions(TWO, 0.1), datasets=datasets)
    assert (fields["clade"], fields["mixed_sites"]) == ("one", "0")


def test_a_sample_gets_no_label_that_its_reads_leave_open(datasets):
    def clade(calls, *unread):
        return assessed(calls, unread, datasets)["clade"]

    assert clade([], (1, 3000)) == clade([], (1, 110), (190, 3000)) == ""
    assert clade(transitions(ONE), (1500, 3000)) == ""  # a, b and c are equally near
    assert clade(transitions(TWO), (1, 1500)) == "two"
    assert clade(transitions(ONE), (2900, 2900)) == "a"  # in a whole genome the prior decides


def test_a_deletion_is_not_private_where_the_tree_has_it_further_right(tmp_path):
    genome = GENOME[:99] + "GACACACT" + GENOME[107:]
    datasets = [read_dataset(write_dataset(tmp_path, auspice(node("root", ["A105-", "C106-"])), (), genome)).dataset]
    for stop, private in [(102, "0"), (104, "1")]:
        calls = [Call(Mutation.deletion("virus", 101, stop))]
        assert assessed(calls, (), datasets, genome)["private_mutations"] == private


@pytest.mark.parametrize("start", [1001, 1020, 1045, 1061])
def test_the_clade_does_not_depend_on_where_an_aligner_cut_a_repeat(tmp_path, start):
    """The reference has two copies of 60 bases. The sample has the first one's start and the second one's end."""
    genome = GENOME[:1060] + mutated(1005, 1010, 1050, 1055)[1000:1060] + GENOME[1120:]
    own = genome[:1029] + genome[1089:]
    row = own[: start - 1] + genome[start - 1 : start + 59] + own[start - 1 :]
    calls = [Call(Mutation.substitution("virus", at, base)) for at, base in enumerate(row, 1) if base != genome[at - 1]]
    decoys = [node("decoy", [f"{genome[at - 1]}{at}{genome[other - 1]}"]) for at, other in [(1065, 1005), (1050, 1110)]]
    decoys.append(node("far", [substitution(100)]))
    datasets = [read_dataset(write_dataset(tmp_path, auspice(node("root", children=decoys)), (), genome)).dataset]
    fields = assessed([*calls, Call(Mutation.deletion("virus", start, start + 59))], (), datasets, genome)
    assert (fields["clade"], fields["private_mutations"]) == ("root", "1")


def test_segments_have_labels_of_their_own_and_the_worst_decides_the_status(tmp_path):
    tree = auspice(node("root", children=[node("one", [substitution(100)], short="1")]), labels=["short"])
    qc = {"missingData": {"enabled": True, "missingDataThreshold": 100}}
    plain, with_tree = (read_dataset(write_dataset(tmp_path, given, qc=qc)).dataset for given in (None, tree))
    reference = Reference.from_sequences(dict.fromkeys(("MP", "HA", "NA"), GENOME))
    assessor = Assessor(Annotation(reference, []), [plain.on("MP"), with_tree.on("HA"), with_tree.on("NA")])
    parts = [
        *parts_of(reference, "HA", Calls.of([]), intervals.NONE),
        *parts_of(reference, "NA", Calls.of(transitions([100])), intervals.merged([(201, 300)])),
    ]
    fields = assessor.assess([StoredSample(parts, [])])
    assert list(fields.items())[:4] == [
        ("clade", ["root"]),
        ("short", [""]),
        ("NA_clade", ["one"]),
        ("NA_short", ["1"]),
    ]
    assert (fields["qc_status"], fields["qc_reasons"]) == (["bad"], ["NA: 100 of 3,000 bases unread"])
    assert pickle.loads(pickle.dumps(assessor)).assess([StoredSample(parts, [])]) == fields
