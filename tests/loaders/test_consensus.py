"""Simulated consensus sequences with planted changes."""

import random

import pytest

from mutstore.errors import InputError
from mutstore.genome.mutation import Mutation
from mutstore.genome.normalise import left_aligned
from mutstore.genome.pieces import Layer, unpack_part, unpack_sequence
from mutstore.genome.reference import Reference
from mutstore.loaders.consensus import loader as consensus
from mutstore.loaders.consensus.placement import Placer
from tests.loading import run_loader


def random_bases(length, seed):
    return "".join(random.Random(seed).choices("ACGT", k=length))


GENOME = random_bases(12_000, "genome")
REFERENCE = Reference.from_sequences({"virus": GENOME})
OTHER = str.maketrans("ACGT", "CGTA")
FAR = [at for at in range(25, 2990, 10) if not 1490 < at < 1520]  # a tenth of the first 3,000 bases


def reverse_complement(bases):
    return bases.translate(str.maketrans("ACGTRYKMBDHV", "TGCAYRMKVHDB"))[::-1]


def edited(*edits, genome=GENOME):
    """Each edit is a position to substitute, or (first, last, letters) to put in place of those positions."""
    spans = [(e, e, genome[e - 1].translate(OTHER)) if isinstance(e, int) else e for e in edits]
    for first, last, letters in sorted(spans, reverse=True):
        genome = genome[: first - 1] + letters + genome[last:]
    return genome


def substituted(*positions, genome=GENOME):
    return {f"{position}-MUT-{genome[position - 1].translate(OTHER)}" for position in positions}


def deleted(first, last, reference=REFERENCE):
    return left_aligned(reference, Mutation.deletion("virus", first, last)).key(reference)


def inserted(after, bases):
    return left_aligned(REFERENCE, Mutation.insertion("virus", after, bases)).key(REFERENCE)


def said(sample, contig=None):
    return set(sample.calls(contig)), sample.unread(contig)


@pytest.fixture
def load(tmp_path):
    def load(records, reference=REFERENCE, **options):
        records = {"one": records} if isinstance(records, str) else records
        pairs = records.items() if isinstance(records, dict) else records
        (tmp_path / "isolate7.fasta").write_text("".join(f">{name}\n{letters}\n" for name, letters in pairs))
        return run_loader(consensus, tmp_path / "isolate7.fasta", reference, **options)

    return load


@pytest.fixture(params=["seeds", "minimap2"])
def either_way(request, monkeypatch):
    """The answer must not depend on which of the two placed the record."""
    if request.param == "minimap2":
        monkeypatch.setattr(Placer, "_by_seeds", lambda self, bases: None)


