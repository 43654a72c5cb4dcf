"""Reads tables as people save them: CSV, TSV or a workbook, with titles, stray quotes and all. Start at sheet.py.

A `Sheet` finds the header and gives the rows. It takes its cells from delimited.py for text, or from workbook.py.
In a sheet of samples, id_column.py finds the column that names them, and date_column.py that of their collection dates.
"""
