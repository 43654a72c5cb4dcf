"""Convert among the formats of aligned reads."""

import click

COMMANDS: list[click.Command] = []
