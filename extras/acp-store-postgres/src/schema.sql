-- Format version 1. What a peer names is `bytea`, since `text` can hold no NUL. JSON escapes that.

CREATE TABLE acp_format (version integer NOT NULL);
INSERT INTO acp_format VALUES (1);

-- Numbers owners, and servers too.
CREATE SEQUENCE acp_numbers;

-- A row for each process that uses the store. One that has not renewed its lease has stopped its work.
CREATE TABLE acp_servers (
    server     bigint PRIMARY KEY,
    stopped_by timestamptz NOT NULL
);

CREATE TABLE acp_sessions (
    key          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    principal    bytea NOT NULL,
    id           bytea NOT NULL,
    epoch        bigint NOT NULL UNIQUE,
    sealed       boolean NOT NULL,
    revision     bigint NOT NULL DEFAULT 0,
    length       bigint NOT NULL DEFAULT 0,  -- how many entries it has
    item_count   bigint NOT NULL DEFAULT 0,
    in_turn      boolean NOT NULL,
    updated_at   text COLLATE "C" NOT NULL,
    info         text NOT NULL,              -- the protocol's SessionInfo, as JSON
    notes        text NOT NULL,              -- acp-core's own, as JSON
    state        text,                       -- the agent's own, as JSON
    title        bytea,                      -- the user's, which goes before the one in `info`
    worker       bigint,                     -- the server that may be running tools in it,
    worker_epoch bigint,                     -- and as which owner: perhaps one that has lost it
    UNIQUE (principal, id)
);

CREATE INDEX acp_sessions_by_time ON acp_sessions (principal, updated_at, id);
CREATE INDEX acp_sessions_by_worker ON acp_sessions (worker) WHERE worker IS NOT NULL;

CREATE TABLE acp_entries (
    session bigint NOT NULL REFERENCES acp_sessions ON DELETE CASCADE,
    number  bigint NOT NULL,
    entry   text NOT NULL,
    PRIMARY KEY (session, number)
);

CREATE TABLE acp_items (
    session bigint NOT NULL REFERENCES acp_sessions ON DELETE CASCADE,
    number  bigint NOT NULL,
    item    text NOT NULL,
    PRIMARY KEY (session, number)
);
