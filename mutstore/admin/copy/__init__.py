"""Copies one store to another."""
