"""The HGVS names that `export`, `explain` and the explorer print beside a change, each with its gene in front."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby

from mutstore.genome.annotation import Annotation
from mutstore.genome.calls import Call, Calls
from mutstore.genome.consequences import numberings
from mutstore.genome.hgvs_names import hgvs_names, protein_effect, protein_hgvs, residues_hgvs
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.protein_notation import AminoAcidChange, QueriedVariant
from mutstore.query.sources.proteins import SampleProteins


def names_of(annotation: Annotation, variant: QueriedVariant) -> list[str]:
    """A stored frameshift has none, since its name depends on the indel."""
    if isinstance(variant, Mutation):
        return names_of_bases(annotation, [variant])
    if not isinstance(variant, AminoAcidChange) or variant.kind is MutationKind.FS:
        return []
    changes = dict.fromkeys([variant, *numberings(annotation, variant)])
    return [f"{change.protein.name}:{protein_hgvs(annotation, change)}" for change in changes]


def names_of_bases(annotation: Annotation, mutations: Sequence[Mutation]) -> list[str]:
    """With the names of what they would do to each protein, in a sample that had nothing else."""
    return [spelled for name in hgvs_names(annotation, mutations) for spelled in name.spelled()]


def names_of_residues(annotation: Annotation, sample: SampleProteins, calls: Sequence[Call]) -> list[str | None]:
    """One for each of a sample's translated calls on one contig. The calls of one deletion or delins share a name."""
    bases = cache(lambda contig: sample.nucleotides(contig).calls)
    deleted = {call.mutation.position for call in calls if call.mutation.deleted}
    names: dict[Call, str] = {}
    for event in _events(calls):
        changes = [AminoAcidChange.at(annotation, call.mutation) for call in event]
        own = [call.mutation.position for call in event if call.mutation.deleted]
        if own and deleted & {own[0] - 1, own[-1] + 1}:
            continue  # deletions that overlap are stored added up, so where each one ends is not known
        if changes[0].kind is MutationKind.FS:
            name = _frameshift_name(annotation, bases(event[0].mutation.contig), changes[0])
        else:
            name = residues_hgvs(annotation, changes)
        if name:
            names |= dict.fromkeys(event, f"{changes[0].protein.name}:{name}")
    return list(map(names.get, calls))


def _events(calls: Sequence[Call]) -> Iterator[list[Call]]:
    """Neighbouring calls with the same fraction are one event if they include just one indel, as a delins is read."""
    runs: list[list[Call]] = []
    for call in sorted(calls, key=lambda call: (call.fraction, call.mutation)):
        if runs and _goes_on(runs[-1][-1], call):
            runs[-1].append(call)
        else:
            runs.append([call])
    for run in runs:
        by_kind = [(kind, list(alike)) for kind, alike in groupby(run, lambda call: call.mutation.kind)]
        indels = [alike for kind, alike in by_kind if kind is not MutationKind.MUT]
        if len(indels) == 1:
            yield run
        else:
            yield from indels
            yield from ([call] for call in run if call.mutation.kind is MutationKind.MUT)


def _goes_on(call: Call, following: Call) -> bool:
    kind, next_kind = call.mutation.kind, following.mutation.kind
    if call.fraction != following.fraction or not call.fraction or MutationKind.FS in (kind, next_kind):
        return False
    step = following.mutation.position - call.mutation.position
    return step == 0 and kind is not MutationKind.INS if next_kind is MutationKind.INS else step == 1


def _frameshift_name(annotation: Annotation, calls: Calls, change: AminoAcidChange) -> str | None:
    """That of the commonest of these calls of bases that shifts the frame in this codon."""
    contig = change.protein.gene.contig
    positions = annotation.proteome(contig).positions[annotation.place(change.protein, change.codon)]
    is_there = (calls.table["position"] <= positions.max()) & (calls.stops() >= positions.min())
    shifting = [call for call in calls.where(is_there).on(contig) if _shifts_frame(call.mutation)]
    if not shifting:
        return None
    effect = protein_effect(annotation, max(shifting, key=lambda call: call.fraction).mutation, change.protein)
    return effect.name if effect else None


def _shifts_frame(mutation: Mutation) -> bool:
    return mutation.kind is not MutationKind.MUT and bool((mutation.deleted + len(mutation.bases)) % 3)
