-- Format version 3.

-- A row for each session. A deleted one has no principal, id or epoch, and its row stays until all
-- that it held is erased.
CREATE TABLE records (
    key        INTEGER PRIMARY KEY,
    principal  TEXT,
    id         TEXT,
    epoch      INTEGER UNIQUE,
    owner      TEXT NOT NULL,     -- names the lock file of the process that has the epoch, or erases
    sealed     INTEGER NOT NULL,
    revision   INTEGER NOT NULL,
    length     INTEGER NOT NULL,  -- how many entries it has
    in_turn    INTEGER NOT NULL,
    updated_at TEXT NOT NULL,
    info       TEXT NOT NULL,     -- the protocol's SessionInfo, as JSON
    notes      TEXT NOT NULL,     -- acp-core's own, as JSON
    title      TEXT,              -- the user's, which goes before the one in `info`
    UNIQUE (principal, id)
) STRICT;

CREATE INDEX records_by_time ON records (principal, updated_at, id);

-- A row is a run of entries, one on each line. `end` numbers the entry after its last.
CREATE TABLE entries (
    session INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
    end     INTEGER NOT NULL,
    lines   TEXT NOT NULL,
    PRIMARY KEY (session, end)
) STRICT;

CREATE TABLE items (
    session INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
    number  INTEGER NOT NULL,
    item    TEXT NOT NULL,
    PRIMARY KEY (session, number)
) STRICT;

-- Apart from `records`, whose row is rewritten by every batch.
CREATE TABLE states (
    session INTEGER PRIMARY KEY REFERENCES records ON DELETE CASCADE,
    state   TEXT NOT NULL
) STRICT;

CREATE TABLE last_epoch (epoch INTEGER NOT NULL) STRICT;
INSERT INTO last_epoch VALUES (0);
