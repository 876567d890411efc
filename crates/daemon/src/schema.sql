-- What this machine knows of each mailbox: an encoded `Record`.
CREATE TABLE mailboxes (
    member INTEGER PRIMARY KEY,
    record BLOB NOT NULL
) STRICT;

-- Clients' processes that run commands for agents and hold no mailbox.
CREATE TABLE shared_clients (
    pid INTEGER PRIMARY KEY,
    started INTEGER NOT NULL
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

-- One row. The salt makes this store's handles and keyed ids unlike any other's.
CREATE TABLE machine (salt TEXT NOT NULL) STRICT;

-- `cursor` is how far a team's log has been filed. Writing `acked` makes that durable before a hub is told.
CREATE TABLE teams (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    membership BLOB NOT NULL,
    cursor BLOB NOT NULL,
    acked INTEGER NOT NULL
) STRICT;

-- The verified deeds, whose sum is a team's roster.
CREATE TABLE deeds (
    team INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    at INTEGER NOT NULL,
    deed BLOB NOT NULL,
    PRIMARY KEY (team, seq)
) STRICT;

-- Letters that wait for a hub, and for a while those that will never go, with the reason.
CREATE TABLE outbox (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    team INTEGER NOT NULL,
    id TEXT NOT NULL UNIQUE,
    at INTEGER NOT NULL,
    outgoing BLOB NOT NULL,
    refusal TEXT
) STRICT;
CREATE INDEX outbox_refusals ON outbox (at) WHERE refusal IS NOT NULL;

-- Posts that wait until their sender's changed key is accepted. `total` is their bytes up to this one.
CREATE TABLE unaccepted (
    team INTEGER NOT NULL,
    user INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    id TEXT NOT NULL,
    total INTEGER NOT NULL,
    -- NULL once it has been retracted.
    post BLOB,
    PRIMARY KEY (team, user, seq)
) STRICT;

-- One row for each of the latest team messages that were pruned.
CREATE TABLE pruned (
    position INTEGER PRIMARY KEY,
    remnant TEXT NOT NULL UNIQUE
) STRICT;

-- Users about whose level the person has been asked.
CREATE TABLE contacts (
    team INTEGER NOT NULL,
    user INTEGER NOT NULL,
    PRIMARY KEY (team, user)
) STRICT, WITHOUT ROWID;

-- Entries of a team's log that failed verification.
CREATE TABLE alarms (
    team INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    at INTEGER NOT NULL,
    problem TEXT NOT NULL,
    PRIMARY KEY (team, seq)
) STRICT, WITHOUT ROWID;

-- Team 0 stands for every team, or with a channel for `local`.
CREATE TABLE levels (
    team INTEGER NOT NULL,
    scope BLOB NOT NULL,
    level INTEGER NOT NULL,
    PRIMARY KEY (team, scope)
) STRICT, WITHOUT ROWID;

-- What waits for the person, oldest first. `key` is the same for requests that ask the same.
CREATE TABLE approvals (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    key TEXT,
    at INTEGER NOT NULL,
    member INTEGER NOT NULL,
    expires_at INTEGER,
    ending BLOB,
    ended_at INTEGER,
    request BLOB NOT NULL
) STRICT;
CREATE INDEX approvals_keys ON approvals (key) WHERE key IS NOT NULL;
CREATE INDEX approvals_waiting ON approvals (position) WHERE ending IS NULL;
CREATE INDEX approvals_ended ON approvals (ended_at) WHERE ending IS NOT NULL;

-- Families of host operations that need no approval. Member 0 stands for every agent.
CREATE TABLE grants (
    family TEXT NOT NULL,
    member INTEGER NOT NULL,
    -- For `spawn`: how many sessions may run at once.
    count INTEGER,
    PRIMARY KEY (family, member)
) STRICT, WITHOUT ROWID;

-- What other machines may do with the sessions here. `environment` is what their spawns inherit.
CREATE TABLE machine_grants (
    team INTEGER NOT NULL,
    machine INTEGER NOT NULL,
    power TEXT NOT NULL,
    environment BLOB NOT NULL,
    PRIMARY KEY (team, machine, power)
) STRICT;

-- The machines that have said that this one may watch their sessions.
CREATE TABLE session_hosts (
    team INTEGER NOT NULL,
    machine INTEGER NOT NULL,
    PRIMARY KEY (team, machine)
) STRICT, WITHOUT ROWID;

-- Each row's hash covers its other columns and the hash before it.
CREATE TABLE audit (
    seq INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    kind TEXT NOT NULL,
    actor TEXT NOT NULL,
    target TEXT NOT NULL,
    detail TEXT NOT NULL,
    mesh TEXT,
    id TEXT,
    count INTEGER NOT NULL,
    hash BLOB NOT NULL
) STRICT;

-- Whose wakes are stopped, and why. Member 0 stands for every agent.
CREATE TABLE halts (
    member INTEGER PRIMARY KEY,
    halt BLOB NOT NULL
) STRICT;

-- One row: the encoded wakes that count against the budgets.
CREATE TABLE budgets (
    id INTEGER PRIMARY KEY,
    wakes BLOB NOT NULL
) STRICT;

-- What mail cost its readers. The oldest rows make way for new ones.
CREATE TABLE costs (
    id INTEGER PRIMARY KEY,
    minute INTEGER NOT NULL,
    sender TEXT NOT NULL,
    channel TEXT NOT NULL,
    thread TEXT NOT NULL,
    wakes INTEGER NOT NULL,
    messages INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    UNIQUE (minute, sender, channel, thread)
) STRICT;

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    record BLOB NOT NULL
) STRICT;

-- Where the person's sessions started. The latest has the highest id.
CREATE TABLE recent_folders (
    id INTEGER PRIMARY KEY,
    folder TEXT NOT NULL UNIQUE
) STRICT;
