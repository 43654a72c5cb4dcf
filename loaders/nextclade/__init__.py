"""Loads Nextclade's tables."""
