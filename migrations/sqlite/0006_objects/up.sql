CREATE TABLE object_changes (
    rid TEXT PRIMARY KEY,
    number BIGINT NOT NULL,
    connection TEXT NOT NULL REFERENCES connections (rid),
    -- Its latest job. Empty until it is applied.
    job TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX object_changes_by_connection ON object_changes (connection, number);
CREATE INDEX object_changes_by_job ON object_changes (job);

CREATE TABLE object_items (
    change_rid TEXT NOT NULL REFERENCES object_changes (rid),
    place BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (change_rid, place)
);
