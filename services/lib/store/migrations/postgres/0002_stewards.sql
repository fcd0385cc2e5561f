-- Tokens and sessions are random, so a plain SHA-256 of each is all that is kept.
CREATE TABLE onefold_tokens (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    hash       BYTEA NOT NULL UNIQUE,
    name       TEXT NOT NULL,
    role       TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    -- When it expires, or was revoked.
    ends_at    BIGINT NOT NULL
);

CREATE TABLE onefold_sessions (
    hash    BYTEA PRIMARY KEY,
    token   BIGINT NOT NULL,
    ends_at BIGINT NOT NULL
);

-- Who did what. `subject` and `other` are golden ids, or 0.
CREATE TABLE onefold_audit (
    id      BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    entity  TEXT NOT NULL,
    at      BIGINT NOT NULL,
    actor   TEXT NOT NULL,
    action  TEXT NOT NULL,
    subject BIGINT NOT NULL,
    other   BIGINT NOT NULL,
    detail  TEXT NOT NULL,
    note    TEXT NOT NULL
);
CREATE INDEX onefold_audit_subject ON onefold_audit (subject);
CREATE INDEX onefold_audit_other ON onefold_audit (other);

-- The decisions that stand, numbered as in the audit trail, and the records that they are anchored to.
CREATE TABLE onefold_rulings (
    entity TEXT NOT NULL,
    number BIGINT NOT NULL,
    body   TEXT NOT NULL,
    PRIMARY KEY (entity, number)
);

CREATE TABLE onefold_anchors (
    entity TEXT NOT NULL,
    number BIGINT NOT NULL,
    body   TEXT NOT NULL,
    PRIMARY KEY (entity, number)
);

-- A row is a run of changes that ends at `position`. It holds ids and no values.
CREATE TABLE onefold_feed (
    entity   TEXT NOT NULL,
    position BIGINT NOT NULL,
    at       BIGINT NOT NULL,
    items    BIGINT NOT NULL,
    changes  TEXT NOT NULL,
    PRIMARY KEY (entity, position)
);
ALTER TABLE onefold_feed ALTER changes SET STORAGE EXTERNAL;

-- The command line's calls to a transformer, which it cannot reach over an in-process bus.
CREATE TABLE onefold_calls (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    entity     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    request    BYTEA NOT NULL,
    reply      BYTEA
);
