"""Reads BAM, CRAM and SAM files in parallel, with no Python object for any read.

Every format becomes uncompressed BAM records: a BAM is inflated directly, and a CRAM or SAM goes through samtools. The
file is cut into slices of about 16 MB. A worker inflates its slice, guesses where the first record begins, and builds a
`ReadBatch`: the records' bytes, with a numpy table of their fixed fields. The caller proves each guess from the end of
the slice before, so no index is needed. An index, if there is one, only narrows the reading to some regions.

Start with `AlignmentFile` in alignment_file.py. splitting.py has the cutting, and batch.py what workers are given.
"""
