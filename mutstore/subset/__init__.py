"""Stored VCF files, and the jobs that cut subsets from them."""
