"""The loader of BAM, CRAM and SAM files that were never aligned, as Nanopore, PacBio and Ion Torrent write them.

`grouping.py` sorts the files into samples before the load, by their names and by what `read_groups.py` finds in them.
`loader.py` converts one sample's files to FASTQ, and hands those to the FASTQ loader.
"""
