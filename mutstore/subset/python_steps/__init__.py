"""The steps of a subset job that are written in Python, to run between its bcftools commands.

Each is a function of an input stream, an output stream and some arguments (see `PipeStep` in subset/bcftools.py). It
runs in a forked process that imports its module afresh, so these modules import as little as they can.
"""
