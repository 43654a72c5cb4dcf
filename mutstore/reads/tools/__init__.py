"""The read tools, behind `mutstore.open_reads` and the commands that work on SAM, BAM, CRAM and ADAM files.

Start with stage.py. A `ReadStage` is a lazy collection of reads, and each tool takes one to another, or to a value.
inputs.py opens files as a stage, and merged_inputs.py puts several under one header.

- Count and filter: filter_and_count.py.
- Sort: sort.py by position, and group_by_key.py by any key.
- Mark duplicates: duplicates/.
- Convert: convert.py writes every format, with adam/ for ADAM Parquet.
- Run a user's code: walk.py for walkers, with walk_features.py, and user_functions.py for `filter` and `map`.
  That code sees each record as the `Read` of read.py, which decodes it with record_fields.py.

headers.py edits the header of an output. The kernel _fastq.pyx writes unaligned records as FASTQ, for the loaders.
"""
