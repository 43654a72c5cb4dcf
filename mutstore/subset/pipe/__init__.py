"""Pipes of `bcftools view` commands: read, and turned into steps."""
