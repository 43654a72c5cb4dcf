"""One mutation between nucleotides, residues and numberings, with the codons that the store has there."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import islice
from typing import Any

from mutstore.engine.progress import Progress
from mutstore.genome.annotation import BASES, Annotation
from mutstore.genome.calls import reaches
from mutstore.genome.coding_indels import indel_effects
from mutstore.genome.codons import ContigSample
from mutstore.genome.compound_changes import CompoundChange, ProteinOutcome
from mutstore.genome.consequences import (
    CodonSite,
    Consequence,
    consequences,
    deletion_notes,
    nucleotide_causes,
    numberings,
)
from mutstore.genome.hgvs_names import name_in_gene
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import left_aligned, placements
from mutstore.genome.notation import NucleotideSite, SiteState
from mutstore.genome.protein_notation import AminoAcidChange, printed_name
from mutstore.query.analyses.hgvs_columns import names_of, names_of_bases
from mutstore.query.chosen_samples import select_names, selected_records
from mutstore.query.classify import CarrierRule
from mutstore.query.cohort import Cohort
from mutstore.query.language.gene_effects import GeneEffect, alleles_with, change_or_effect, effect_name
from mutstore.query.language.hgvs_terms import alleles_behind
from mutstore.query.notes import n_samples
from mutstore.query.selection import Selection
from mutstore.query.sources.proteins import SampleCodon, SampleProteins
from mutstore.query.threshold import threshold_of
from mutstore.query.variants import residue_placements, stored_form
from mutstore.store.snapshot import Snapshot

DELETED, REMADE = "---", "indel"  # what stands for a codon that an indel removed, or spelled anew

_NEAR = 300  # bases; in a repeat, an indel may lie this far from the codon that it is named after


class CodonTally:
    """At one site. Each sample is read, ambiguous (IUPAC codes) or unread there."""

    def __init__(self, site: CodonSite, rule: CarrierRule) -> None:
        self.site, self._rule = site, rule
        self.samples: Counter[str] = Counter(read=0, ambiguous=0, unread=0)
        self.counts: Counter[str | Mutation] = Counter()  # of codons and indels
        self.mixed: Counter[str | Mutation] = Counter()
        self.pooled: Counter[str] = Counter()  # of residues that a sample carries, though none of their codons

    def add(self, codons: dict[str, float], indels: dict[Mutation, float]) -> None:
        self.samples["read" if any(codons.values()) else "ambiguous" if codons else "unread"] += 1
        alleles: list[tuple[str | Mutation, float]] = [*codons.items(), *indels.items()]
        for allele, fraction in alleles:
            self.counts[allele] += self._rule.counts(fraction)
            self.mixed[allele] += not self._rule.is_reached_by(fraction)
        if len(codons) > 1:
            shares = defaultdict(list)
            for triplet in codons.keys() - {DELETED, REMADE}:
                shares[self.site.residue(triplet)].append(codons[triplet])
            for residue, fractions in shares.items():
                if self._rule.counts(sum(fractions)) and not self._rule.counts(max(fractions)):
                    self.pooled[residue] += 1

    def commonest(self) -> list[str | Mutation]:
        return sorted(self.counts, key=lambda allele: (-self.counts[allele], -self.mixed[allele], str(allele)))


def seen_codons(
    snapshot: Snapshot, selection: Selection, sites: Sequence[CodonSite], progress: Progress
) -> tuple[list[CodonTally], list[str]]:
    """The sites are of one contig. Also returns the notes."""
    annotation, chosen = snapshot.annotation, select_names(snapshot, selection)  # refuses a bad query in any case
    if not sites:
        return [], []
    seen, contig = [CodonTally(site, selection.carrier_rule) for site in sites], sites[0].protein.gene.contig
    positions = [position for site in sites for position in site.positions]
    first, last = min(positions) - _NEAR, max(positions) + _NEAR
    bearing = cache(lambda indel: _bearing(annotation, indel))
    notes: list[str] = []
    threshold = threshold_of(snapshot, selection)
    for record in selected_records(snapshot, chosen, selection, notes, progress, "Counting codons"):
        proteins = SampleProteins(snapshot, record, threshold)
        sample = proteins.nucleotides(contig)
        table = sample.calls.table
        near = (table["kind"] != MutationKind.MUT) & (table["position"] <= last) & (sample.calls.stops() >= first)
        indels = [(call.mutation, call.fraction) for call in sample.calls.where(near).on(contig)]
        taken = indel_effects(snapshot.reference, sample).indel_fractions if indels else {}
        for tally in seen:
            site = tally.site
            codon = proteins.at(site.protein, site.codon)
            codons = _codons(sample, site, codon, min(taken.get(site.place, 0), 1), record.min_fraction)
            tally.add(codons, _indels_at(site.place, indels, bearing))
    return seen, notes


def _codons(sample: ContigSample, site: CodonSite, codon: SampleCodon, taken: float, least: float) -> dict[str, float]:
    """As the sample's residues were derived: indels decide the share `taken`, and the reference has what is left."""
    if not codon.read and not codon.residues:
        return {}
    possible = sample.spelled(site.place).fractions
    spelled = {triplet: share for triplet, share in possible.items() if site.residue(triplet) in codon.residues}
    if spelled and not any(spelled.values()) and not taken:
        return spelled
    shares = {triplet: min(fraction, 1 - taken) for triplet, fraction in spelled.items() if triplet != site.bases}
    shares[site.bases] = min(spelled.get(site.bases, 0), 1 - taken - sum(shares.values()))
    shares[DELETED] = codon.residues.get("-", 0)
    shares[REMADE] = taken - shares[DELETED]
    return {triplet: share for triplet, share in shares.items() if reaches(share, least)}