@pytest.mark.usefixtures("either_way")
class TestUnaligned:
    def test_the_reference_itself_is_read_everywhere_and_has_no_calls(self, load):
        assert said(load(GENOME).only) == (set(), [])

    @pytest.mark.parametrize("padding", ["", "N", "-", "n", "?", "N-"])
    def test_missing_or_padded_ends_are_unread(self, load, padding):
        sample = load(padding * 70 + edited(500)[100:11_000] + padding * 1500).only
        assert said(sample) == (substituted(500), [(1, 100), (11_001, 12_000)])

    def test_substitutions_at_the_very_ends_are_called(self, load):
        sample = load(edited(101, 102, 105, 898, 900)[100:900]).only
        assert said(sample) == (substituted(101, 102, 105, 898, 900), [(1, 100), (901, 12_000)])

    def test_foreign_ends_give_no_calls(self, load):
        outcome = load(edited((1, 1000, GENOME[700:1000].translate(OTHER)), 2000) + "A" * 40)
        assert said(outcome.only) == (substituted(2000), [(1, 1000)])
        assert "not aligned" in outcome.notes[0]

    @pytest.mark.parametrize("run", [1, 30, 100, 2999, 3000, 3001, 3200, 9000])
    def test_a_run_of_n_of_any_length_is_unread_and_both_flanks_are_called(self, load, run):
        sample = load(edited(50, 3995, (4001, 7000, "N" * run), 7006, 11_000)).only
        assert said(sample) == (substituted(50, 3995, 7006, 11_000), [(4001, 7000)])

    @pytest.mark.parametrize("run", [100, 300])
    def test_substitutions_that_touch_a_run_of_n_are_called(self, load, run):
        assert said(load(edited(4000, (4001, 4300, "N" * run), 4301)).only) == (substituted(4000, 4301), [(4001, 4300)])

    def test_a_deletion_beside_a_run_of_n_is_unread(self, load):
        assert said(load(edited((4001, 4100, "N" * 100), (4101, 4106, "------"))).only) == (set(), [(4001, 4106)])

    def test_a_deletion_clear_of_a_run_of_n_is_called(self, load):
        sample = load(edited((4001, 4100, "N" * 100), (4131, 4136, ""))).only
        assert said(sample) == ({deleted(4131, 4136)}, [(4001, 4100)])

    @pytest.mark.parametrize("length", [1, 9, 72, 200, 201, 382, 5000, 11_000])
    def test_a_deletion_of_any_length_is_one_call(self, load, length):
        sample = load(edited(300, (501, 500 + length, ""), 11_900)).only
        assert said(sample) == (substituted(300, 11_900) | {deleted(501, 500 + length)}, [])

    @pytest.mark.parametrize(("flank", "length"), [(15, 6), (50, 72), (80, 190), (80, 450), (300, 450), (100, 8000)])
    def test_a_deletion_near_an_end_is_found(self, load, flank, length):
        assert said(load(edited((flank + 1, flank + length, ""))).only) == ({deleted(flank + 1, flank + length)}, [])

    def test_a_long_deletion_with_foreign_bases_in_it_is_not_cut_into_several(self, load):
        calls, ((first, last),) = said(load(edited((4001, 7000, random_bases(60, 1)))).only)
        assert not calls
        assert 3990 < first < 4010
        assert 6990 < last < 7010

    @pytest.mark.parametrize("bases", ["T", "GAGCCAGAA", GENOME[5928:6000], GENOME[5400:6000], random_bases(1500, 2)])
    def test_an_insertion_or_duplication_is_one_call(self, load, bases):
        assert said(load(edited((6001, 6000, bases))).only) == ({inserted(6000, bases)}, [])

    def test_a_foreign_stretch_is_unread(self, load):
        calls, ((first, last),) = said(load(edited(100, (4001, 4400, random_bases(400, 3)), 9000)).only)
        assert calls == substituted(100, 9000)
        assert 3990 < first < 4020
        assert 4380 < last < 4410

    def test_a_reverse_complement_reads_like_the_forward_record(self, load):
        forward = edited(40, (900, 905, ""), (2000, 2000, "R"), (3001, 3000, "ACCA"), (5000, 5200, "N" * 100))[20:]
        samples = load({"forward": forward, "reverse": reverse_complement(forward)}).samples
        assert said(samples["reverse"]) == said(samples["forward"])
        assert len(samples["reverse"].calls()) == 5

    def test_an_iupac_code_is_a_mixture_and_unread(self, load):
        sample = load(edited((700, 700, "Y"), (702, 702, "b"))).only
        keys = ["700-MUT-C", "700-MUT-T", "702-MUT-C", "702-MUT-G", "702-MUT-T"]
        assert sample.calls() == dict.fromkeys(keys, (0, -1))
        assert sample.unread() == [(700, 700), (702, 702)]

    @pytest.mark.parametrize(
        ("letters", "alleles"), [("CCRTCC", ["CCATCC", "CCGTCC"]), ("CCNTCC", ["CCNTCC"]), ("NNN", []), ("N" * 50, [])]
    )
    def test_an_insertion_of_uncertain_letters_is_never_a_definite_allele(self, load, letters, alleles):
        after = GENOME.index("AGGA", 3000) + 2
        sample = load(edited((after + 1, after, letters))).only
        assert sample.calls() == {f"{after}-INS-{allele}": (0, -1) for allele in alleles}
        assert sample.unread() in ([(after, after)], [(after + 1, after + 1)])

    def test_an_indel_in_a_repeat_has_its_leftmost_key(self, load):
        genome = edited((1000, 1013, "G" + "CA" * 6 + "T"))
        records = {"shorter": edited((1009, 1010, ""), genome=genome), "longer": genome[:1012] + "CA" + genome[1012:]}
        samples = load(records, Reference.from_sequences({"virus": genome})).samples
        assert [set(sample.calls()) for sample in samples.values()] == [{"1001-DEL-CA"}, {"1000-INS-CA"}]

    def test_case_rna_letters_and_gap_characters_mean_nothing(self, load):
        plain = edited(77, (900, 905, ""), (2000, 2010, "N" * 11))
        odd = edited(77, (900, 905, "--~~--"), (2000, 2010, "???XXXnnnNN"), (3001, 3000, "---")).lower()
        samples = load({"plain": plain, "odd": odd.replace("t", "u")}).samples
        assert said(samples["odd"]) == said(samples["plain"]) == (substituted(77) | {deleted(900, 905)}, [(2000, 2010)])

    @pytest.mark.parametrize("sign", ".-")
    @pytest.mark.parametrize("turned", [str, reverse_complement])
    def test_dropouts_written_as_gaps_are_unread(self, load, sign, turned):
        gaps = [(1001, 1120), (1201, 1206), (5001, 5001)]
        record = edited(77, *((a, b, sign * (b - a + 1)) for a, b in gaps), (3001, 3000, sign * 7), (7000, 7005, ""))
        outcome = load(turned(record))
        assert said(outcome.only) == (substituted(77) | {deleted(7000, 7005)}, gaps)
        assert "`aligned=True`" in outcome.notes[0]

    def test_short_dashes_are_deletions_where_the_record_shows_it(self, load):
        codons, base = [(900, 905, "-" * 6), (2000, 2002, "---")], (4000, 4000, "-")
        records = {"codons": edited(*codons, base), "base": edited(base), "dots": edited(base, (6001, 6003, "..."))}
        samples = load(records).samples
        assert said(samples["codons"]) == ({deleted(900, 905), deleted(2000, 2002)}, [(4000, 4000)])
        assert said(samples["base"]) == (set(), [(4000, 4000)])
        assert said(samples["dots"]) == ({deleted(4000, 4000)}, [(6001, 6003)])

    @pytest.mark.parametrize("origin", [100, 5000])
    def test_a_circular_genome_may_start_anywhere(self, load, origin):
        genome = edited(30, 4000, 11_000)
        assert said(load(genome[origin:] + genome[:origin]).only) == (substituted(30, 4000, 11_000), [])

    def test_an_inverted_stretch_is_read_on_its_own_strand(self, load):
        genome = edited(30, 5000, 11_000)
        sample = load(genome[:4000] + reverse_complement(genome[4000:7000]) + genome[7000:]).only
        assert set(sample.calls()) == substituted(30, 5000, 11_000)
        assert sum(last - first + 1 for first, last in sample.unread()) < 20

    def test_two_copies_in_one_record_are_unread_where_they_disagree(self, load):
        assert said(load(edited(500, 900) + edited(500, 7000)).only) == (substituted(500), [(900, 900), (7000, 7000)])

    def test_each_record_goes_to_its_own_contig(self, load):
        twin = edited(*range(50, 2000, 100), genome=GENOME[:2000])
        segments = {"HA:1-2*": GENOME[:2000], "twin": twin, "NA": GENOME[5000:6500]}
        records = [("strain", edited(77, genome=twin)), ("strain", edited(9, genome=segments["NA"]))]
        sample = load(records, Reference.from_sequences(segments)).only
        assert [said(sample, contig) for contig in segments] == [
            (set(), [(1, 2000)]),
            (substituted(77, genome=twin), []),
            (substituted(9, genome=segments["NA"]), []),
        ]

    def test_a_genome_of_200_bases(self, load):
        reference = Reference.from_sequences({"virus": GENOME[:200]})
        sample = load(edited(3, (100, 102, ""), 170)[:197], reference).only
        assert said(sample) == (substituted(3, 170) | {deleted(100, 102)}, [])

    def test_a_whole_genome_against_one_gene(self, load):
        sample = load(edited(5100), Reference.from_sequences({"gene": GENOME[5000:6000]})).only
        assert said(sample) == (substituted(100, genome=GENOME[5000:]), [])

    def test_n_in_the_reference_is_not_read_by_n_in_the_record(self, load):
        genome = edited((500, 504, "NNNNN"), (800, 800, "R"))
        calls, unread = said(load(genome, Reference.from_sequences({"virus": genome})).only)
        assert (calls, unread) == ({"800-MUT-A", "800-MUT-G"}, [(500, 504), (800, 800)])

    @pytest.mark.parametrize("seed", range(4))
    def test_planted_mutations_are_read_back(self, load, seed):
        rng = random.Random(seed)
        records, planted = {}, {}
        for number in range(25):
            first, last = rng.randint(1, 3000), rng.randint(5000, 12_000)
            edits, calls, unread = [(1, first - 1, ""), (last + 1, 12_000, "")], set(), []
            for at in rng.sample(range(first + 100, last - 200, 150), 10):
                kind, length = rng.randrange(4), rng.randint(1, 40)
                if kind == 0:
                    edits.append(at)
                    calls |= substituted(at)
                elif kind == 1:
                    edits.append((at, at + length - 1, ""))
                    calls.add(deleted(at, at + length - 1))
                elif kind == 2:
                    edits.append((at + 1, at, bases := random_bases(length, rng.random())))
                    calls.add(inserted(at, bases))
                else:
                    edits.append((at, at + length - 1, "N" * rng.choice([length, rng.randint(1, 100)])))
                    unread.append((at, at + length - 1))
            records[f"s{number}"] = rng.choice([str, reverse_complement])(edited(*edits))
            ends = [(start, stop) for start, stop, _ in edits[:2] if start <= stop]
            planted[f"s{number}"] = (calls, sorted(unread + ends))
        assert {name: said(sample) for name, sample in load(records).samples.items()} == planted

    @pytest.mark.parametrize(
        ("before", "after", "growth"),
        [("ACGTCAG", "CGTCAGT", []), ("ACGTCA", "CGT", [-3]), ("ACG", "GTACGT", [3])],
    )
    def test_bases_of_a_far_record_that_fit_another_frame_by_chance_shift_none(self, load, before, after, growth):
        genome = edited((1501, 1500 + len(before), before), genome=GENOME[:3000])
        far = edited(*FAR, (1501, 1500 + len(before), after), genome=genome)
        sample = load(far, Reference.from_sequences({"virus": genome})).only
        assert growths(sample) == growth
        assert applied(sample, genome) == far

    @pytest.mark.parametrize(("others", "apart"), [([], 10), (FAR, 20), (FAR, 40), (FAR, 300)])
    def test_frameshifts_that_undo_each_other_are_called_where_the_bases_bear_them_out(self, load, others, apart):
        others, second = [at for at in others if at != 1501 + apart], 1502 + apart
        records = {
            "inserted": edited(*others, (1501, 1501, ""), (second, second - 1, "A"), genome=GENOME[:3000]),
            "deleted": edited(*others, (1501, 1501, ""), (second, second + 1, ""), genome=GENOME[:3000]),
        }
        assert [growths(sample) for sample in load(records).samples.values()] == [[-1, 1], [-1, -2]]

    def test_two_long_insertions_with_matching_bases_between_them_stay_apart(self, load):
        insertions = (1501, 1500, random_bases(13, 4)), (1513, 1512, random_bases(11, 5))
        assert growths(load(edited(*FAR, *insertions, genome=GENOME[:3000])).only) == [13, 11]

    def test_a_chance_pair_of_frameshifts_goes_and_a_true_one_beside_it_stays(self, load):
        genome = edited((1501, 1507, "ACGTCAG"), genome=GENOME[:3000])
        far = edited(*FAR, (1501, 1507, "CGTCAGT"), (1541, 1541, ""), genome=genome)
        assert growths(load(far, Reference.from_sequences({"virus": genome})).only) == [-1]

    @pytest.mark.parametrize("divergence", [0.01, 0.05, 0.15])
    def test_calls_applied_to_the_reference_give_back_the_sequence(self, load, divergence):
        rng = random.Random(divergence)
        records = {}
        for number in range(15):
            letters = list(GENOME[:3000])
            for at in rng.sample(range(50, 2950), int(3000 * divergence)):
                longer = letters[at] + random_bases(rng.randint(1, 9), rng.random())
                letters[at] = rng.choices([letters[at].translate(OTHER), "", longer], [18, 1, 1])[0]
            records[f"s{number}"] = "".join(letters)
        samples = load(records).samples
        assert {name: applied(sample, GENOME[:3000]) for name, sample in samples.items()} == records


