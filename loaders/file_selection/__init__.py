"""Decides which files a load reads for each sample, before any is parsed. Start at `plan.py`.

A pipeline's results folder has many files for one sample: raw reads, several BAMs, VCFs, depths and a consensus.

1. `files.py` walks the folders, and looks at the start of each file.
2. `file_samples.py` names each file's sample, from its header and its path (`path_words.py`).
3. `best_files.py` picks each sample's best evidence, and passes over the rest.
4. `coverage_files.py` finds the depths or mask that go with each list of variants.

docs/inputs.md states the rules.
"""
