"""Cut a subset from the stored VCFs."""

import click


@click.group()
def query() -> None:
    """Cut a subset from the stored VCFs."""
