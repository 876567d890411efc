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

CREATE TABLE counters (
    member INTEGER PRIMARY KEY,
    sent INTEGER NOT NULL,
    received INTEGER NOT NULL
) STRICT;

-- What a seat's mail may lead to, and whether only a mention wakes. Other posts wake after entry `since`.
CREATE TABLE terms (
    seat INTEGER PRIMARY KEY,
    level INTEGER NOT NULL,
    mentions INTEGER NOT NULL,
    since INTEGER NOT NULL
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

-- `asker` is told when `member` goes idle or offline: for the question at entry `seq`, or at 0 just so.
CREATE TABLE awaited (
    member INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    asker INTEGER NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (member, asker, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX awaited_since ON awaited (member, at);
