"""Reads and writes file formats. Nothing here knows of a store.

Reading, with faults raised as an `InputError` that names the file and line:
- input_files.py opens any input, compressed or not.
- sheets/ reads tables as people save them (CSV, TSV, Excel), and dates.py the dates in them.
- annotation/ reads genes from GFF3 or GenBank. vcf/ reads and writes VCF.
- fasta.py, bed.py, lists.py, catalog.py (resistance mutations) and lineages.py each read one kind of file.
- generic_names.py tells a sample's name from a caller's placeholder, such as "SAMPLE".

Writing:
- table.py is the `Table` that every question returns, and table_output.py writes one to a file. chart.py writes charts.
- tracks.py writes millions of rows of depth quickly, with the kernel _lines.pyx and with bgzf_writer.py.
- output_files.py makes any output appear whole or not at all.
"""
