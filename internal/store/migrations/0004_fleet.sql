-- +goose Up

-- What workers serve: a task queue, where root is empty, or a root of workspaces
-- on it. A row outlives its workers, so that runs wait for them to come back.
CREATE TABLE posts (
    task_queue  TEXT NOT NULL,
    root        TEXT NOT NULL,
    alive_until BIGINT NOT NULL,
    PRIMARY KEY (task_queue, root)
);

-- Calls that may still be running on another worker than the one that ended
-- their run.
CREATE TABLE leftovers (
    run_key TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    call_id TEXT NOT NULL,
    queue   TEXT NOT NULL,
    note    BYTEA NOT NULL,
    PRIMARY KEY (run_key, call_id)
);

-- The time of the last turn given out for a call to each provider.
CREATE TABLE provider_turns (
    provider TEXT PRIMARY KEY,
    last_at  BIGINT NOT NULL
);
