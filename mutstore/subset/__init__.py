"""Subset jobs: a user picks samples and gives a pipe of `bcftools view` commands, and gets back one VCF.

On submitting, `selection` picks the samples (by `sample_table` and `table_filter`, if asked), `pipe_parser` checks the
command, and `submission` queues the `plan`. A worker then calls `runner` through `job_kind`. Start reading at `runner`:
it feeds stored files and `built_vcf` to `bcftools`, and has `combine` make one VCF of the results.
"""
