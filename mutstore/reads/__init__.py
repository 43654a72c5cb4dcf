"""Sequencing reads: their files, pileups and depth, and the tools that rework them."""
