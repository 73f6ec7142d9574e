-- +goose Up

CREATE INDEX runs_finished ON runs (created_at, key) WHERE parent_key = '' AND finished_at > 0;
CREATE INDEX runs_by_base ON runs (base_key);
CREATE INDEX runs_by_session ON runs (tenant, user_id, session);
