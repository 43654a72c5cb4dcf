"""Makes one VCF of several."""
