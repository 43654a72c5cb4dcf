"""The commands for explaining a mutation, and following alleles across samples."""

import click

COMMANDS: tuple[click.Command, ...] = ()
