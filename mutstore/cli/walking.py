"""Count reads, and run a user's walker over them."""

import click

COMMANDS: list[click.Command] = []
