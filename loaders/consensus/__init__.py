"""Loads consensus sequences."""
