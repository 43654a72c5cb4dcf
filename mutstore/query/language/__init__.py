"""The query language of `where=` and of combined mutations, which docs/language.md defines.

Start with queries.py, which has the functions that the rest of mutstore calls; combinations.py counts a query as a
mutation. parser.py turns a query's text into the nodes of syntax_tree.py, and evaluation.py decides that tree for each
sample. It leaves the terms to mutation_terms.py and metadata_terms.py, and the latter uses fields.py and
lineage_tree.py.
"""
