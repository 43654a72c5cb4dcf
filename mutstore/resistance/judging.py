"""Applies a whole catalogue to some samples: its drugs, its classes such as MDR, and its signs of hypermutation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.sources.indexed_samples import IndexedSamples
from mutstore.resistance.catalog import Catalog
from mutstore.resistance.findings import Findings, Site
from mutstore.resistance.holders import NOBODY, joined
from mutstore.resistance.pools import Pools
from mutstore.resistance.terms import FittedCatalog
from mutstore.resistance.uncertain import UncertainChanges
from mutstore.resistance.verdicts import DrugJudge, DrugVerdicts, ResistanceStatus, class_verdicts


class CatalogVerdicts(NamedTuple):
    catalog: Catalog
    drugs: list[DrugVerdicts]  # and then its classes
    apobec: NDArray[np.intp] | None  # how many of the signature's residues each sample has
    too_shallow: list[tuple[int, str]]  # each sample and mutation that would count, but for a raised depth
    seldom_read: list[str]  # the codons that the assay seems to lack


def judged(
    samples: IndexedSamples, rules: FittedCatalog, indel_window: int, as_stored: IndexedSamples | None
) -> CatalogVerdicts:
    """`as_stored` is the same samples under no threshold of depth, if they are under one."""
    catalog, findings = rules.catalog, Findings(samples, rules, indel_window)
    pools, uncertain = Pools(findings), UncertainChanges(findings, catalog)
    stored_pools = None if as_stored is None else Pools(Findings(as_stored, rules, indel_window))
    drugs: dict[str, DrugVerdicts] = {}
    sites: dict[Site, None] = {}
    too_shallow = []
    for drug in rules.drugs:
        skipped = uncertain.graded_otherwise(drug)
        judge = DrugJudge(pools, catalog, drug, skipped)
        verdicts = judge.verdicts()
        if stored_pools:
            too_shallow += _set_aside(verdicts, DrugJudge(stored_pools, catalog, drug, skipped).verdicts())
        reported = [*verdicts.found, *verdicts.cancelled, *verdicts.cancelling]
        drugs[drug.name] = verdicts._replace(
            found=findings.names.as_reported(verdicts.found),
            cancelled=findings.names.as_reported(verdicts.cancelled),
            cancelling=findings.names.as_reported(verdicts.cancelling),
            uncertain=findings.names.as_reported(uncertain.of(drug, judge.sites, reported)),
        )
        sites.update(dict.fromkeys(judge.sites))
    classes = filter(None, (class_verdicts(of_class, drugs) for of_class in catalog.classes))
    signs = [pools.of((term,)).carried for term in catalog.apobec if term in rules.meanings]
    apobec = np.bincount(joined(signs), minlength=len(samples)) if catalog.apobec else None
    return CatalogVerdicts(catalog, [*drugs.values(), *classes], apobec, too_shallow, _seldom_read(findings, [*sites]))


def _set_aside(verdicts: DrugVerdicts, stored: DrugVerdicts) -> list[tuple[int, str]]:
    """The findings that the raised depth took away. It keeps their samples from counting as wild type."""
    weaker = (stored.status <= ResistanceStatus.MIXED) & (verdicts.status > stored.status)
    cleared = weaker & (verdicts.status == ResistanceStatus.WILD_TYPE)
    verdicts.status[cleared] = ResistanceStatus.UNREAD
    verdicts.unread_sites[cleared] = np.maximum(verdicts.unread_sites[cleared], 1)
    assert verdicts.levels is not None
    assert stored.levels is not None
    np.maximum(verdicts.levels[2], stored.levels[0], out=verdicts.levels[2])
    kept = {found.name: found.members for found in verdicts.found}
    return [
        (member, name)
        for name, members, *_ in stored.found
        for member in np.setdiff1d(members[weaker[members]], kept.get(name, NOBODY)).tolist()
    ]


def _seldom_read(findings: Findings, sites: list[Site]) -> list[str]:
    """The codons that fewer than half as many samples were read at as the best site of their gene."""
    read = {site: len(findings.samples) - len(findings.unread(site)) for site in sites if site.key is None}
    best: dict[str, int] = {}
    for site, count in read.items():
        best[site.gene] = max(best.get(site.gene, 0), count)
    seldom = sorted(site for site, count in read.items() if 2 * count < best[site.gene])
    names = {}
    for meaning in findings.meanings.values() if seldom else ():
        if isinstance(meaning, AminoAcidChange):
            site = Site(meaning.protein.gene.name, meaning.protein.offset + meaning.codon)
            names[site] = f"{meaning.protein.name}:{meaning.codon}"
    return [names[site] for site in seldom if site in names]