def growths(sample):
    (part,) = map(unpack_part, sample.pieces(Layer.CALLS))
    return [len(m.bases) - m.deleted for m, _, _ in part.calls.on("virus") if m.kind.name != "MUT"]


def applied(sample, genome):
    letters = list(genome)
    (part,) = map(unpack_part, sample.pieces(Layer.CALLS))
    for (_, position, kind, bases, length), _, _ in part.calls.on("virus"):
        if length:
            letters[position - 1 : position - 1 + length] = [""] * length
        else:
            letters[position - 1] = letters[position - 1] * (kind.name == "INS") + bases
    return "".join(letters)


@pytest.mark.long
def test_a_bacterial_genome_is_cut_into_regions(load):
    genome = random_bases(2_200_000, "bacterium")
    genome = edited((300_001, 301_500, genome[1_500_000:1_501_500]), genome=genome)
    reference = Reference.from_sequences({"virus": genome})
    positions = [7, 300_700, 1_048_000, 1_400_000, 2_199_990]
    close = edited(*positions, (1_048_501, 1_048_700, ""), genome=genome)
    samples = load({"close": close, "rotated": close[900_000:] + close[:900_000]}, reference).samples
    expected = substituted(*positions, genome=genome) | {deleted(1_048_501, 1_048_700, reference)}
    assert said(samples["close"]) == said(samples["rotated"]) == (expected, [])


