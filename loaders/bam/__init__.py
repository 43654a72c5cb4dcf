"""The loader of aligned reads: BAM, CRAM, SAM and ADAM. Start at `loader.py`.

- `allele_counts.py` turns batches of reads into samples. The FASTQ loader ends there too.
- `read_tools.py` puts read tools, such as sorting and duplicate marking, before the counting.
- `realignment.py` aligns a sample again if it is so far from the reference that its aligner lost reads.
"""
