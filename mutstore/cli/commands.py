"""All the commands, in the sections that the help shows."""

import click

from mutstore.cli import (
    converting,
    coverage,
    depth,
    dimensions,
    duplicates,
    files,
    history,
    jobs,
    lineages,
    loading,
    node,
    pairing,
    projects,
    questions,
    resistance,
    serving,
    shell,
    sql,
    subsets,
    tokens,
    tracing,
    trends,
    upkeep,
    walking,
)
from mutstore.cli.base import store_options
from mutstore.cli.group import Group


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="mutstore", message="%(package)s %(version)s")
@store_options
def mutstore() -> None:
    """A store of DNA mutations over time.

    \b
    Example:
      mutstore init --reference reference.fasta
      mutstore load genomes.fasta --metadata samples.tsv
      mutstore frequency A23403G --by month
    """


section = mutstore.add_section
section("Create and load", loading.demo, loading.init, loading.load, loading.annotate, loading.alias, lineages.lineages)
section("Count mutations", questions.frequency, questions.mutations, tracing.explain)
section("Find change", trends.rising, trends.compare, tracing.trajectory)
section("Drug resistance", resistance.catalog, resistance.resistance)
section("See what is stored", questions.info, questions.samples, questions.show, questions.export, sql.sql, shell.cql)
section("Explore in a browser", serving.serve, tokens.token)
section(
    "Correct, and look back",
    history.revise,
    history.withdraw,
    history.reinstate,
    history.purge,
    history.versions,
    history.diff,
)
section("Depth of coverage", coverage.coverage, depth.depth)
section("VCF subsets", files.files, dimensions.dimensions, subsets.query, jobs.task_history, jobs.worker)
section("Read tools", walking.count_reads, walking.walk, duplicates.mark_duplicates, converting.convert, pairing.prq)
section("Look after stores", upkeep.verify, upkeep.copy, node.cassandra, projects.project)
