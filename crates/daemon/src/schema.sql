-- What this machine knows of each mailbox: an encoded `Record`.
CREATE TABLE mailboxes (
    member INTEGER PRIMARY KEY,
    record BLOB NOT NULL
) STRICT;

-- Which mailbox a client's conversation had, for when it is resumed.
CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    member INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE levels (
    seat INTEGER PRIMARY KEY,
    level INTEGER NOT NULL
) STRICT;

-- The posts of one seat and priority after entry `after`, through entry `seq`, took `step` at `at`.
CREATE TABLE marks (
    seat INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    step INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    after INTEGER NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (seat, priority, step, seq)
) STRICT, WITHOUT ROWID;

-- Messages that expire, until their senders have been told.
CREATE TABLE deadlines (
    at INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (at, seq)
) STRICT, WITHOUT ROWID;
