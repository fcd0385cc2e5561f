-- Times are microseconds since 1970. Each entity's own tables follow its config, so code makes them.

CREATE TABLE onefold_leases (
    name       TEXT PRIMARY KEY,
    epoch      BIGINT NOT NULL DEFAULT 0,
    renewed_at BIGINT NOT NULL DEFAULT 0,
    report     TEXT NOT NULL DEFAULT '{}'
);

CREATE TABLE onefold_entities (
    name     TEXT PRIMARY KEY,
    fields   TEXT NOT NULL,
    settings BIGINT NOT NULL,
    model    TEXT,
    next_id  BIGINT NOT NULL DEFAULT 1,
    goldens  BIGINT NOT NULL DEFAULT 0,
    -- Which copy of the store gave out the ids.
    incarnation TEXT
);

CREATE TABLE onefold_sources (
    entity   TEXT NOT NULL,
    name     TEXT NOT NULL,
    epoch    BIGINT NOT NULL,
    sequence BIGINT NOT NULL DEFAULT 0,
    position TEXT NOT NULL DEFAULT '',
    loaded   BOOLEAN NOT NULL DEFAULT FALSE,
    records  BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (entity, name)
);

-- `source` names an entity where the request is for its transformer.
CREATE TABLE onefold_requests (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    kind   TEXT NOT NULL,
    -- The golden id or the parked item concerned.
    subject BIGINT NOT NULL DEFAULT 0,
    -- The keys to read again, as JSON.
    keys   TEXT
);

-- `source` is empty for golden events, and otherwise names the source to write ids back to.
CREATE TABLE onefold_outbox (
    entity     TEXT NOT NULL,
    sequence   BIGINT NOT NULL,
    source     TEXT NOT NULL,
    items      BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    body       BLOB NOT NULL,
    PRIMARY KEY (entity, sequence)
);

CREATE TABLE onefold_parked (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    source   TEXT NOT NULL,
    stage    TEXT NOT NULL,
    digest   BIGINT NOT NULL,
    key      BLOB NOT NULL,
    reason   TEXT NOT NULL,
    remedy   TEXT NOT NULL,
    raw      BLOB NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 1,
    -- A hash of raw bytes that were discarded or erased. The item is as new again if others fail.
    emptied  BIGINT,
    is_discarded BOOLEAN NOT NULL DEFAULT FALSE,
    first_at BIGINT NOT NULL,
    last_at  BIGINT NOT NULL,
    UNIQUE (source, stage, digest)
);

-- The newest version of each pushed row, deleted ones too, so that a late message changes nothing.
-- `key` is a digest, since it outlives an erasure.
CREATE TABLE onefold_pushed (
    source  TEXT NOT NULL,
    key     TEXT NOT NULL,
    version BIGINT NOT NULL,
    digest  BIGINT NOT NULL,
    PRIMARY KEY (source, key)
) WITHOUT ROWID;

-- The rows of erased parties, which are not read again while their sources still hold them.
CREATE TABLE onefold_suppressed (
    digest   TEXT PRIMARY KEY,
    entity   TEXT NOT NULL,
    source   TEXT NOT NULL,
    id       BIGINT NOT NULL,
    -- Of the row as it was last read, so that it is known if it returns after it has gone.
    checksum BIGINT NOT NULL,
    is_gone  BOOLEAN NOT NULL DEFAULT FALSE
);
