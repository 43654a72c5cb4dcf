"""The loader of consensus sequences in FASTA. `loader.py` shares out the records, and `record.py` reads one:

1. `gap_runs.py` decides whether its dashes are deletions or were not read.
2. `placement.py` finds its contig and strand, and the exact matches that anchor it.
3. `alignment.py` aligns what lies between and beyond the anchors.
4. `calls.py` turns the alignment into calls and unread intervals.

With `aligned=True`, `aligned_fasta.py` takes the place of the first three.
"""
