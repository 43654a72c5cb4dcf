"""Mark duplicate reads."""

import click

COMMANDS: list[click.Command] = []
