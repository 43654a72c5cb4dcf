"""Where samples are kept: one protocol, on Cassandra or in one SQLite file."""
