"""Reading BAM, CRAM and SAM files, in slices that workers can take apart."""
