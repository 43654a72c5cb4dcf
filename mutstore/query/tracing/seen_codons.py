"""Which codons the stored samples have at a few sites, from their records."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from mutstore.engine.progress import Progress
from mutstore.genome.annotation import Annotation
from mutstore.genome.calls import reaches
from mutstore.genome.coding_indels import indel_effects
from mutstore.genome.codons import ContigSample
from mutstore.genome.consequences import CodonSite, consequences
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import left_aligned
from mutstore.query.chosen_records import chosen_records
from mutstore.query.cohort import named_samples
from mutstore.query.proteins import Codon, SampleProteins
from mutstore.query.selection import Selection
from mutstore.query.threshold import threshold_of
from mutstore.store.snapshot import Snapshot

DELETED, REMADE = "---", "indel"  # what stands for a codon that an indel removed, or spelled anew

_NEAR = 300  # bases; in a repeat, an indel may lie this far from the codon that it is named after


class Seen:
    """At one site. Each sample is read, ambiguous (IUPAC codes) or unread there."""

    def __init__(self, site: CodonSite, selection: Selection) -> None:
        self.site, self._selection = site, selection
        self.samples: Counter[str] = Counter(read=0, ambiguous=0, unread=0)
        self.counts: Counter[str | Mutation] = Counter()  # of codons and indels
        self.mixed: Counter[str | Mutation] = Counter()
        self.pooled: Counter[str] = Counter()  # of residues that a sample carries, though none of their codons

    def add(self, codons: dict[str, float], indels: dict[Mutation, float]) -> None:
        self.samples["read" if any(codons.values()) else "ambiguous" if codons else "unread"] += 1
        held: list[tuple[str | Mutation, float]] = [*codons.items(), *indels.items()]
        for allele, fraction in held:
            carries = self._carries(fraction)
            self.counts[allele] += carries or self._selection.include_mixed
            self.mixed[allele] += not carries
        if len(codons) > 1 and not self._selection.include_mixed:
            shares = defaultdict(list)
            for triplet in codons.keys() - {DELETED, REMADE}:
                shares[self.site.residue(triplet)].append(codons[triplet])
            self.pooled.update(r for r, own in shares.items() if self._carries(sum(own)) > self._carries(max(own)))

    def _carries(self, fraction: float) -> bool:
        return reaches(fraction, self._selection.min_fraction)

    def commonest(self) -> list[str | Mutation]:
        return sorted(self.counts, key=lambda allele: (-self.counts[allele], -self.mixed[allele], str(allele)))


def seen_codons(
    snapshot: Snapshot, selection: Selection, sites: Sequence[CodonSite], progress: Progress
) -> tuple[list[Seen], list[str]]:
    """The sites are of one contig. Also returns the notes."""
    annotation, chosen = snapshot.annotation, named_samples(snapshot, selection)  # refuses a bad query in any case
    if not sites:
        return [], []
    seen, contig = [Seen(site, selection) for site in sites], sites[0].protein.gene.contig
    positions = [position for site in sites for position in site.positions]
    first, last = min(positions) - _NEAR, max(positions) + _NEAR
    bearing = cache(lambda indel: _bearing(annotation, indel))
    notes: list[str] = []
    threshold = threshold_of(snapshot, selection)
    for record in chosen_records(snapshot, chosen, selection, notes, progress, "Counting codons"):
        proteins = SampleProteins(snapshot, record, threshold)
        sample = proteins.nucleotides(contig)
        table = sample.calls.table
        near = (table["kind"] != MutationKind.MUT) & (table["position"] <= last) & (sample.calls.stops() >= first)
        indels = [(call.mutation, call.fraction) for call in sample.calls.where(near).on(contig)]
        taken = indel_effects(snapshot.reference, sample).taken if indels else {}
        for tally in seen:
            site = tally.site
            codon = proteins.at(site.protein, site.codon)
            codons = _codons(sample, site, codon, min(taken.get(site.place, 0), 1), record.min_fraction)
            tally.add(codons, _indels_at(site.place, indels, bearing))
    return seen, notes


def _codons(sample: ContigSample, site: CodonSite, codon: Codon, taken: float, least: float) -> dict[str, float]:
    """As the sample's residues were derived: indels decide the share `taken`, and the reference has what is left."""
    if not codon.read and not codon.residues:
        return {}
    possible = sample.spelled(site.place).fractions
    spelled = {triplet: share for triplet, share in possible.items() if site.residue(triplet) in codon.residues}
    if spelled and not any(spelled.values()) and not taken:
        return spelled
    found = {triplet: min(fraction, 1 - taken) for triplet, fraction in spelled.items() if triplet != site.bases}
    found[site.bases] = min(spelled.get(site.bases, 0), 1 - taken - sum(found.values()))
    found[DELETED] = codon.residues.get("-", 0)
    found[REMADE] = taken - found[DELETED]
    return {triplet: share for triplet, share in found.items() if reaches(share, least)}


def _indels_at(
    place: int, indels: Iterable[tuple[Mutation, float]], bearing: Callable[[Mutation], tuple[Mutation, set[int]]]
) -> dict[Mutation, float]:
    found: defaultdict[Mutation, float] = defaultdict(float)
    for indel, fraction in indels:
        leftmost, places = bearing(indel)
        if place in places:
            found[leftmost] += fraction
    return found


def _bearing(annotation: Annotation, indel: Mutation) -> tuple[Mutation, set[int]]:
    """An indel's usual spelling, and the places that it deletes bases of or is named after."""
    changes = (change for consequence in consequences(annotation, [indel]) for change in consequence.changes)
    places = {annotation.place(change.protein, change.codon) for change in changes}
    if indel.kind is MutationKind.DEL:
        places.update(annotation.proteome(indel.contig).places_of(indel.position, indel.stop))
    return left_aligned(annotation.reference, indel), places
