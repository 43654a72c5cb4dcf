"""Aligned reads: slices of a file, and the compiled kernels that walk them."""
