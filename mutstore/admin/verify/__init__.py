"""`mutstore verify`: checks a store against itself, and with --repair mends what can be derived.

Start with command.py. The tables are checked by store/audit/, stored files and documents by files.py, and this
machine's cached index by query_index.py.
"""
