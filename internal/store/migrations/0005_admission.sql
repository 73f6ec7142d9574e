-- +goose Up

-- The calls that hold a slot under their tree's admission limit, or wait for one.
CREATE TABLE tickets (
    root_key    TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    run_key     TEXT NOT NULL,
    step        TEXT NOT NULL,
    slots       BIGINT NOT NULL,
    held        BOOLEAN NOT NULL,
    lease_until BIGINT NOT NULL,
    place       BIGINT NOT NULL,
    PRIMARY KEY (run_key, step)
);
CREATE INDEX tickets_by_place ON tickets (root_key, place);
