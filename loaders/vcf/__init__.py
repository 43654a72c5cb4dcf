"""The loader of VCF, BCF and gVCF. Start at `loader.py`.

- `blocks.py` reads the header, and cuts the records into blocks of text for the workers.
- `first_pass.py` parses a block: the fixed columns with `sites.py`, and the sample columns with `sample_fields.py`.
- `genotypes.py` decides who was read and at what allele fraction. `read_counts.py` knows each caller's tags, and
  `ploidy_check.py` notices a wrong ploidy.
- `second_pass.py` turns all that was parsed for a region into each sample's calls and unread sites. `mixtures.py` adds
  heterozygous calls of unknown fraction, and `codons.py` the codons that `phase.py` or one record can resolve.
- `archive.py` keeps the file itself in the store, for subset queries.
"""
