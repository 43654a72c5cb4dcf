"""Marks duplicate reads as Picard's MarkDuplicates does. Start with marking.py, which explains the steps."""
