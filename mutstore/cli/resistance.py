"""The commands for catalogues and drug resistance."""

import click

COMMANDS: tuple[click.Command, ...] = ()
