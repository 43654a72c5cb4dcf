"""Show the samples and contigs of the stored VCFs."""

import click


@click.group()
def dimensions() -> None:
    """Show the samples and contigs of the stored VCFs."""
