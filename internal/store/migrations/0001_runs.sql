-- One script serves SQLite and PostgreSQL. Times are Unix microseconds. JSON is
-- kept as bytes, because PostgreSQL's text types refuse a NUL.

-- +goose Up

-- What a root run shares with its children. Every write to any of them locks
-- this row first, which keeps the events gapless and the budget exact.
CREATE TABLE trees (
    root_key  TEXT PRIMARY KEY,
    last_seq  BIGINT NOT NULL,
    ledger    BYTEA NOT NULL
);

CREATE TABLE runs (
    key         TEXT PRIMARY KEY,
    root_key    TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    parent_key  TEXT NOT NULL,
    tenant      TEXT NOT NULL,
    user_id     TEXT NOT NULL,
    session     TEXT NOT NULL,
    harness     TEXT NOT NULL,
    workspace   TEXT NOT NULL,
    title       TEXT NOT NULL,
    created_at  BIGINT NOT NULL,
    -- The conversation starts with the first base_length entries of base_key's.
    base_key    TEXT NOT NULL,
    base_length BIGINT NOT NULL,
    status      TEXT NOT NULL,
    finished_at BIGINT NOT NULL,
    progress    BYTEA NOT NULL
);
CREATE INDEX runs_by_age ON runs (tenant, parent_key, created_at);
CREATE INDEX runs_by_root ON runs (root_key);
CREATE INDEX runs_open ON runs (parent_key) WHERE finished_at = 0;

CREATE TABLE sessions (
    tenant   TEXT NOT NULL,
    user_id  TEXT NOT NULL,
    id       TEXT NOT NULL,
    -- The session's writer for as long as that run is open.
    last_key TEXT NOT NULL,
    PRIMARY KEY (tenant, user_id, id)
);

CREATE TABLE events (
    root_key TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    seq      BIGINT NOT NULL,
    run_key  TEXT NOT NULL,
    time     BIGINT NOT NULL,
    type     TEXT NOT NULL,
    data     BYTEA NOT NULL,
    PRIMARY KEY (root_key, seq)
);

-- The transcript. An entry's parent is the one at the position before it, in
-- this run or in its base.
CREATE TABLE entries (
    run_key  TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    position BIGINT NOT NULL,
    seq      BIGINT NOT NULL,
    role     TEXT NOT NULL,
    words    TEXT NOT NULL,
    body     BYTEA NOT NULL,
    PRIMARY KEY (run_key, position)
);

CREATE TABLE compactions (
    run_key TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    cut     BIGINT NOT NULL,
    length  BIGINT NOT NULL,
    body    BYTEA NOT NULL,
    PRIMARY KEY (run_key, cut)
);

-- A run's named values: its spec and result, its steps, and text that history
-- refers to.
CREATE TABLE records (
    run_key TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    name    TEXT NOT NULL,
    body    BYTEA NOT NULL,
    PRIMARY KEY (run_key, name)
);

CREATE TABLE calls (
    run_key TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    id      TEXT NOT NULL,
    open    BOOLEAN NOT NULL,
    body    BYTEA NOT NULL,
    PRIMARY KEY (run_key, id)
);
CREATE INDEX calls_open ON calls (run_key) WHERE open;

CREATE TABLE requests (
    root_key TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    id       TEXT NOT NULL,
    seq      BIGINT NOT NULL,
    queued   BOOLEAN NOT NULL,
    body     BYTEA NOT NULL,
    decision BYTEA,
    PRIMARY KEY (root_key, id)
);
CREATE INDEX requests_open ON requests (root_key, seq) WHERE decision IS NULL;

CREATE TABLE inputs (
    root_key TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    id       TEXT NOT NULL,
    run_key  TEXT NOT NULL,
    seq      BIGINT NOT NULL,
    queued   BOOLEAN NOT NULL,
    body     BYTEA NOT NULL,
    PRIMARY KEY (root_key, id)
);
CREATE INDEX inputs_queued ON inputs (run_key, seq) WHERE queued;

CREATE TABLE effects (
    key         TEXT PRIMARY KEY,
    owner       TEXT NOT NULL,
    hash        TEXT NOT NULL,
    state       TEXT NOT NULL,
    epoch       BIGINT NOT NULL,
    lease_until BIGINT NOT NULL,
    note        BYTEA NOT NULL
);
CREATE INDEX effects_by_owner ON effects (owner);

CREATE TABLE artifacts (
    tenant     TEXT NOT NULL,
    user_id    TEXT NOT NULL,
    session    TEXT NOT NULL,
    id         TEXT NOT NULL,
    sha256     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    body       BYTEA NOT NULL,
    PRIMARY KEY (tenant, user_id, session, id)
);

CREATE TABLE documents (
    tenant  TEXT NOT NULL,
    user_id TEXT NOT NULL,
    space   TEXT NOT NULL,
    name    TEXT NOT NULL,
    body    BYTEA NOT NULL,
    PRIMARY KEY (tenant, user_id, space, name)
);

-- What a person allowed for the rest of a session.
CREATE TABLE allowances (
    tenant  TEXT NOT NULL,
    user_id TEXT NOT NULL,
    session TEXT NOT NULL,
    scope   TEXT NOT NULL,
    PRIMARY KEY (tenant, user_id, session, scope)
);
