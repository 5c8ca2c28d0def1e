-- Browsers that have signed in, by the hash of their cookie.
CREATE TABLE visits (
    hash TEXT PRIMARY KEY,
    user_id TEXT NOT NULL REFERENCES principals (id),
    expires BIGINT NOT NULL,
    body TEXT NOT NULL
);

-- Users who come from an identity provider.
CREATE TABLE accounts (
    issuer TEXT NOT NULL,
    subject TEXT NOT NULL,
    user_id TEXT NOT NULL UNIQUE REFERENCES principals (id),
    body TEXT NOT NULL,
    PRIMARY KEY (issuer, subject)
);

-- A failed job, until the same work succeeds.
CREATE TABLE failures (
    target TEXT NOT NULL,
    task TEXT NOT NULL,
    number BIGINT NOT NULL UNIQUE,
    job TEXT NOT NULL REFERENCES jobs (rid),
    PRIMARY KEY (target, task)
);

-- The day on which it ended, counted from 1970 in UTC, and what it sent; 0 until then.
ALTER TABLE deliveries ADD day BIGINT NOT NULL DEFAULT 0;
ALTER TABLE deliveries ADD bytes BIGINT NOT NULL DEFAULT 0;
CREATE INDEX deliveries_by_day ON deliveries (day, connection, bytes);

CREATE INDEX resources_by_kind_and_name ON resources (kind, name, rid);
