"""Keep files in the store."""

import click


@click.group()
def files() -> None:
    """Keep files in the store."""
