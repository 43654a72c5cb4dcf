"""Reads the genes of a reference from GFF3 or GenBank. Start at reader.py.

gff3.py and genbank.py parse a file into the features of features.py. translation.py then checks each feature against
the reference's bases, and gene_names.py gives each protein a name. docs/proteins.md states the rules.
"""
