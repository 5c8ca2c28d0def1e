-- Their numbers and those of the deliveries come from one series.
CREATE TABLE downloads (
    number BIGINT PRIMARY KEY,
    body TEXT NOT NULL
);

-- Recalled exports, until they are released.
CREATE TABLE holds (
    export TEXT PRIMARY KEY REFERENCES exports (rid),
    body TEXT NOT NULL
);

CREATE TABLE requests (
    rid TEXT PRIMARY KEY,
    number BIGINT NOT NULL UNIQUE,
    connection TEXT NOT NULL REFERENCES connections (rid),
    body TEXT NOT NULL
);
CREATE INDEX requests_by_connection ON requests (connection, number);

CREATE TABLE audit_feeds (
    rid TEXT PRIMARY KEY REFERENCES resources (rid),
    body TEXT NOT NULL
);

-- An event is late if the clock had stepped back, so that an earlier event has a later time.
ALTER TABLE audit_events ADD late BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE audit_events SET late = TRUE WHERE sequence IN (
    SELECT sequence FROM (SELECT sequence, time, max(time) OVER (ORDER BY sequence) AS latest FROM audit_events) AS seen
    WHERE time < latest
);
CREATE INDEX audit_events_by_time ON audit_events (late, time, sequence);

INSERT INTO audit_tags (tag, sequence) SELECT 'result:' || result, sequence FROM audit_events;
ALTER TABLE audit_events DROP result;
