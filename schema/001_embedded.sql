-- Format version 1 of the embedded store. The tables mean what their namesakes in 001_core.cql do.

CREATE TABLE settings (section TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (section, name)) WITHOUT ROWID;

CREATE TABLE head (turn INTEGER, holder TEXT, last_ticket INTEGER, pending_ticket INTEGER);
INSERT INTO head VALUES (0, '', 0, 0);

CREATE TABLE versions (
    version INTEGER PRIMARY KEY, ticket INTEGER, committed TEXT, summary TEXT, added INTEGER, replaced INTEGER,
    annotation TEXT, mark TEXT, withdrawn INTEGER, purged INTEGER, reason TEXT
);

CREATE TABLE changes (
    ticket INTEGER, name TEXT, date TEXT, day INTEGER, tag INTEGER,
    previous_ticket INTEGER, previous_day INTEGER, previous_tag INTEGER, withdrawn INTEGER,
    PRIMARY KEY (ticket, name)
) WITHOUT ROWID;

CREATE TABLE samples (
    name TEXT, ticket INTEGER, date TEXT, metadata TEXT, annotation TEXT, provenance TEXT, pieces TEXT, inline BLOB,
    withdrawn INTEGER, checksum TEXT,
    PRIMARY KEY (name, ticket)
);

CREATE TABLE chunks (owner TEXT, ticket INTEGER, number INTEGER, data BLOB, PRIMARY KEY (owner, ticket, number));

CREATE TABLE registers (register TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (register, name));

CREATE TABLE periods (year INTEGER, precision TEXT, PRIMARY KEY (year, precision)) WITHOUT ROWID;

-- samples_by_date, and mutations and unread of both kinds. Each row packs many rows of one partition as an array.
CREATE TABLE slices (partition TEXT, first_day INTEGER, last_day INTEGER, ticket INTEGER, packed BLOB);
CREATE INDEX slices_by_partition ON slices (partition, first_day);

CREATE TABLE mutations_by_region (
    contig TEXT, bin INTEGER, position INTEGER, mutation TEXT, stop INTEGER, bases TEXT,
    PRIMARY KEY (contig, bin, position, mutation)
) WITHOUT ROWID;
