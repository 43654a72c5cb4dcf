"""The back end on Apache Cassandra."""
