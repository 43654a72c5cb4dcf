"""Takes purged samples out of stored files, results and jobs."""
