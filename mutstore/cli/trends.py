"""The commands for comparisons and growth."""

import click

COMMANDS: tuple[click.Command, ...] = ()
