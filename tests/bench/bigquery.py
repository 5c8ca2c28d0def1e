"""The server's memory while rows come from the BigQuery emulator and go back."""

from collections.abc import Iterator

from tests.bench.harness import Bench, Source, check
from tests.support import Bigquery, Gcs

MEMORY_LIMIT_MIB = 256
DISTINCT_ROWS = 20_000
ROWS = f"""
    SELECT id, id / 7 AS ratio, TIMESTAMP_SECONDS(id) AS created,
        TO_HEX(SHA512(CAST(id AS STRING))) AS digest, CONCAT('customer ', CAST(id AS STRING)) AS name
    FROM UNNEST(GENERATE_ARRAY(1, {DISTINCT_ROWS})) AS id
"""


def memory(bench: Bench) -> Iterator[str]:
    yield "A new server imports a table directly, then through GCS, then exports the rows"
    bigquery, bucket = bench.cleanup.enter_context(Bigquery()), bench.cleanup.enter_context(Gcs())
    proxy = bigquery.proxy
    proxy.bucket_locations[bucket.name] = bigquery.location.upper()
    bigquery.sql("CREATE TABLE {d}.source AS " + ROWS)
    for times in (10, 100):
        source, repeats = Source(bench), max(1, round(times * bench.scale))
        api, count = source.api, repeats * DISTINCT_ROWS
        connection = api.connection(source.folder, bigquery.configuration)
        # BigQuery cuts a page at about 10 MB, and a file at 1 GB.
        proxy.repeats, proxy.page_rows, proxy.file_rows = repeats, 40_000, count
        for way, config in {"directly": {}, "through GCS": {"gcsBucket": bucket.name}}.items():
            dataset = api.dataset(source.folder)
            job = api.run_import(api.bigquery_import(connection, dataset, table="source", **config))
            check("the rows imported", job["rowsWritten"], count)
            yield source.peak_memory(f"{count:,} rows in, {way}", MEMORY_LIMIT_MIB)
        proxy.repeats = 1
        target = {"type": "table", "table": f"copy{times}", "mode": "FULL_TRUNCATE", "createTable": True}
        source.timed_run(source.export(dataset, bigquery.configuration, target), rowsWritten=count)
        totals = bigquery.sql(f"SELECT COUNT(*), SUM(id) FROM {{d}}.copy{times}")
        check("the table", totals, [(count, count * (DISTINCT_ROWS + 1) // 2)])
        yield source.peak_memory(f"{count:,} rows out", MEMORY_LIMIT_MIB)
