"""Raw reads (FASTQ, qseq or prq): parsed, paired, filtered and aligned.

Mates need not be in step, or even in known files. One reader cuts the text into chunks of whole records, and workers
parse those and sample the reads' ids. The sample divides the ids into ranges of equal size, and a shuffle sends each
read to its range. Sorting a range then puts mates side by side. The result is prq text (Seal's format: a line for each
pair), which is either written out or aligned with minimap2. For a sample far from the reference, a consensus is drafted
from some of the reads; all are aligned to that, and the alignments are lifted back to the reference.

Start with `pair_reads` in pairing.py, and go on to prq.py or alignment.py.
"""
