"""Where a question gets its calls: range slices, the index or the samples' records."""
