"""Reads each kind of catalogue file into a `Catalog`. docs/resistance-catalogues.md describes the files.

Start with catalog_file.py, which tells the kinds apart.
- ASI XML: asi.py and asi_conditions.py.
- Sheets and JSON become a table (tables.py), whose columns get roles (columns.py) and give rows (rows.py). who.py
  compiles WHO's rows and lists.py any others, with notation.py and grades.py for the cells.
- Fitting a list to the reference: gene_names.py, strains.py, fitting.py and n2_numbering.py.
- checks.py resolves every term that counts, whatever the kind of file.
"""
