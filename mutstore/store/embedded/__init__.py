"""The embedded back end: a whole store in one SQLite file.

store.py is the `Store` protocol and scans.py the `TableScanner`. rows.py decodes the tables' rows. Beneath them,
file.py manages connections and transactions, and sqlite.py sets SQLite up.
"""