def _indels_at(
    place: int, indels: Iterable[tuple[Mutation, float]], bearing: Callable[[Mutation], tuple[Mutation, set[int]]]
) -> dict[Mutation, float]:
    fractions: defaultdict[Mutation, float] = defaultdict(float)
    for indel, fraction in indels:
        leftmost, places = bearing(indel)
        if place in places:
            fractions[leftmost] += fraction
    return fractions


def _bearing(annotation: Annotation, indel: Mutation) -> tuple[Mutation, set[int]]:
    """An indel's usual spelling, and the places that it deletes bases of or is named after."""
    changes = (change for consequence in consequences(annotation, [indel]) for change in consequence.changes)
    places = {annotation.place(change.protein, change.codon) for change in changes}
    if indel.kind is MutationKind.DEL:
        places.update(annotation.proteome(indel.contig).places_of(indel.position, indel.stop))
    return left_aligned(annotation.reference, indel), places


MOST_CODONS, MOST_SPELLINGS = 20, 20

Entry = dict[str, Any]


def explain(snapshot: Snapshot, text: str, selection: Selection, progress: Progress) -> Entry:
    annotation = snapshot.annotation
    variant = change_or_effect(snapshot, text)
    if isinstance(variant, GeneEffect):
        contig, (answer, places, notes) = variant.protein.gene.contig, _of_effect(snapshot, variant, selection)
    elif isinstance(variant, CompoundChange):
        contig, (answer, places, notes) = variant.contig, _of_compound(snapshot, variant, selection)
    elif isinstance(variant, AminoAcidChange):
        contig, (answer, places, notes) = variant.protein.gene.contig, _of_amino_acid(annotation, variant)
    else:
        contig, (answer, places, notes) = variant.contig, _of_nucleotides(annotation, variant)
    if len(places) > MOST_CODONS:
        notes.append(f"Only the first {MOST_CODONS} of {len(places):,} codons are counted. Ask for others by name.")
    sites = [CodonSite.at(annotation, contig, place) for place in places[:MOST_CODONS]]
    seen, of_samples = seen_codons(snapshot, selection, sites, progress)
    codons = [_codon(annotation, tally) for tally in seen]
    notes += [note for tally in seen for note in _pooled_notes(annotation, tally)]
    names = {
        "hgvs": [] if isinstance(variant, CompoundChange | GeneEffect) else names_of(annotation, variant),
        "parts": [],
    }
    last = {"codons": codons, "version": snapshot.version, "notes": notes + of_samples}
    return answer | last | {field: answer.get(field, value) for field, value in names.items()}


