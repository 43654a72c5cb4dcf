"""The steps of a load, whatever the kinds of its inputs. `load.py` runs them in this order:

1. `parse.py` runs each file's loader, and writes the samples to the spool (`spool.py`), a folder on disk.
2. `add_metadata.py` gives the spooled samples their rows of the metadata sheet.
3. `stage.py` has workers write the samples to the store, after `assemble.py` has made one sample of all the records
   with one name and compared it with what is stored.

`dry_run.py` stops after the second step and shows a table. `save_bam.py` keeps the alignments of raw reads.
"""
