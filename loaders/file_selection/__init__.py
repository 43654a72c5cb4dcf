"""Makes a plan of a load: which files belong to each sample, and which of them it is read from."""
