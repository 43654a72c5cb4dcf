"""Looking after a store: create, correct, purge, verify and copy it, or run a local Cassandra node for it."""
