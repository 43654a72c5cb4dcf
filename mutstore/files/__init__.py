"""The files that a store keeps beside its calls: source VCFs, sample tables, and the results and logs of jobs.

Start with `versions`, which records each file's versions. `upload` stores local files, with an index that `indexer`
builds for each VCF and `vcf_index` describes. `download` reads files back, and `listing` finds, removes and restores
them.
"""