def _of_effect(snapshot: Snapshot, effect: GeneEffect, selection: Selection) -> tuple[Entry, list[int], list[str]]:
    annotation = snapshot.annotation
    name, parts = effect_name(annotation, effect), alleles_with(Cohort(snapshot, selection), effect)
    answer: Entry = {"mutation": name, "key": None, "other_names": [], "effects": [], "spellings": []}
    answer["parts"] = [printed_name(annotation, part) for part in parts]
    return answer, [], [] if parts else [f"No stored allele is {name}."]


def _of_compound(
    snapshot: Snapshot, change: CompoundChange, selection: Selection
) -> tuple[Entry, list[int], list[str]]:
    """`parts` are the alleles by which the store's samples have it, or else those by which they would."""
    annotation, notes = snapshot.annotation, []
    parts = alleles_behind(Cohort(snapshot, selection), change)
    if not parts:
        notes.append(f"No stored allele is {change.name}.")
    answer: Entry = {"mutation": change.name, "key": None, "other_names": [], "effects": [], "spellings": []}
    answer["parts"] = [printed_name(annotation, part) for part in parts or change.parts]
    answer["hgvs"] = [change.name]
    if isinstance(change, ProteinOutcome):
        return answer, [annotation.place(change.protein, change.codon)], notes
    if change.protein:
        return answer, list(range(change.start, change.stop + 1)), notes
    mutations = [part for part in change.parts if isinstance(part, Mutation)]
    answer["hgvs"] = names_of_bases(annotation, mutations)
    answer["effects"] = [_effect(annotation, change.name, each) for each in consequences(annotation, mutations)]
    is_coding = change.contig in annotation.contigs
    places = annotation.proteome(change.contig).places_of(change.start, change.stop) if is_coding else []
    return answer, _without_twins(annotation, change.contig, set(places)), notes


def _effect(annotation: Annotation, mutation: str, consequence: Consequence) -> Entry:
    return {
        "mutation": mutation,
        "protein": consequence.protein.name,
        "gene": consequence.protein.gene.name,
        "effect": consequence.effect(annotation),
        "changes": [change.name(annotation) for change in consequence.changes],
        "unread_codons": [list(stretch) for stretch in consequence.unread],
    }


def _of_nucleotides(annotation: Annotation, variant: Mutation | NucleotideSite) -> tuple[Entry, list[int], list[str]]:
    """The answer so far, the places of its codons, and notes."""
    reference = annotation.reference
    contig, position = variant.contig, variant.position
    key, others, notes = None, [], []
    if isinstance(variant, Mutation):
        key, mutations, stop = variant.key(reference), [variant], variant.stop
        others = [printed_name(annotation, other) for other in placements(reference, variant)][1:]
    else:
        bases = BASES.replace(reference.fetch(contig, position, position), "") * (variant.state is SiteState.CHANGED)
        mutations, stop = [Mutation.substitution(contig, position, base) for base in bases], position
    if len(others) > MOST_SPELLINGS:
        notes.append(f"Only the first {MOST_SPELLINGS} of its {len(others):,} other placements are listed.")
    outcomes = [(mutation, each) for mutation in mutations for each in consequences(annotation, [mutation])]
    effects = [_effect(annotation, printed_name(annotation, mutation), each) for mutation, each in outcomes]
    places = {annotation.place(c.protein, c.codon) for _, each in outcomes for c in each.changes if c.codon}
    if not places and contig in annotation.contigs:
        places.update(annotation.proteome(contig).places_of(position, stop))
    if not places and not effects:
        rnas = [gene for gene in annotation.genes_around(contig, position, stop, 0) if not annotation.find(gene)]
        where = f"in {rnas[0]}, which makes no protein" if rnas else "in no gene"
        notes.append(f"{printed_name(annotation, variant)} lies {where}.")
    names = {"mutation": printed_name(annotation, variant), "key": key, "other_names": others[:MOST_SPELLINGS]}
    return names | {"effects": effects, "spellings": []}, _without_twins(annotation, contig, places), notes


