-- `arguments`, `steps` and `in_doubt` are JSON.
CREATE TABLE onefold_job_runs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    job        TEXT NOT NULL,
    state      TEXT NOT NULL DEFAULT 'running',
    started_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL DEFAULT 0,
    error      TEXT,
    arguments  TEXT NOT NULL DEFAULT '{}',
    steps      TEXT NOT NULL DEFAULT '[]',
    in_doubt   TEXT NOT NULL DEFAULT '[]'
);
