"""The numbered CQL files that `init` applies, and the embedded store's tables."""