@pytest.mark.parametrize(
    ("letters", "reason"),
    [
        ("", "no sequence"),
        (GENOME[:30] + "N" * 500, "too short"),
        ("N" * 12_000, "no definite base"),
        ("-" * 50, "no definite base"),
        (random_bases(12_000, "another organism"), "does not align"),
        (GENOME[:300] + random_bases(5000, 4), "of its 5,300 bases align"),
        ("MFVFLVLLPLVSSQCVNL" * 10, "letter 2 is 'F'"),
        (GENOME[:100] + "é", "letter 101"),
    ],
    ids=range(8),
)
def test_an_unusable_record_is_rejected_and_the_others_load(load, letters, reason):
    outcome = load({"before": GENOME, "bad": letters, "after": edited(5)})
    assert list(outcome.samples) == ["before", "after"]
    ((name, place, given, _),) = outcome.rejected
    assert (name, place) == ("bad", "record 2")
    assert reason in given


def test_a_fragment_that_fits_two_places_is_rejected(load):
    reference = Reference.from_sequences({"virus": GENOME + GENOME[:600]})
    assert "several places" in load(GENOME[100:500], reference).rejected[0].reason


class TestPartsInARepeat:
    genome = GENOME[:9000] + GENOME[2000:3500] + GENOME[10_500:]
    reference = Reference.from_sequences({"virus": genome})
    record = edited(500, 9500, genome=genome)

    def test_a_record_of_nothing_else_is_rejected(self, load):
        outcome = load(self.record[10_000:10_400] + "N" * 20 + self.record[9200:9600], self.reference)
        assert "several places" in outcome.rejected[0].reason

    def test_a_part_that_either_copy_could_hold_is_unread(self, load):
        outcome = load(self.record[11_000:] + "N" * 100 + self.record[9200:9900], self.reference)
        assert said(outcome.only) == (set(), [(1, 11_000)])
        assert "not aligned" in outcome.notes[0]

    def test_a_run_of_n_of_the_right_length_tells_the_copy(self, load):
        sample = load(self.record[:1000] + "N" * 8200 + self.record[9200:9900], self.reference).only
        assert said(sample) == (substituted(500, 9500, genome=self.genome), [(1001, 9200), (9901, 12_000)])


