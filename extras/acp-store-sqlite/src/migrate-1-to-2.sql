-- Runs in one transaction, with foreign keys off.
--
-- No entry is copied, because a batch of format 1 is already a run of entries. No table is called
-- `sessions` afterwards, so every operation of a format 1 process that has the file open fails.

CREATE TABLE new_records (
    key        INTEGER PRIMARY KEY,
    principal  TEXT,
    id         TEXT,
    epoch      INTEGER UNIQUE,
    owner      TEXT NOT NULL,
    sealed     INTEGER NOT NULL,
    revision   INTEGER NOT NULL,
    length     INTEGER NOT NULL,
    in_turn    INTEGER NOT NULL,
    updated_at TEXT NOT NULL,
    info       TEXT NOT NULL,
    notes      TEXT NOT NULL,
    UNIQUE (principal, id)
) STRICT;

INSERT INTO new_records
SELECT key, principal, id, epoch, owner, sealed, 0, length, in_turn, updated_at, info, notes
FROM sessions;

-- The first renaming is what makes the other tables refer to `records`.
ALTER TABLE sessions RENAME TO records;
DROP TABLE records;
ALTER TABLE new_records RENAME TO records;
CREATE INDEX records_by_time ON records (principal, updated_at, id);

ALTER TABLE batches RENAME TO entries;

CREATE TABLE items (
    session INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
    number  INTEGER NOT NULL,
    item    TEXT NOT NULL,
    PRIMARY KEY (session, number)
) STRICT;
