CREATE TABLE imports (
    rid TEXT PRIMARY KEY REFERENCES resources (rid) ON DELETE CASCADE,
    dataset TEXT NOT NULL,
    connection TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX imports_by_dataset ON imports (dataset, rid);
CREATE INDEX imports_by_connection ON imports (connection, rid);

-- An import's cursor: the version of each object that it has brought.
CREATE TABLE imported_objects (
    import TEXT NOT NULL REFERENCES imports (rid) ON DELETE CASCADE,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (import, name)
);

-- Some objects that a job was about to write. The body lists what they were made from.
CREATE TABLE writings (
    number BIGINT PRIMARY KEY,
    job TEXT NOT NULL,
    body TEXT NOT NULL
);

CREATE TABLE written_objects (
    place TEXT NOT NULL,
    size BIGINT NOT NULL,
    writing BIGINT NOT NULL,
    PRIMARY KEY (place, size, writing)
) WITHOUT ROWID;

-- An import can be made from several views of one dataset. `input_end` is the last transaction of each.
ALTER TABLE lineage RENAME TO old_lineage;
CREATE TABLE lineage (
    branch TEXT NOT NULL REFERENCES branches (id),
    sequence BIGINT NOT NULL,
    input TEXT NOT NULL,
    body TEXT NOT NULL,
    input_end TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (branch, sequence, input, input_end)
);
INSERT INTO lineage (branch, sequence, input, body) SELECT branch, sequence, input, body FROM old_lineage;
DROP TABLE old_lineage;
CREATE INDEX lineage_by_input ON lineage (input);