def test_headers_with_spaces_stay_distinct(load):
    names = ["hCoV-19/Hong Kong/1/2020", "hCoV-19/Hong Kong/2/2020"]
    assert list(load(dict.fromkeys(names, GENOME)).samples) == names


def test_a_repeated_name_is_yielded_with_each_place(load):
    assert [found.place for found in load([("a", GENOME), ("a", edited(5))]).only.found] == ["record 1", "record 2"]


def test_a_lone_record_may_be_named_from_outside(load):
    assert list(load({"": GENOME}).samples) == list(load({"Sample": GENOME}).samples) == ["isolate7"]
    assert list(load({"a": GENOME}, sample="b").samples) == ["b"]
    outcome = load({"sample": GENOME, "": GENOME})
    assert list(outcome.samples) == ["sample"]
    assert "header is empty" in outcome.rejected[0].reason
    with pytest.raises(InputError, match="`sample=` names one sample"):
        load({"a": GENOME, "b": GENOME}, sample="c")


def test_the_record_is_kept_as_it_came(load):
    letters = "nn--" + reverse_complement(edited(5)).lower()
    (piece,) = load(letters[:60] + "\n" + letters[60:]).only.pieces(Layer.SEQUENCE)
    assert unpack_sequence(REFERENCE, piece) == (letters.encode(), 60)


