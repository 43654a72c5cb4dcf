"""From aligned reads to a sample's variant calls. docs/inputs-reads.md states the rules.

The unit of counting is the *fragment*: a read, or two overlapping mates, which count once where they overlap. Workers
trim primers from one batch of reads each, and reduce it to sparse counts: the steps of the depth, and an *event* for
each substitution, indel, codon and read end. Counts add up in any order, so the caller only sums them from left to
right, into a pileup for each region of the reference. For each region, error rates are learned from the sample's own
reads, and an allele is called if errors at those rates could hardly have given so many reads. Where the reads show
neither an allele nor its absence, as around clipped reads, the positions are marked unsure and are not counted as read.

Start with sample_calls.py, which drives pileup.py and then variant_calling.py. error_model.py has the statistics.
"""
