"""BAM, CRAM and SAM files that were never aligned."""
