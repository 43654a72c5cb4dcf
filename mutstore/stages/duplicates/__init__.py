"""Marks duplicate reads."""
