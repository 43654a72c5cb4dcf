"""Two small registers that tie samples to stored files."""

# A loaded VCF that has no sample column: the id of its content, and the sample that it was taken to be.
OWNERS = "file owners"
# The samples of a purge that has begun on the files, which may by now be named nowhere else.
PURGING = "purging"
