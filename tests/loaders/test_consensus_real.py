"""Real genomes, judged by the alignments that other tools made of them."""

import csv
import re

import pytest

from benchmarks.accuracy import (
    agreement,
    expected_substitutions,
    found_substitutions,
    outside_rsv_duplication,
    with_nextclade,
)
from mutstore.genome.mutation import IUPAC, MutationKind
from mutstore.genome.pieces import Layer, unpack_part
from mutstore.genome.reference import Reference
from mutstore.loaders.consensus import loader as consensus
from tests.builders import write_fasta
from tests.loading import read_reference, read_sequences, run_loader
from tests.needs import real_data


def calls_in(sample):
    (part,) = map(unpack_part, sample.pieces(Layer.CALLS))
    return list(part.calls.on(part.contig))


def substitutions_in(sample):
    (table,) = (unpack_part(piece).calls.table for piece in sample.pieces if piece.layer is Layer.CALLS)
    table = table[(table["kind"] == MutationKind.MUT) & (table["fraction"] == 1)]
    return {(position, chr(base)) for position, base in table[["position", "allele"]].tolist()}


@pytest.mark.parametrize(("column", "least"), [("substitutions", 995), ("aaSubstitutions", 990)])
def test_sars2_substitutions_are_nextclades(column, least):
    result = with_nextclade(real_data("sars2-genbank"), column)
    assert result.records == 1000
    assert result.identical >= least


@pytest.mark.long
def test_rsv_substitutions_are_nextclades_outside_the_duplication():
    folder = real_data("rsv-a")
    for column, least in [("substitutions", 0.995), ("aaSubstitutions", 0.99)]:
        result = with_nextclade(folder, column, outside_rsv_duplication)
        assert result.records == 13_221
        assert result.rejected <= 10
        assert min(result.precision, result.recall) >= least
    found, expected = found_substitutions(folder)["substitutions"], expected_substitutions(folder, "substitutions")
    # Each has a deletion of over 1,000 bases, and minimap2 alone may report only the longer flank.
    assert all(len(found[name] & expected[name]) > 0.98 * len(expected[name]) for name in ("OQ941753.1", "OQ941743.1"))


@pytest.mark.long
def test_aligned_rsv_equals_a_reading_column_by_column():
    path, reference = real_data("rsv-a/expected/aligned.fasta.xz"), read_reference(real_data("rsv-a/reference.fasta"))
    genome = reference.fetch(*reference.lengths)
    samples, rows = run_loader(consensus, path, reference, aligned=True).samples, read_sequences(path)
    assert list(samples) == list(rows)
    for name, row in rows.items():
        start = len(row) - len(row.lstrip("N"))
        columns = [(at, letter) for at, letter in enumerate(row.strip("N"), start + 1) if letter != genome[at - 1]]
        calls = calls_in(samples[name])
        definite = {(m.position, m.bases) for m, fraction, _ in calls if fraction and m.bases}
        assert definite == {(at, letter) for at, letter in columns if letter in "ACGT"}
        mixtures = {(at, base) for at, letter in columns for base in IUPAC.get(letter, "")}
        assert {(m.position, m.bases) for m, fraction, _ in calls if not fraction} == mixtures
        assert samples[name].unread() == [(run.start() + 1, run.end()) for run in re.finditer("[^ACGT-]+", row)]
        # A deletion may have moved left in a repeat, so it is judged by the sequence that it leaves.
        gaps = [run.span() for run in re.finditer("-+", row)]
        ours = [(m.position - 1, m.stop) for m, _, _ in calls if m.kind is MutationKind.DEL]
        assert len(ours) == len(gaps)
        for (start, end), (our_start, our_end) in zip(gaps, ours, strict=True):
            assert genome[:our_start] + genome[our_end:] == genome[:start] + genome[end:]


def test_hiv_pol_of_every_subtype_matches_its_curated_alignment(tmp_path):
    path = real_data("hiv1-pol/sequences.aligned.fasta.xz")
    reference = read_reference(real_data("hiv1-pol/reference.fasta"))
    genome = reference.fetch("HXB2")
    expected = {
        name: {(at, letter) for at, letter in enumerate(row, 2253) if letter in "ACGT" and letter != genome[at - 1]}
        for name, row in read_sequences(path).items()
    }
    ungapped = {name: row.replace("-", "") for name, row in read_sequences(path).items()}
    samples = run_loader(consensus, write_fasta(tmp_path / "pol.fasta", ungapped), reference).samples
    result = agreement({name: substitutions_in(sample.found[0]) for name, sample in samples.items()}, expected)
    assert (result.records, result.rejected) == (720, 0)
    assert min(result.precision, result.recall) >= 0.999
    # Five have crowded substitutions that fit another frame, and AJ251057 has two true frameshifts 10 bases apart.
    gaps = {name: [-len(gap) for gap in re.findall("-+", row.strip("-"))] for name, row in read_sequences(path).items()}
    assert gaps == {
        name: [len(m.bases) - m.deleted for m, _, _ in calls_in(sample) if m.kind is not MutationKind.MUT]
        for name, sample in samples.items()
    }


def test_hiv_rt_indels_are_single_in_frame_events_in_codons_65_to_72():
    reference = read_reference(real_data("hiv1-pol/reference.fasta"))
    samples = run_loader(consensus, real_data("hiv1-sierra/sequences.fasta"), reference).samples
    with open(real_data("hiv1-sierra/expected/mutations.tsv")) as file:
        groups = {row["accession"]: row["group"] for row in csv.DictReader(file, delimiter="\t")}
    indels = {
        name: [m for m, _, _ in calls_in(samples[name]) if m.kind is not MutationKind.MUT]
        for name, group in groups.items()
        if group.startswith("RT_")
    }
    assert (len(samples), len(indels)) == (65, 15)
    for name, (indel,) in indels.items():
        assert (indel.deleted, len(indel.bases)) == ((3, 0) if "DELETIONS" in groups[name] else (0, 6))
        assert 2550 + 3 * 64 <= indel.position <= indel.stop < 2550 + 3 * 72


@pytest.mark.long
def test_flu_segments_go_to_their_contigs_and_the_other_neuraminidase_is_rejected():
    paths = {segment: real_data(f"flu-swine-h1/{segment}.aligned.fasta.xz") for segment in ("HA", "NA")}
    rows = {segment: read_sequences(path) for segment, path in paths.items()}
    strain = next(iter(rows["HA"]))
    reference = Reference.from_sequences({segment: rows[segment][strain].replace("-", "") for segment in rows})
    for segment, path in paths.items():
        unaligned, aligned = (run_loader(consensus, path, reference, aligned=flag).samples for flag in (False, True))
        is_n1 = re.compile(r"\|(classicalSwine|pdm|LAIV-Classical)\|").search
        assert {piece.contig for sample in unaligned.values() for piece in sample.found[0].pieces} == {segment}
        assert list(unaligned) == list(aligned) == [n for n in rows[segment] if segment == "HA" or not is_n1(n)]
        result = agreement(*({n: substitutions_in(s.found[0]) for n, s in way.items()} for way in (unaligned, aligned)))
        assert min(result.precision, result.recall) >= 0.95  # the H1 lineages differ at a quarter of their bases
