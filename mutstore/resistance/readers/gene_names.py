"""Finds the annotation's name for a gene that a catalogue calls something else."""

from functools import cache

from mutstore.formats.sheets.sheet import column_key
from mutstore.genome.annotation import Annotation
from mutstore.resistance.terms import gene_named

# Only names under which the codons are numbered alike.
_SYNONYMS = (
    ("PR", "protease"),
    ("RT", "reverse transcriptase"),
    ("IN", "integrase"),
    ("CA", "capsid", "p24"),
    ("gp41", "FU"),
    ("S", "spike", "spike glycoprotein", "surface glycoprotein"),
    ("nsp5", "3CLpro", "3CL", "Mpro", "main protease", "3C-like proteinase"),
    ("nsp12", "RdRP", "RNA-dependent RNA polymerase"),
    ("NA", "neuraminidase"),
    ("mmpR5", "Rv0678"),
    ("fbiD", "Rv2983"),
)


def spellings_of(gene: str) -> set[str]:
    """The gene's name and its synonyms, without letter case and punctuation."""
    key = column_key(gene)
    return next((keys for keys in ({*map(column_key, names)} for names in _SYNONYMS) if key in keys), {key})


class GeneNames:
    def __init__(self, annotation: Annotation) -> None:
        self._annotation = annotation
        self._taken_for: dict[str, str] = {}
        self.found = cache(self._found)

    def in_term(self, term: str) -> str:
        """The term with its gene as the annotation knows it."""
        gene = gene_named(term)
        return term.replace(f"{gene}:", f"{self.found(gene)}:", 1) if gene else term

    def notes(self) -> list[str]:
        pairs = [f"{theirs} is taken for {ours}" for theirs, ours in self._taken_for.items()]
        return [f"Of the catalogue's genes, {', '.join(pairs)}."] if pairs else []

    def _found(self, gene: str) -> str:
        """Unchanged if the annotation knows the name, or if not exactly one protein could be meant."""
        annotation = self._annotation
        if annotation.has_gene(gene) or annotation.reference.resolve(gene):
            return gene
        # A prime tells genes apart, as in NS1 and NS1'.
        keys = spellings_of(gene) if "'" not in gene else set()
        meant = [
            protein.name
            for protein in annotation.proteins
            if any(column_key(name) in keys and "'" not in name for name in (protein.name, *protein.aliases))
        ]
        return self._taken_for.setdefault(gene, meant[0]) if len(meant) == 1 else gene
