CREATE TABLE imports (
    rid TEXT COLLATE "C" PRIMARY KEY REFERENCES resources (rid) ON DELETE CASCADE,
    dataset TEXT NOT NULL,
    connection TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX imports_by_dataset ON imports (dataset, rid);
CREATE INDEX imports_by_connection ON imports (connection, rid);

-- An import's cursor: the version of each object that it has brought.
CREATE TABLE imported_objects (
    import TEXT NOT NULL REFERENCES imports (rid) ON DELETE CASCADE,
    name TEXT COLLATE "C" NOT NULL,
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
    place TEXT COLLATE "C" NOT NULL,
    size BIGINT NOT NULL,
    writing BIGINT NOT NULL,
    PRIMARY KEY (place, size, writing)
);

-- An import can be made from several views of one dataset. `input_end` is the last transaction of each.
ALTER TABLE lineage
    ADD COLUMN input_end TEXT NOT NULL DEFAULT '',
    DROP CONSTRAINT lineage_pkey,
    ADD PRIMARY KEY (branch, sequence, input, input_end);
