"""Reading and writing VCF and BCF, with no knowledge of a store.

Start with `streams`, which opens a file, and `header`, which parses its header. `records` scans the records for an
index, `sample_removal` copies a file without some samples, and `writing` formats calls as VCF lines.
"""
