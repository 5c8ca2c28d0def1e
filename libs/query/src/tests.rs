use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use futures::TryStreamExt;
use outgate_lake::Lake;
use outgate_model::dataset::{Blob, DataFile};
use outgate_model::query::OutputFormat;
use outgate_model::schema::DeclaredSchema;
use tempfile::TempDir;

use crate::{Input, Limits, Output, QueryError, Run, Sql};

const PARQUET: Output = Output { format: OutputFormat::Parquet, gzip: false };
const ENDLESS: &str = "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n) SELECT i FROM n";

struct Tables {
    dir: TempDir,
    lake: Lake,
    inputs: BTreeMap<String, Input>,
    limits: Limits,
}

fn file(blob: Blob) -> DataFile {
    DataFile {
        path: "rows".into(),
        blob,
        transaction: "t".into(),
        sequence: 1,
        updated_time: Default::default(),
    }
}

impl Tables {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let lake = Lake::open_local(dir.path()).unwrap();
        Self { dir, lake, inputs: BTreeMap::new(), limits: Limits::of_seconds(180) }
    }

    fn run(&self, sql: &str) -> Result<Run, QueryError> {
        let sql = Sql::parse(sql, self.inputs.keys())?;
        Ok(Run { lake: self.lake.clone(), sql, inputs: self.inputs.clone(), limits: self.limits })
    }

    async fn save(&mut self, alias: &str, sql: &str, output: Output) -> Blob {
        let written = self.run(sql).unwrap().write(output, drop).await.unwrap();
        let declared = DeclaredSchema {
            schema: written.schema,
            reader: output.format.reader(),
            csv: Default::default(),
            detected: None,
        };
        let schema = (output.format != OutputFormat::Parquet).then_some(declared);
        let blob = written.blob.keep();
        self.inputs.insert(alias.into(), Input { files: vec![file(blob.clone())], schema });
        blob
    }

    /// Cells joined by `|`, and rows by `;`.
    async fn rows(&self, sql: &str) -> Result<String, QueryError> {
        let rows = self.run(sql)?.preview(100).await?.rows;
        let line = |row: &Vec<Option<String>>| {
            row.iter().map(|cell| cell.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
        };
        Ok(rows.iter().map(line).collect::<Vec<_>>().join(";"))
    }

    async fn bytes(&self, blob: &Blob) -> Vec<u8> {
        self.lake.read(blob, 0..blob.size).try_collect::<Vec<_>>().await.unwrap().concat()
    }

    async fn until_scratch_is_empty(&self) {
        while self.lake.scratch_dir().read_dir().unwrap().next().is_some() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

fn reads(sql: &str) -> Result<String, QueryError> {
    let aliases = ["flights", "Planes"].map(String::from);
    Ok(Sql::parse(sql, &aliases)?.reads().into_iter().collect::<Vec<_>>().join(" "))
}

/// CTEs of which each is `link`, with the one before in place of `@`.
fn chain(first: &str, link: &str, links: usize) -> String {
    let next = |n: usize| format!(", c{} AS ({})", n + 1, link.replace('@', &format!("C{n}")));
    format!("WITH c0 AS ({first}){} SELECT * FROM c{links}", (0..links).map(next).collect::<String>())
}

#[test]
fn an_input_is_read_wherever_the_sql_names_it() {
    for sql in [
        "SELECT * FROM flights JOIN planes USING (tailnum)",
        "SELECT * FROM FLIGHTS WHERE tailnum IN (SELECT tailnum FROM \"Planes\");",
        "SELECT (SELECT max(seats) FROM planes) FROM flights",
        "SELECT 1 FROM flights GROUP BY 1 HAVING EXISTS (SELECT 1 FROM planes)",
        "SELECT * FROM flights ORDER BY (SELECT 1 FROM planes) LIMIT 1",
        "WITH p AS (SELECT * FROM planes) SELECT * FROM flights, p",
        "WITH planes AS (SELECT * FROM planes) SELECT * FROM planes EXCEPT SELECT * FROM flights",
        "(WITH planes AS (SELECT 1) SELECT * FROM planes, flights) UNION (SELECT * FROM planes)",
    ] {
        assert_eq!(reads(sql).unwrap(), "Planes flights", "{sql}");
    }
    assert_eq!(
        reads("WITH planes AS (SELECT * FROM flights) SELECT 'planes' FROM planes").unwrap(),
        "flights"
    );
}

#[test]
fn only_one_select_over_the_inputs_is_taken() {
    for sql in [
        "",
        "SELECT 1; SELECT 2",
        "SELECT * FROM 'data/rows.csv'",
        "SELECT * FROM \"file:///rows.parquet\"",
        "SELECT * FROM information_schema.tables",
        "SELECT * FROM datafusion.public.flights",
        "SELECT * FROM airports",
        "SELECT * FROM read_csv('rows.csv')",
        "SELECT * FROM flights, LATERAL generate_series(1, 2)",
        "SELECT * FROM flights TABLESAMPLE (10 PERCENT)",
        "SELECT * INTO copy FROM flights",
        "WITH t AS (SELECT 1) INSERT INTO flights SELECT * FROM t",
        "WITH t AS (DELETE FROM flights RETURNING *) SELECT * FROM t",
        "COPY flights TO 'rows.csv'",
        "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'rows.csv'",
        "CREATE VIEW v AS SELECT 1",
        "DROP TABLE flights",
        "SET datafusion.execution.batch_size = 1",
        "SHOW ALL",
        "EXPLAIN SELECT 1",
    ] {
        assert!(matches!(reads(sql), Err(QueryError::Sql(_))), "{sql}");
    }
}

#[tokio::test]
async fn sql_past_the_limits_is_refused_and_sql_within_them_runs() {
    let nested_with =
        (0..9).fold("SELECT 1".to_owned(), |inner, _| format!("WITH t AS ({inner}) SELECT * FROM t"));
    for (sql, limit) in [
        (format!("SELECT '{}'", "x".repeat(1 << 20)), "1 MiB"),
        (format!("SELECT 1{}", "+1".repeat(100_000)), "10000 words"),
        (format!("SELECT 1{}", "+1".repeat(9_000)), "200 operators"),
        (format!("SELECT {}1{}", "(".repeat(1000), ")".repeat(1000)), "recursion limit"),
        (nested_with, "8 deep"),
        (format!("SELECT '{}'", "x".repeat(1 << 14)), "16 KiB"),
        (chain("SELECT 1 AS s", "SELECT * FROM @ UNION ALL SELECT * FROM @", 40), "1000 tables"),
        (
            chain("VALUES (1)", "SELECT (SELECT * FROM @), (SELECT * FROM (SELECT * FROM @))", 10),
            "1000 tables",
        ),
        (chain("SELECT * FROM flights", "SELECT a.* FROM @ a JOIN @ b ON true", 10), "1000 tables"),
    ] {
        let error = reads(&sql).unwrap_err().to_string();
        assert!(error.contains(limit), "{error}");
    }
    assert!(reads(&chain("SELECT * FROM flights", "SELECT * FROM @, @", 9)).is_ok());
    assert!(reads(&chain("SELECT * FROM flights", "SELECT * FROM @, planes", 200)).is_ok());
    let tables = Tables::new();
    assert_eq!(tables.rows(&format!("SELECT 1{} AS n", "+1".repeat(60))).await.unwrap(), "61");
    assert_eq!(tables.rows(&format!("SELECT 7 IN (0{}) AS n", ",7".repeat(11_000))).await.unwrap(), "true");
}

#[tokio::test]
async fn text_cannot_grow_without_bound() {
    let mut tables = Tables::new();
    let digits = "(VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9))";
    let sql = format!("WITH d (i) AS {digits} SELECT a.i, repeat('x', 2000) AS s FROM d a, d b, d c");
    tables.save("t", &sql, PARQUET).await;
    let doubled = |link: &str| chain("SELECT repeat(s, 1000) AS s FROM (SELECT s FROM t LIMIT 1)", link, 30);
    for (sql, function) in [
        ("SELECT repeat('x', 9000000000000)".to_owned(), "repeat"),
        ("SELECT repeat(arrow_cast(s, 'LargeUtf8'), 9223372036854775807) FROM t".into(), "repeat"),
        ("SELECT i, repeat('x', 10000000) FROM t".into(), "repeat"),
        ("SELECT (SELECT max(lpad(s, 2000000000)) FROM t)".into(), "lpad"),
        ("SELECT 1 FROM t WHERE rpad(s, 2000000000 - i, 'é') = ''".into(), "rpad"),
        ("SELECT replace(replace(s, 'x', s), 'x', s) FROM (SELECT s FROM t LIMIT 1)".into(), "replace"),
        (
            "SELECT regexp_replace(s, '', repeat(s, 50), 'g') FROM (SELECT s FROM t LIMIT 1)".into(),
            "regexp_replace",
        ),
        ("SELECT date_format(now(), repeat('%+', 10000000))".into(), "to_char"),
        (doubled("SELECT s || s AS s FROM @"), "||"),
        (doubled("SELECT concat(s, 'a', 'b', s) AS s FROM @"), "concat"),
        (doubled("SELECT concat_ws(s, 'a', 'b', 'c') AS s FROM @"), "concat_ws"),
    ] {
        let error = tables.rows(&sql).await.map(drop).expect_err(&sql).to_string();
        assert!(error.starts_with(&format!("`{function}` could make more than 128 MiB")), "{sql}: {error}");
    }
    for (sql, expected) in [
        // The batch's worst case is over the limit, and its result is not.
        ("SELECT sum(length(replace(s, 'y', repeat('z', 100)) || i)) FROM t", "2001000"),
        (
            "SELECT length(repeat('ab', 100000)), repeat('a', -1), lpad(NULL, 3), rpad('a', 3, 'é')",
            "200000||NULL|aéé",
        ),
        (
            "SELECT i || '!', count(*) FROM t WHERE i < 2 GROUP BY ROLLUP (i || '!') ORDER BY 1",
            "0!|100;1!|100;NULL|200",
        ),
        ("SELECT -i, sum(-i) FROM t WHERE i = 2 GROUP BY -i", "-2|-200"),
        ("SELECT concat('a', NULL, 1), concat_ws('-', 'a', NULL, 'b'), 'a' || NULL", "a1|a-b|NULL"),
        ("SELECT overlay('abc' PLACING 'x' FROM 2), to_char(DATE '2024-01-02', '%d')", "axc|02"),
    ] {
        assert_eq!(tables.rows(sql).await.expect(sql), expected, "{sql}");
    }
    let long_chain = format!("SELECT length(s{}) FROM t LIMIT 1", " || i".repeat(60));
    assert_eq!(tables.rows(&long_chain).await.unwrap(), "2060");
}

#[tokio::test]
async fn joins_groups_windows_and_subqueries_give_the_right_rows() {
    let mut tables = Tables::new();
    let flights = "SELECT * FROM (VALUES ('a', 10), ('a', 20), ('b', 5), (NULL, 1)) t (tail, miles)";
    tables.save("flights", flights, PARQUET).await;
    let planes = "SELECT tail, seats AS \"Seats\", named_struct('n', seats) AS s FROM (VALUES ('a', 100), ('b', 2)) t (tail, seats)";
    tables.save("planes", planes, PARQUET).await;
    for (sql, expected) in [
        ("SELECT count(*) FROM flights", "4"),
        ("SELECT CAST(miles AS BIGINT UNSIGNED) - miles * 2 FROM flights LIMIT 1", "-10"),
        ("SELECT miles, tail FROM flights", "10|a;20|a;5|b;1|NULL"),
        (
            "SELECT tail, sum(miles * \"Seats\") FROM flights JOIN planes USING (tail) GROUP BY 1 ORDER BY 1",
            "a|3000;b|10",
        ),
        (
            "SELECT miles + 1, count(*) FROM flights WHERE miles < 6 GROUP BY ROLLUP (miles + 1) ORDER BY 1",
            "2|1;6|1;NULL|2",
        ),
        ("SELECT rank() OVER (ORDER BY 0 - miles) FROM flights ORDER BY miles - 1", "4;3;2;1"),
        (
            "SELECT miles FROM flights f WHERE EXISTS (SELECT 1 FROM planes p WHERE p.\"Seats\" + 3 = f.miles * 1)",
            "5",
        ),
        ("SELECT s.n, round(sqrt(s.n), 1), upper(tail) FROM planes", "100|10.0|A;2|1.4|B"),
        ("SELECT DATE '2024-02-28' + 1, DATE '2024-03-01' - DATE '2024-02-28'", "2024-02-29|2"),
    ] {
        assert_eq!(tables.rows(sql).await.expect(sql), expected, "{sql}");
    }
    let preview = tables.run("SELECT * FROM flights").unwrap().preview(3).await.unwrap();
    assert_eq!((preview.rows.len(), preview.truncated), (3, true));
    assert!(!tables.run("SELECT * FROM flights").unwrap().preview(4).await.unwrap().truncated);
    assert!(tables.rows("SELECT mile FROM flights").await.unwrap_err().to_string().contains("flights.miles"));
}

#[tokio::test]
async fn a_failure_on_a_value_keeps_the_value_out_of_its_message() {
    let mut tables = Tables::new();
    tables
        .save(
            "t",
            "SELECT 'secret' AS word, CAST(2000000001 AS INT) AS n, 9000000000000000001 AS big",
            PARQUET,
        )
        .await;
    for (sql, value) in [
        ("SELECT CAST(word AS INT) FROM t", "secret"),
        ("SELECT n + n FROM t", "2000000001"),
        ("SELECT -CAST(n - n - 2147483648 AS INT) FROM t", "2147483648"),
        ("SELECT 1 FROM t WHERE big * 2 > 0", "9000000000000000001"),
        ("SELECT (SELECT max(0 - big - big) FROM t)", "9000000000000000001"),
    ] {
        let error = tables.rows(sql).await.expect_err(sql);
        assert!(
            !error.to_string().contains(value) && error.detail().unwrap().contains(value),
            "{sql}: {error:?}"
        );
    }
}

#[tokio::test]
async fn a_damaged_input_is_named() {
    let mut tables = Tables::new();
    let blob = tables.save("t", "SELECT 1 AS n", Output { format: OutputFormat::Csv, gzip: true }).await;
    let mut cut = tables.lake.writer().await.unwrap();
    cut.write(tables.bytes(&blob).await[..15].to_vec().into()).await.unwrap();
    tables.inputs.get_mut("t").unwrap().files = vec![file(cut.finish().await.unwrap())];
    let error = tables.rows("SELECT n, count(*) FROM t GROUP BY n").await.unwrap_err().to_string();
    assert!(error.starts_with("The input `t` cannot be read. The file `rows` is damaged"), "{error}");
}

#[tokio::test]
async fn every_format_reads_back_as_the_same_values() {
    let sql = "SELECT 9007199254740993 AS n, 'a,\"b\"\n' AS text, '' AS empty, CAST(NULL AS TEXT) AS nothing, \
        CAST('NaN' AS DOUBLE) AS nan, CAST('12345678901234567890.10' AS DECIMAL(38, 2)) AS exact, X'00ff' AS bytes, \
        DATE '0001-01-01' AS day, TIMESTAMP '2024-01-02 03:04:05.123456789' AS local, from_unixtime(1) AS second, \
        TIME '23:59:59' AS clock, named_struct('a', 1) AS nested";
    let mut tables = Tables::new();
    let expected = tables.rows(sql).await.unwrap();
    assert!(
        expected.starts_with("9007199254740993|a,\"b\"\n||NULL|NaN|12345678901234567890.10|AP8=|0001-01-01|")
    );
    for format in [OutputFormat::Parquet, OutputFormat::Csv, OutputFormat::JsonLines] {
        for gzip in [false, true] {
            tables.save("t", sql, Output { format, gzip }).await;
            assert_eq!(tables.rows("SELECT * FROM t").await.unwrap(), expected, "{format} {gzip}");
        }
    }
}

#[tokio::test]
async fn an_empty_result_is_a_file_with_its_columns() {
    let mut tables = Tables::new();
    let sql = "SELECT 1 AS a, 2 AS b WHERE false";
    let blob = tables.save("t", sql, Output { format: OutputFormat::Csv, gzip: true }).await;
    let mut text = String::new();
    flate2::read::GzDecoder::new(tables.bytes(&blob).await.as_slice()).read_to_string(&mut text).unwrap();
    assert_eq!(text, "a,b\n");
    tables.save("t", sql, PARQUET).await;
    assert_eq!(tables.rows("SELECT count(b) FROM t").await.unwrap(), "0");
}

#[tokio::test]
async fn sorts_groups_and_joins_larger_than_memory_spill() {
    let mut tables = Tables::new();
    let digits = "(VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9))";
    let sql = format!(
        "WITH d (i) AS {digits}, n AS (SELECT a.i + 10 * b.i + 100 * c.i + 1000 * e.i + 10000 * f.i AS id \
         FROM d a, d b, d c, d e, d f) SELECT id, concat(id, repeat('x', 400)) AS pad FROM n"
    );
    tables.save("t", &sql, PARQUET).await;
    tables.limits.memory_bytes = 32 << 20;
    tables.save("sorted", "SELECT * FROM t ORDER BY id DESC", PARQUET).await;
    assert_eq!(tables.rows("SELECT id FROM sorted LIMIT 2").await.unwrap(), "99999;99998");
    let grouped = "SELECT count(*), max(n) FROM (SELECT pad, count(*) AS n FROM t GROUP BY pad)";
    assert_eq!(tables.rows(grouped).await.unwrap(), "100000|1");
    let joined = "SELECT count(*), sum(octet_length(a.pad)) FROM t a JOIN t b ON a.id = b.id";
    assert_eq!(tables.rows(joined).await.unwrap(), "100000|40488890");
    let unspillable = tables.rows("SELECT length(string_agg(pad, '')) FROM t").await;
    assert!(matches!(unspillable, Err(QueryError::TooLarge)), "{unspillable:?}");
    tables.until_scratch_is_empty().await;
}

#[tokio::test]
async fn a_query_stops_at_its_time_limit_or_when_dropped() {
    let mut tables = Tables::new();
    let (progress, mut told) = tokio::sync::watch::channel(0);
    let running = tables.run(ENDLESS).unwrap().write(PARQUET, move |rows| _ = progress.send(rows));
    tokio::select! {
        _ = running => panic!("the query has no end"),
        _ = told.wait_for(|rows| *rows > 10) => {}
    }
    // The sender goes with the query's task.
    while told.changed().await.is_ok() {}

    tables.limits.time = Duration::from_secs(1);
    let outcome = tables.run(ENDLESS).unwrap().write(PARQUET, drop).await;
    assert!(matches!(outcome, Err(QueryError::TimedOut { seconds: 1 })));
    tables.until_scratch_is_empty().await;
    let folders = tables.dir.path().read_dir().unwrap();
    assert_eq!(folders.map(|folder| folder.unwrap().path().read_dir().unwrap().count()).sum::<usize>(), 0);
}
