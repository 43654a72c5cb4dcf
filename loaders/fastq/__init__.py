"""Loads FASTQ, Qseq and prq."""
