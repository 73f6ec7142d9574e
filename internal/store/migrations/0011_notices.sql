-- +goose Up
-- The notices that have yet to be sent. The column body holds the rest of a store.Notice as JSON.
CREATE TABLE notices (
    id       TEXT PRIMARY KEY,
    root_key TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    route    TEXT NOT NULL,
    due_at   BIGINT NOT NULL,
    body     BYTEA NOT NULL
);
CREATE INDEX notices_due ON notices (route, due_at);
CREATE INDEX notices_by_root ON notices (root_key);

-- Whether the worker that last started on a task queue keeps content out of Temporal.
CREATE TABLE queue_privacy (
    task_queue TEXT PRIMARY KEY,
    private    BOOLEAN NOT NULL
);

CREATE INDEX effects_unknown ON effects (owner) WHERE state = 'unknown';
