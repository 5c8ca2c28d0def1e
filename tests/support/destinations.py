"""Fresh destinations, read back with clients that share no code with Outgate.

Each has the `configuration` of a connection to it. Leaving its `with` block removes it.
"""

import sqlite3
from abc import abstractmethod
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import boto3
import psycopg
import pymysql

from tests.support.api import HTTP, Json
from tests.support.bigquery_proxy import BigqueryProxy
from tests.support.common import PATIENCE_SECONDS, setting, unique
from tests.support.gcs_proxy import GcsProxy


class Database(AbstractContextManager[Any]):
    configuration: Json

    def __enter__(self) -> Self:
        return self

    @abstractmethod
    def connect(self) -> Any:
        """A DB-API connection that commits each statement."""

    def sql(self, statement: str) -> list[tuple[Any, ...]]:
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []

    def column(self, query: str) -> list[Any]:
        return [row[0] for row in self.sql(query)]

    def value(self, query: str) -> Any:
        [value] = self.column(query)
        return value


class Postgres(Database):
    def __init__(self, server_url: str | None = None) -> None:
        self._server = server_url or setting("OUTGATE_TEST_POSTGRES_URL")
        self.name = unique("outgate").replace("-", "_")
        self.url = urlsplit(self._server)._replace(path=f"/{self.name}").geturl()
        self.configuration = {"type": "postgres", "url": self.url}
        with psycopg.connect(self._server, autocommit=True) as server:
            server.execute(f"CREATE DATABASE {self.name}")

    def connect(self) -> Any:
        return psycopg.connect(self.url, autocommit=True)

    def __exit__(self, *_: object) -> None:
        with psycopg.connect(self._server, autocommit=True) as server:
            server.execute(f"DROP DATABASE {self.name} WITH (FORCE)")


class Mysql(Database):
    def __init__(self) -> None:
        self._server = urlsplit(setting("OUTGATE_TEST_MYSQL_URL"))
        self.name = unique("outgate").replace("-", "_")
        self.url = self._server._replace(path=f"/{self.name}").geturl()
        self.configuration = {"type": "mysql", "url": self.url}
        with self._connect(None) as server:
            server.cursor().execute(f"CREATE DATABASE {self.name}")

    def _connect(self, database: str | None) -> Any:
        return pymysql.connect(
            host=self._server.hostname,
            port=self._server.port or 3306,
            user=unquote(self._server.username or ""),
            password=unquote(self._server.password or ""),
            database=database,
            autocommit=True,
        )

    def connect(self) -> Any:
        return self._connect(self.name)

    def __exit__(self, *_: object) -> None:
        self.sql(f"DROP DATABASE {self.name}")


class Sqlite(Database):
    def __init__(self, local_root: Path) -> None:
        self.path = local_root / f"{unique('warehouse')}.db"
        self.configuration = {"type": "sqlite", "path": str(self.path)}

    def connect(self) -> Any:
        return sqlite3.connect(self.path, isolation_level=None, timeout=PATIENCE_SECONDS)

    def __exit__(self, *_: object) -> None:
        self.path.unlink(missing_ok=True)


class Directory:
    def __init__(self, local_root: Path) -> None:
        self.path = local_root / unique("directory")
        self.path.mkdir()
        self.configuration: Json = {"type": "directory", "path": str(self.path)}

    def _paths(self) -> dict[str, Path]:
        return {str(path.relative_to(self.path)): path for path in self.path.rglob("*") if path.is_file()}

    def files(self) -> dict[str, bytes]:
        return {name: path.read_bytes() for name, path in self._paths().items()}

    def versions(self) -> dict[str, object]:
        """For each file, a value that changes when it is written again."""
        return {name: (path.stat().st_ino, path.stat().st_mtime_ns) for name, path in self._paths().items()}

    def write(self, name: str, content: bytes) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(content)

    def remove(self, name: str) -> None:
        (self.path / name).unlink()


