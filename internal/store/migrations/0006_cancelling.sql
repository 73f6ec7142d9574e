-- +goose Up

-- Workers look every few seconds for cancels that never reached Temporal.
CREATE INDEX runs_cancelling ON runs (key) WHERE status = 'cancelling';
