-- Format version 2 of the embedded store. Besides this, each page of the file ends in a checksum.

ALTER TABLE slices ADD COLUMN checksum INTEGER;  -- CRC-32 of the other columns
