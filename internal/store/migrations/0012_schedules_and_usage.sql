-- +goose Up

CREATE TABLE schedules (
    tenant  TEXT NOT NULL,
    id      TEXT NOT NULL,
    user_id TEXT NOT NULL,
    body    BYTEA NOT NULL,
    PRIMARY KEY (tenant, id)
);

CREATE TABLE scheduled_runs (
    root_key      TEXT PRIMARY KEY REFERENCES trees ON DELETE CASCADE,
    tenant        TEXT NOT NULL,
    schedule_id   TEXT NOT NULL,
    scheduled_at  BIGINT NOT NULL,
    -- Set from when the run ends with work on its branch until that is merged or discarded.
    awaits_review BOOLEAN NOT NULL
);
CREATE INDEX scheduled_runs_by_time ON scheduled_runs (tenant, schedule_id, scheduled_at);
CREATE INDEX scheduled_runs_to_review ON scheduled_runs (tenant) WHERE awaits_review;

-- No row refers to a run, so usage outlives retention. A day is YYYY-MM-DD, in UTC.
CREATE TABLE daily_usage (
    tenant             TEXT NOT NULL,
    day                TEXT NOT NULL,
    user_id            TEXT NOT NULL,
    harness            TEXT NOT NULL,
    model              TEXT NOT NULL,
    model_calls        BIGINT NOT NULL,
    input_tokens       BIGINT NOT NULL,
    output_tokens      BIGINT NOT NULL,
    cache_read_tokens  BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    cost               BIGINT NOT NULL,
    PRIMARY KEY (tenant, day, user_id, harness, model)
);

-- What each unfinished tree holds under quotas: its reservations, and a place among the runs at once.
CREATE TABLE quota_holds (
    root_key TEXT PRIMARY KEY REFERENCES trees ON DELETE CASCADE,
    tenant   TEXT NOT NULL,
    user_id  TEXT NOT NULL,
    tokens   BIGINT NOT NULL,
    cost     BIGINT NOT NULL
);
CREATE INDEX quota_holds_by_owner ON quota_holds (tenant, user_id);

CREATE TABLE rate_queue (
    provider   TEXT NOT NULL,
    id         TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    round      BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (provider, id)
);
CREATE INDEX rate_queue_in_order ON rate_queue (provider, round, id);

CREATE TABLE closed_sessions (
    tenant    TEXT NOT NULL,
    user_id   TEXT NOT NULL,
    session   TEXT NOT NULL,
    closed_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, user_id, session)
);