def _of_amino_acid(annotation: Annotation, change: AminoAcidChange) -> tuple[Entry, list[int], list[str]]:
    name, notes = change.name(annotation), deletion_notes(annotation, [change])
    placed = _placements(annotation, change)
    names = [other.name(annotation) for each in placed[:MOST_SPELLINGS] for other in numberings(annotation, each)]
    if len(placed) > MOST_SPELLINGS:
        notes.append(f"Only the first {MOST_SPELLINGS} of its {len(placed):,} placements are listed.")
    causes = list(islice(nucleotide_causes(annotation, change), MOST_SPELLINGS + 1))
    if len(causes) > MOST_SPELLINGS:
        notes.append(f"Only the first {MOST_SPELLINGS} spellings are listed.")
    if change.kind is MutationKind.FS:
        notes.append("Any indel in the codon whose length is not a multiple of 3 shifts the frame there.")
    listed = []
    for bases, mutations in causes[:MOST_SPELLINGS]:
        caused = (each for consequence in consequences(annotation, mutations) for each in consequence.changes)
        also = [other for each in caused if (other := each.name(annotation)) not in names]
        nucleotides = [printed_name(annotation, mutation) for mutation in mutations]
        in_gene = name_in_gene(annotation, mutations, change.protein.gene.name)
        hgvs = f"{in_gene.gene}:{in_gene.nucleotide}"
        listed.append({"bases": bases, "nucleotides": nucleotides, "also": also, "hgvs": hgvs})
    answer = {
        "mutation": name,
        "key": change.key(annotation) if isinstance(change.kind, MutationKind) else None,
        "other_names": [other for other in names if other != name],
        "effects": [],
        "spellings": listed,
    }
    # An insertion before a gene's first codon follows none.
    return answer, [annotation.place(change.protein, max(change.codon, 1 - change.protein.offset))], notes


def _placements(annotation: Annotation, change: AminoAcidChange) -> list[AminoAcidChange]:
    """From the left. Only an insertion in a repeat has several."""
    target = stored_form(annotation, change)
    if not isinstance(target, Mutation) or target.kind is not MutationKind.INS:
        return [change]
    every = (
        AminoAcidChange.at(annotation, each) for each in residue_placements(annotation.proteome(target.contig), target)
    )
    return [each.in_protein(change.protein) or each for each in every]


def _without_twins(annotation: Annotation, contig: str, places: set[int]) -> list[int]:
    """Genes that share a reading frame share its codons. The longest is likeliest to have peptides, so it is kept."""
    sites = [CodonSite.at(annotation, contig, place) for place in sorted(places)]
    kept = {site.positions: site.place for site in sorted(sites, key=lambda site: site.protein.length)}
    return sorted(kept.values())


def _pooled_notes(annotation: Annotation, seen: CodonTally) -> list[str]:
    notes = []
    for residue, count in sorted(seen.pooled.items()):
        change = AminoAcidChange(seen.site.protein, seen.site.codon, MutationKind.MUT, residue)
        notes.append(
            f"In {n_samples(count)}, {change.name(annotation)} reaches `min_fraction=` only when its codons are added "
            "up, as frequency does."
        )
    return notes


def _codon(annotation: Annotation, seen: CodonTally) -> Entry:
    site = seen.site
    whole = AminoAcidChange(site.protein, site.codon, SiteState.CHANGED)
    codons: list[Entry] = []
    indels: list[Entry] = []
    for allele in seen.commonest():
        counts: Entry = {"count": seen.counts[allele], "mixed": seen.mixed[allele]}
        if isinstance(allele, Mutation):
            indels.append({"mutation": printed_name(annotation, allele)} | counts)
        elif allele in (DELETED, REMADE):
            codons.append({"codon": allele, "residue": "-" if allele == DELETED else None, "nucleotides": []} | counts)
        else:
            nucleotides = [printed_name(annotation, mutation) for mutation in site.substitutions(allele) or ()]
            codons.append({"codon": allele, "residue": site.residue(allele), "nucleotides": nucleotides} | counts)
    return {
        "site": whole.name(annotation),
        "other_names": [other.name(annotation) for other in numberings(annotation, whole) if other != whole],
        "contig": site.protein.gene.contig,
        "positions": list(site.positions),
        "strand": "-" if site.protein.gene.reverse else "+",
        "reference": site.bases,
        "residue": site.residue(site.bases),
        "samples": dict(seen.samples),
        "seen": codons,
        "indels": indels,
    }
