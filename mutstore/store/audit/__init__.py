"""Checks a store's tables against its records, and mends whatever can be derived from them.

tables.py runs the whole audit: history.py checks the records and `changes`, and rows.py the sliced tables. `mutstore
verify` (admin/verify/) reports the findings, and a store of an earlier format is audited before its upgrade.
"""
