"""One mutation between nucleotides, residues and numberings, with the codons that the store has there."""

from itertools import islice
from typing import Any

from mutstore.engine.progress import Progress
from mutstore.genome.annotation import BASES, Annotation
from mutstore.genome.consequences import CodonSite, consequences, deletion_notes, nucleotide_causes, numberings
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import placements
from mutstore.genome.notation import NucleotideSite, SiteState
from mutstore.genome.protein_notation import AminoAcidChange, printed_name
from mutstore.query.evidence import residue_placements, target_of
from mutstore.query.selection import Selection, samples
from mutstore.query.subjects import subject_named
from mutstore.query.tracing.seen_codons import DELETED, REMADE, Seen, seen_codons
from mutstore.store.snapshot import Snapshot

MOST_CODONS, MOST_SPELLINGS = 20, 20

Entry = dict[str, Any]


def explain(snapshot: Snapshot, text: str, selection: Selection, progress: Progress) -> Entry:
    annotation = snapshot.annotation
    subject = subject_named(snapshot, text)
    if isinstance(subject, AminoAcidChange):
        contig, (answer, places, notes) = subject.protein.gene.contig, _of_amino_acid(annotation, subject)
    else:
        contig, (answer, places, notes) = subject.contig, _of_nucleotides(annotation, subject)
    if len(places) > MOST_CODONS:
        notes.append(f"Only the first {MOST_CODONS} of {len(places):,} codons are counted. Ask for others by name.")
    sites = [CodonSite.at(annotation, contig, place) for place in places[:MOST_CODONS]]
    seen, of_samples = seen_codons(snapshot, selection, sites, progress)
    codons = [_codon(annotation, tally) for tally in seen]
    notes += [note for tally in seen for note in _pooled_notes(annotation, tally)]
    return answer | {"codons": codons, "version": snapshot.version, "notes": notes + of_samples}


def _of_nucleotides(annotation: Annotation, subject: Mutation | NucleotideSite) -> tuple[Entry, list[int], list[str]]:
    """The answer so far, the places of its codons, and notes."""
    reference = annotation.reference
    contig, position = subject.contig, subject.position
    key, others, notes = None, [], []
    if isinstance(subject, Mutation):
        key, mutations, stop = subject.key(reference), [subject], subject.stop
        others = [printed_name(annotation, other) for other in placements(reference, subject)][1:]
    else:
        bases = BASES.replace(reference.fetch(contig, position, position), "") * (subject.state is SiteState.CHANGED)
        mutations, stop = [Mutation.substitution(contig, position, base) for base in bases], position
    if len(others) > MOST_SPELLINGS:
        notes.append(f"Only the first {MOST_SPELLINGS} of its {len(others):,} other placements are listed.")
    found = [(mutation, each) for mutation in mutations for each in consequences(annotation, [mutation])]
    effects = [
        {
            "mutation": printed_name(annotation, mutation),
            "protein": each.protein.name,
            "gene": each.protein.gene.name,
            "effect": each.effect(annotation),
            "changes": [change.name(annotation) for change in each.changes],
            "unread_codons": [list(stretch) for stretch in each.unread],
        }
        for mutation, each in found
    ]
    places = {annotation.place(c.protein, c.codon) for _, each in found for c in each.changes if c.codon}
    if not places and contig in annotation.contigs:
        places.update(annotation.proteome(contig).places_of(position, stop))
    if not places and not effects:
        notes.append(f"{printed_name(annotation, subject)} lies in no gene.")
    names = {"mutation": printed_name(annotation, subject), "key": key, "other_names": others[:MOST_SPELLINGS]}
    return names | {"effects": effects, "spellings": []}, _without_twins(annotation, contig, places), notes


def _of_amino_acid(annotation: Annotation, change: AminoAcidChange) -> tuple[Entry, list[int], list[str]]:
    name, notes = change.name(annotation), deletion_notes(annotation, [change])
    placed = _placements(annotation, change)
    names = [other.name(annotation) for each in placed[:MOST_SPELLINGS] for other in numberings(annotation, each)]
    if len(placed) > MOST_SPELLINGS:
        notes.append(f"Only the first {MOST_SPELLINGS} of its {len(placed):,} placements are listed.")
    found = list(islice(nucleotide_causes(annotation, change), MOST_SPELLINGS + 1))
    if len(found) > MOST_SPELLINGS:
        notes.append(f"Only the first {MOST_SPELLINGS} spellings are listed.")
    if change.kind is MutationKind.FS:
        notes.append("Any indel in the codon whose length is not a multiple of 3 shifts the frame there.")
    listed = []
    for bases, mutations in found[:MOST_SPELLINGS]:
        given = (each for consequence in consequences(annotation, mutations) for each in consequence.changes)
        also = [other for each in given if (other := each.name(annotation)) not in names]
        nucleotides = [printed_name(annotation, mutation) for mutation in mutations]
        listed.append({"bases": bases, "nucleotides": nucleotides, "also": also})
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
    target = target_of(annotation, change)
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


def _pooled_notes(annotation: Annotation, seen: Seen) -> list[str]:
    site = seen.site
    return [
        f"In {samples(count)}, {AminoAcidChange(site.protein, site.codon, MutationKind.MUT, residue).name(annotation)} reaches "
        "`min_fraction=` only when its codons are added up, as frequency does."
        for residue, count in sorted(seen.pooled.items())
    ]


def _codon(annotation: Annotation, seen: Seen) -> Entry:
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
