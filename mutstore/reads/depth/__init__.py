"""Depth of coverage from alignment files, as samtools depth and mosdepth compute it. Positions are 0-based.

No array as long as a contig is ever made. Each read is reduced to the blocks of reference that it covers, and each
block to a step up at its start and a step down at its end. Workers sort the steps of one batch of reads each. The file
is sorted by position, so once a batch has been added, the depth to the left of its last read is final: a running sum
of the steps turns it into *runs* of equal depth, and the remaining steps wait for the next batch. Where two mates
overlap, steps of the opposite sign take the overlap out again. Every output (bases, blocks, windows, medians, plots) is
then computed from the stream of runs.

Start with coverage_query.py or mosdepth_preset.py. Both open a `DepthSource` (source.py), which gets runs (runs.py)
from alignment_depth.py, or hands the work to cluster.py. shapes.py turns runs into rows, and output.py writes them.
"""
