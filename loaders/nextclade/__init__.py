"""The loader of Nextclade's tables. Start at `loader.py`.

`table.py` finds the columns and checks each row, and `mutation_lists.py` turns a row's lists into calls.
"""
