"""The values that the rest of mutstore is about. Nothing here opens a file or a store.

Positions are 1-based and inclusive. Start with reference.py, mutation.py and calls.py.

- A sample: sample.py, made of one part.py for each region of the reference, which pieces.py packs into bytes.
- Names of mutations: notation.py for bases and protein_notation.py for amino acids. normalise.py left-aligns indels.
- Proteins: annotation.py holds the genes. translation.py turns a sample's calls into amino-acid changes, with
  codons.py and coding_indels.py. consequences.py answers the same for a mutation by itself.
- Small types: dates.py, intervals.py and lineages.py.
- Compiled kernels: _align.pyx aligns a consensus to the reference, and _translate.pyx translates the simple codons.
"""
