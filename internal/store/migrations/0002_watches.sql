-- +goose Up

-- Every write to a watch's other rows locks this one first.
CREATE TABLE watches (
    key      TEXT PRIMARY KEY,
    tenant   TEXT NOT NULL,
    user_id  TEXT NOT NULL,
    state    TEXT NOT NULL,
    stream   TEXT NOT NULL,
    spec     BYTEA NOT NULL,
    progress BYTEA NOT NULL
);
CREATE INDEX watches_by_owner ON watches (tenant, user_id);
CREATE INDEX watches_by_stream ON watches (stream);

-- Definitions on their way from a client to the worker that checks them.
CREATE TABLE watch_proposals (
    id         TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL,
    body       BYTEA NOT NULL
);

-- The events that are not yet delivered, numbered without gaps.
CREATE TABLE watch_events (
    watch_key TEXT NOT NULL REFERENCES watches ON DELETE CASCADE,
    seq       BIGINT NOT NULL,
    body      BYTEA NOT NULL,
    PRIMARY KEY (watch_key, seq)
);

CREATE TABLE watch_seen (
    watch_key TEXT NOT NULL REFERENCES watches ON DELETE CASCADE,
    id        TEXT NOT NULL,
    decision  TEXT NOT NULL,
    time      BIGINT NOT NULL,
    PRIMARY KEY (watch_key, id)
);
CREATE INDEX watch_seen_by_age ON watch_seen (watch_key, time);

-- How many triage runs each conversation has caused on the current day.
CREATE TABLE watch_threads (
    watch_key TEXT NOT NULL REFERENCES watches ON DELETE CASCADE,
    thread    TEXT NOT NULL,
    day       TEXT NOT NULL,
    runs      BIGINT NOT NULL,
    PRIMARY KEY (watch_key, thread)
);

CREATE TABLE watch_log (
    watch_key TEXT NOT NULL REFERENCES watches ON DELETE CASCADE,
    seq       BIGINT NOT NULL,
    body      BYTEA NOT NULL,
    PRIMARY KEY (watch_key, seq)
);
