"""From aligned reads to allele counts, and from those to a sample's calls."""
