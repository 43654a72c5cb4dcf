"""Runs real Cassandra nodes on this machine."""
