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
    sample_tables,
    serving,
    shell,
    sql,
    subsets,
    tracing,
    trends,
    upkeep,
    walking,
)
from mutstore.cli.base import Group, store_options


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


mutstore.add_section(
    "Start", loading.demo, loading.init, loading.load, loading.annotate, loading.alias, lineages.lineages
)
mutstore.add_section(
    "Ask", questions.frequency, questions.mutations, questions.samples, questions.show, questions.info, questions.export
)
mutstore.add_section("Find change", *trends.COMMANDS)
mutstore.add_section("Proteins and resistance", *tracing.COMMANDS, *resistance.COMMANDS)
mutstore.add_section("Explore in a browser", serving.serve, serving.token)
mutstore.add_section("History", *history.COMMANDS)
mutstore.add_section("Depth of coverage", coverage.coverage, depth.depth, sql.sql)
mutstore.add_section("Read tools", *pairing.COMMANDS, *walking.COMMANDS, *duplicates.COMMANDS, *converting.COMMANDS)
subsets.query.add_command(sample_tables.tsv)
for command in sample_tables.DIMENSIONS_COMMANDS:
    dimensions.dimensions.add_command(command)
mutstore.add_section("VCF subsets", files.files, dimensions.dimensions, subsets.query, *jobs.COMMANDS)
mutstore.add_section("Check and back up", upkeep.verify, upkeep.copy)
mutstore.add_section("Cassandra and projects", node.cassandra, shell.cql, projects.project)
