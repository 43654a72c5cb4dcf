"""Loads VCF, BCF and gVCF."""