class Bucket:
    def __init__(self) -> None:
        self.name = unique("outgate")
        endpoint = setting("OUTGATE_TEST_S3_ENDPOINT")
        key, self.secret = setting("OUTGATE_TEST_S3_ACCESS_KEY"), setting("OUTGATE_TEST_S3_SECRET_KEY")
        self.client = boto3.client(
            "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id=key, aws_secret_access_key=self.secret
        )
        self.client.create_bucket(Bucket=self.name)
        # The options and variables of an installation that keeps its dataset files here.
        self.storage = ["--storage-url", f"s3://{self.name}/lake", "--storage-endpoint", endpoint]
        self.env = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": self.secret, "AWS_REGION": "us-east-1"}
        self.configuration: Json = {
            "type": "s3",
            "bucketUrl": f"s3://{self.name}/",
            "s3Endpoint": endpoint,
            "region": "us-east-1",
            "authenticationMode": {
                "type": "awsAccessKey",
                "accessKeyId": key,
                "secretAccessKey": {"type": "asPlaintextValue", "value": self.secret},
            },
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        keys = [{"Key": key} for key in self.versions()]
        for start in range(0, len(keys), 1000):
            self.client.delete_objects(Bucket=self.name, Delete={"Objects": keys[start : start + 1000]})
        self.client.delete_bucket(Bucket=self.name)

    def files(self) -> dict[str, bytes]:
        return {k: self.client.get_object(Bucket=self.name, Key=k)["Body"].read() for k in self.versions()}

    def versions(self) -> dict[str, object]:
        """For each object, a value that changes when it is written again."""
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return {found["Key"]: found["LastModified"] for page in pages for found in page.get("Contents", [])}

    def write(self, name: str, content: bytes) -> None:
        self.client.put_object(Bucket=self.name, Key=name, Body=content)

    def remove(self, name: str) -> None:
        self.client.delete_object(Bucket=self.name, Key=name)


class Sftp(Directory):
    """A folder of the SFTP server, which is on this machine's disk."""

    def __init__(self) -> None:
        self.url, self.keys = (
            urlsplit(setting("OUTGATE_TEST_SFTP_URL")),
            Path(setting("OUTGATE_TEST_SFTP_KEYS")),
        )
        super().__init__(Path(self.url.path))
        self.path.chmod(0o777)
        self.configuration = {
            "type": "sftp",
            "host": self.url.hostname,
            "port": self.url.port,
            "username": self.url.username,
            "hostKey": (self.keys / "host-ed25519.pub").read_text(),
            "privateKey": {"type": "asPlaintextValue", "value": (self.keys / "ed25519").read_text()},
            "path": str(self.path),
        }

    def write(self, name: str, content: bytes) -> None:
        super().write(name, content)
        # The server may run as another user.
        for part in [Path(name), *Path(name).parents]:
            (self.path / part).chmod(0o777)


class Gcs:
    """A bucket of the emulator. Connections reach it through `proxy`, and Google's own client directly."""

    def __init__(self) -> None:
        from google.auth.credentials import AnonymousCredentials  # Slow to import.
        from google.cloud import storage

        self.name, endpoint = unique("outgate"), setting("OUTGATE_TEST_GCS_ENDPOINT")
        client = storage.Client("test", AnonymousCredentials(), client_options={"api_endpoint": endpoint})
        self.bucket = client.create_bucket(self.name)
        self.proxy = GcsProxy(endpoint)
        self.storage = ["--storage-url", f"gs://{self.name}/lake", "--storage-endpoint", self.proxy.url]
        self.env: dict[str, str] = {}
        self.configuration: Json = {"type": "gcs", "bucket": self.name, "endpoint": self.proxy.url}

    def __enter__(self) -> Self:
        self.proxy.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.proxy.__exit__()
        # The emulator keeps objects in memory.
        for blob in [blob for blob in self.bucket.list_blobs() if blob.size > 1 << 20]:
            blob.delete()

    def files(self) -> dict[str, bytes]:
        return {name: self.bucket.blob(name).download_as_bytes() for name in self.versions()}

    def versions(self) -> dict[str, object]:
        return {blob.name: blob.generation for blob in self.bucket.list_blobs()}

    def write(self, name: str, content: bytes) -> None:
        self.bucket.blob(name).upload_from_string(content)

    def remove(self, name: str) -> None:
        self.bucket.blob(name).delete()


class Bigquery:
    """A dataset of the emulator, outside the US. Connections and Google's client reach it through `proxy`."""

    def __init__(self) -> None:
        from google.auth.credentials import AnonymousCredentials  # Slow to import.
        from google.cloud import bigquery

        self.name, self.location = unique("test").replace("-", "_"), "asia-northeast1"
        self.proxy = BigqueryProxy(
            setting("OUTGATE_TEST_BIGQUERY_ENDPOINT"), setting("OUTGATE_TEST_GCS_ENDPOINT")
        )
        self.proxy.__enter__()
        in_dataset = bigquery.QueryJobConfig(default_dataset=f"test.{self.name}")
        self.client = bigquery.Client(
            "test",
            AnonymousCredentials(),
            location=self.location,
            default_query_job_config=in_dataset,
            client_options={"api_endpoint": self.proxy.url},
        )
        self.client.create_dataset(self.name)
        self.configuration: Json = {
            "type": "bigquery",
            "projectId": "test",
            "dataset": self.name,
            "endpoint": self.proxy.url,
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.delete_dataset(self.name, delete_contents=True)
        self.proxy.__exit__()

    def sql(self, statement: str) -> list[tuple[Any, ...]]:
        """A table is written as `{d}.name`."""
        job = self.client.query(statement.replace("{d}", self.name), retry=None, job_retry=None)
        self.proxy.jobs[job.job_id].incomplete_for = 0
        return [row.values() for row in job.result()]

    def create(self, table: str, fields: list[Json], **patch: Any) -> None:
        reference = {"projectId": "test", "datasetId": self.name, "tableId": table}
        body = {"tableReference": reference, "schema": {"fields": fields}}
        HTTP.post(
            f"{self.proxy.url}/bigquery/v2/projects/test/datasets/{self.name}/tables", json=body
        ).raise_for_status()
        self.proxy.table_patches[f"{self.name}.{table}"] = patch

    def tables(self) -> list[str]:
        return sorted(table.table_id for table in self.client.list_tables(self.name))
