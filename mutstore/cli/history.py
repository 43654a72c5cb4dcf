"""The commands for versions, and changes to stored samples."""

import click

COMMANDS: tuple[click.Command, ...] = ()
