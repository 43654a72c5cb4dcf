"""Everything that `mutstore load` does, from the files on its command line to a new version of the store.

To follow a load, start at `steps/load.py`. To add a kind of input, start at `contract.py`.

| Where | What |
| --- | --- |
| `consensus/`, `fastq/`, `bam/`, `unaligned_bam/`, `vcf/`, `ivar.py`, `nextclade/` | A loader for each kind of input |
| `coverage/` | Depth tables, BED files and masks, which say where a list of variants was read |
| `kinds.py` | Which kind of input a file is |
| `file_selection/` | Which files of a results folder each sample is read from |
| `sample_names/` | Which sample a header or a VCF's column names |
| `steps/` | The load itself: parse, spool, add metadata, assemble, stage, commit |
"""
