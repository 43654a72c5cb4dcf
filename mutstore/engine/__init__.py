"""Runs pure functions over slices of work."""
