"""The back end on Apache Cassandra. schema/001_core.cql describes its tables.

store.py is the `Store` protocol and scans.py the `TableScanner`. They read through slices.py, write through writes.py,
and reach the cluster through client.py. keyspace.py creates a store, and scrub.py clears purged rows off the disks.
"""
