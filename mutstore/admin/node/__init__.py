"""`mutstore cassandra`: runs real Cassandra nodes on this machine.

cluster.py starts and stops the nodes of one folder, and local.py is one node. java.py builds the command line, and
keys.py keeps other users out. The Java files are mutstore's additions to Cassandra: a login from a password file, and
the removal of purged rows from disk.
"""
