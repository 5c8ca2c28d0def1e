-- What every process must agree on, such as where the files are.
CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
INSERT INTO settings SELECT 'storage', 'the data directory' FROM resources WHERE parent IS NULL;

-- Running totals, for the metrics.
CREATE TABLE tallies (
    name TEXT PRIMARY KEY,
    value BIGINT NOT NULL
);

CREATE TABLE job_limits (
    connection TEXT PRIMARY KEY REFERENCES connections (rid),
    most BIGINT NOT NULL
);

-- The views that end before `sequence` may have lost their files to a clean-up.
CREATE TABLE horizons (
    branch TEXT PRIMARY KEY REFERENCES branches (id),
    sequence BIGINT NOT NULL
);
