-- +goose Up

-- The different settings with which workers have served a task queue, each as a digest.
CREATE TABLE worker_settings (
    task_queue  TEXT NOT NULL,
    digest      TEXT NOT NULL,
    alive_until BIGINT NOT NULL,
    PRIMARY KEY (task_queue, digest)
);
