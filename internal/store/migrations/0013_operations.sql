-- +goose Up

-- The worker processes that are up. The column body holds a store.Worker as JSON.
CREATE TABLE workers (
    id          TEXT PRIMARY KEY,
    alive_until BIGINT NOT NULL,
    body        BYTEA NOT NULL
);

-- Work that only one worker at a time should do.
CREATE TABLE leases (
    name       TEXT PRIMARY KEY,
    holder     TEXT NOT NULL,
    held_until BIGINT NOT NULL
);

-- The runs that work in a clone. A clone is removed when no row names it.
CREATE TABLE clones (
    root_key  TEXT PRIMARY KEY REFERENCES trees ON DELETE CASCADE,
    workspace TEXT NOT NULL
);
CREATE INDEX clones_by_workspace ON clones (workspace);
