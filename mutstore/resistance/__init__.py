"""Drug resistance: catalogues of rules, and what they say of each sample. docs/resistance.md defines the results.

Start with catalog.py, the one form that every kind of catalogue file is read into.
"""
