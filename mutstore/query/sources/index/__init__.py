"""The derived index: a cache that answers questions over all mutations or with filters. See docs/internals.md."""
