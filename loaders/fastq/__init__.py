"""The loader of raw reads: FASTQ, Qseq and prq.

Before the load, files are grouped into samples, lanes and mates: by a sheet that lists them (`sample_sheet.py`), or by
their names (`file_names.py` reads one name, and `grouping.py` compares them). Then `loader.py` aligns and counts each
sample, with help from `divergence.py` if the sample is far from the reference.
"""
