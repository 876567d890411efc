-- What a hub for teams adds to the tables of the hub crate. A retracted letter has an empty body.

-- The machine that submitted the entry, and to whom it is shown.
ALTER TABLE log ADD COLUMN machine INTEGER;
ALTER TABLE log ADD COLUMN audience BLOB;
-- Who may retract a letter. Nobody may retract a deed or a retraction.
ALTER TABLE log ADD COLUMN author BLOB;
ALTER TABLE log ADD COLUMN is_deed INTEGER;
CREATE INDEX log_deeds ON log (position) WHERE is_deed = 1;

-- How much of the log each machine has on its own disk.
CREATE TABLE acks (
    mesh INTEGER NOT NULL,
    machine INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (mesh, machine)
) STRICT, WITHOUT ROWID;

-- One row.
CREATE TABLE hub (
    id INTEGER PRIMARY KEY,
    secret_key TEXT NOT NULL,
    certificate BLOB NOT NULL,
    certificate_key BLOB NOT NULL
) STRICT;
