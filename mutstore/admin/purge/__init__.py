"""`mutstore purge`: erases samples for good, from every version, stored file, result and job.

Start with command.py. survey.py decides what each stored file needs, and files.py does it, with vcf.py and sheets.py
for the two kinds that can be rewritten. jobs.py stops and clears jobs, and redaction.py takes names out of text.
store/erasing.py deletes the samples' own rows.
"""
