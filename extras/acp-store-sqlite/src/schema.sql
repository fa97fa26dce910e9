-- Format version 1.

CREATE TABLE sessions (
    key        INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    principal  TEXT NOT NULL,
    cwd        TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    info       TEXT NOT NULL,              -- the protocol's SessionInfo, as JSON
    notes      TEXT NOT NULL,              -- acp-core's own, as JSON
    in_turn    INTEGER NOT NULL,
    sealed     INTEGER NOT NULL,
    epoch      INTEGER NOT NULL,
    owner      TEXT NOT NULL,              -- names the lock file of the process that has the epoch
    length     INTEGER NOT NULL DEFAULT 0  -- entries in the transcript
) STRICT;

CREATE INDEX sessions_by_time ON sessions (principal, updated_at, id);

-- Apart from `sessions`, whose row is rewritten by every batch.
CREATE TABLE states (
    session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    state   TEXT NOT NULL
) STRICT;

-- A row is a batch of session updates, one on each line. `end` numbers the entry after its last.
CREATE TABLE batches (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    end     INTEGER NOT NULL,
    lines   TEXT NOT NULL,
    PRIMARY KEY (session, end)
) STRICT;

CREATE TABLE last_epoch (epoch INTEGER NOT NULL) STRICT;
INSERT INTO last_epoch VALUES (0);
