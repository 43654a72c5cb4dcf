"""Decides which sample each record belongs to. docs/inputs-names.md states the rules.

A label is what a file calls a record: a FASTA header, a VCF's column or a read group's SM. A name is what the store
calls the sample. `labels.py` finds the name in one label. Once all records are known, `final_names.py` settles the
names, with `segments.py` to join the segments of one sample, and `stored_names.py` for samples already in the store.
"""
