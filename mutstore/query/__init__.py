"""Questions asked of one version of a store."""
