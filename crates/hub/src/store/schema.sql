-- Written for SQLite. postgres.rs translates the types and table options, which must be in capitals.

CREATE TABLE meshes (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    -- The chain is whole from this entry on. Earlier ones have been pruned.
    checkpoint INTEGER NOT NULL,
    checkpoint_hash BLOB NOT NULL
) STRICT;

CREATE TABLE log (
    -- The mesh in the high bits and the entry's number in the low 40: a post touches one index less.
    position INTEGER PRIMARY KEY,
    mesh INTEGER NOT NULL,
    at INTEGER NOT NULL,
    message TEXT,
    reply_to TEXT,
    -- Of the body as first written. It is no longer that of a retracted post, whose text is erased.
    digest BLOB NOT NULL,
    hash BLOB NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX log_messages ON log (mesh, message) WHERE message IS NOT NULL;
CREATE INDEX log_replies ON log (mesh, reply_to) WHERE reply_to IS NOT NULL;

-- Which entries went to which room. History and every mailbox read through this.
CREATE TABLE posts (
    mesh INTEGER NOT NULL,
    room INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    sender INTEGER NOT NULL,
    PRIMARY KEY (mesh, room, priority, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE members (
    mesh INTEGER NOT NULL,
    id INTEGER NOT NULL,
    address TEXT NOT NULL,
    kind INTEGER NOT NULL,
    project TEXT,
    removed_at INTEGER,
    PRIMARY KEY (mesh, id)
) STRICT, WITHOUT ROWID;
CREATE UNIQUE INDEX members_addresses ON members (mesh, address) WHERE removed_at IS NULL;

CREATE TABLE rooms (
    mesh INTEGER NOT NULL,
    id INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    name TEXT NOT NULL,
    topic TEXT,
    PRIMARY KEY (mesh, id)
) STRICT, WITHOUT ROWID;
CREATE UNIQUE INDEX rooms_names ON rooms (mesh, kind, name);

-- A seat gets the posts after entry `id`, up to entry `until`.
CREATE TABLE seats (
    mesh INTEGER NOT NULL,
    id INTEGER NOT NULL,
    room INTEGER NOT NULL,
    member INTEGER NOT NULL,
    role TEXT,
    until INTEGER NOT NULL,
    PRIMARY KEY (mesh, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX seats_members ON seats (mesh, member, room, until);
CREATE INDEX seats_rooms ON seats (mesh, room, until);

-- The answers to recent changes, so that a retry gets the same one.
CREATE TABLE answers (
    mesh INTEGER NOT NULL,
    member INTEGER NOT NULL,
    key TEXT NOT NULL,
    at INTEGER NOT NULL,
    request BLOB NOT NULL,
    output BLOB NOT NULL,
    PRIMARY KEY (mesh, member, key)
) STRICT;
CREATE INDEX answers_ages ON answers (mesh, at);