def test_workers_and_batch_size_change_nothing(load, monkeypatch):
    records = {f"s{at}": edited(at, (at + 50, at + 55, "")) for at in range(100, 3000, 100)} | {"bad": "N"}
    alone = load(records)
    monkeypatch.setattr(consensus, "_BATCH_RECORDS", 4)
    pooled = load(records, workers=2)
    assert [s.found for s in pooled.samples.values()] == [s.found for s in alone.samples.values()]
    assert (len(pooled.samples), pooled.rejected) == (29, alone.rejected)


def test_an_empty_file_and_a_reference_past_the_limit_are_errors(load):
    with pytest.raises(InputError, match="no sequences"):
        load({})
    with pytest.raises(InputError, match="at most 20,000,000 bases"):
        load(GENOME, Reference({"chr1": 248_956_422}, lambda contig, region: ""))


class TestAligned:
    def test_columns_are_read_as_they_are(self, load):
        row = edited((1, 20, "--NN" * 5), 21, (900, 905, "-" * 6), (950, 951, "nR"), (11_991, 12_000, "-" * 10))
        calls = substituted(21) | {deleted(900, 905), "951-MUT-A", "951-MUT-G"}
        assert said(load(row, aligned=True).only) == (calls, [(1, 20), (950, 951), (11_991, 12_000)])

    def test_contigs_of_one_length_are_told_apart_by_identity(self, load):
        reference = Reference.from_sequences({"a": GENOME[:500], "b": GENOME[500:1000]})
        sample = load(edited(9, genome=GENOME[500:1000]), reference, aligned=True).only
        assert said(sample, "a") == (set(), [(1, 500)])
        assert said(sample, "b") == (substituted(9, genome=GENOME[500:]), [])

    def test_a_gapped_reference_row_gives_the_columns(self, load):
        rows = {
            "carrier": "AC" + edited(50, (3001, 3000, "TT-G"), (5001, 5000, "--"), (7000, 7002, "---")),
            "reference": "--" + edited((3001, 3000, "----"), (5001, 5000, "--")),
            "other": "--" + edited((3001, 3000, "----"), (5001, 5000, "CC")),
        }
        outcome = load(rows, aligned=True)
        assert [said(sample) for sample in outcome.samples.values()] == [
            (substituted(50) | {inserted(3000, "TTG"), deleted(7000, 7002)}, []),
            (set(), []),
            ({inserted(5000, "CC")}, []),
        ]
        assert "row reference gives the reference's columns" in outcome.notes[0]

    @pytest.mark.parametrize(
        ("row", "reason"),
        [(GENOME[:-1], "11,999 columns, but the reference has 12,000"), (GENOME[1:] + "A", "aligned to this ref")],
        ids=["short", "shifted"],
    )
    def test_a_row_that_does_not_fit_is_rejected(self, load, row, reason):
        outcome = load({"good": GENOME, "bad": row}, aligned=True)
        assert list(outcome.samples) == ["good"]
        assert reason in outcome.rejected[0].reason
