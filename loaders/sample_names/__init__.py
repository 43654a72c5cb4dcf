"""Settles the names of a load's samples once all its records are known. docs/inputs-names.md states the rules."""
