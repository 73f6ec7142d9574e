-- +goose Up

-- The Temporal namespace that holds the workflows of this store's runs. The table
-- has at most one row, and is empty until a worker has started.
CREATE TABLE temporal_namespace (
    singleton BIGINT PRIMARY KEY CHECK (singleton = 1),
    name      TEXT NOT NULL,
    id        TEXT NOT NULL
);
