"""Where samples are kept, on Cassandra or in one SQLite file.

Start with protocol.py, which defines the words used here and what a back end must do. cassandra/ and embedded/ are the
two back ends, and connect.py opens the right one. The rest is written once, on top of the protocol:

- Reading: snapshot.py shows one version. records.py and pieces.py are a sample as it is stored.
- Writing: writing.py adds a version, while lease.py keeps other writers out. derived_rows.py turns records into rows of
  the tables that queries read. erasing.py deletes purged samples.
- Beside the samples: settings.py, catalogs.py, lineages.py, tokens.py, withdrawals.py, blobs.py and registers.py.
- Checking: audit/ compares the tables with the records, for `mutstore verify` and for upgrade.py.
"""
