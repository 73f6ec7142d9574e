-- +goose Up

-- The checkpoints around each execution of an effect. The column body holds a
-- store.CallCheckpoints as JSON.
CREATE TABLE checkpoints (
    root_key  TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    run_key   TEXT NOT NULL,
    call_id   TEXT NOT NULL,
    retry     BIGINT NOT NULL,
    body      BYTEA NOT NULL,
    PRIMARY KEY (root_key, run_key, call_id, retry)
);

-- A random name for this store, so that stores which share a folder on disk
-- can tell their files apart.
CREATE TABLE store_identity (
    singleton BIGINT PRIMARY KEY,
    id        TEXT NOT NULL
);
