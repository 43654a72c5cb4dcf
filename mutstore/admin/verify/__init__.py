"""Checks a store against itself."""
