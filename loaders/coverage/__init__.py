"""Reads coverage files: depth tables, BED files, masks and consensus sequences that say where a sample was read.

A VCF, an iVar table or a Nextclade table may list only variants. Without coverage, a site with no variant could be wild
type or a dropout. Loaders call `unread.py`, which is the place to start.

- `reader.py` reads one file of any form, through `depths.py` or `intervals.py`.
- `columns.py` works out what a table's columns hold, from the first rows that `cells.py` splits.
- `layout.py` sums that up for file selection, which must choose among a sample's files.
"""
