"""Samples that another tool aligned, and that lie so far from the reference that it will have lost reads."""
