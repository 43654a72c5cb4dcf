"""Pair raw reads."""

import click

COMMANDS: list[click.Command] = []
