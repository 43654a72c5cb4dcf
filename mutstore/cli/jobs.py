"""The commands that run and list jobs."""

import click

COMMANDS: list[click.Command] = []
