-- +goose Up

-- The steps that are paused. The column pause holds a harness.Pause as JSON.
CREATE TABLE pauses (
    root_key TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    run_key  TEXT NOT NULL,
    step     TEXT NOT NULL,
    since    BIGINT NOT NULL,
    pause    BYTEA NOT NULL,
    PRIMARY KEY (run_key, step)
);
CREATE INDEX pauses_by_root ON pauses (root_key, since);
