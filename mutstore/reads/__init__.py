"""Sequencing reads. Nothing here needs a store.

- bam/ reads BAM, CRAM and SAM files in parallel, as batches of records. Everything else builds on it.
- pileup/ counts alleles in aligned reads and calls a sample's variants.
- tools/ has the read tools: convert, sort, mark duplicates, count and walk.
- fastq/ parses, pairs and aligns raw reads.
- depth/ computes depth of coverage, as samtools depth and mosdepth do.
"""
