"""Depth of coverage as runs along a contig: from alignment files, and into rows and files. Runs are 0-based."""
