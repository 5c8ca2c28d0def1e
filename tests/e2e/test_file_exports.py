"""What a file export sends, read back from a directory and, with boto3, from a bucket."""

import hashlib
import subprocess
import sys
from importlib import util
from pathlib import Path

import pytest
from google.protobuf import json_format

from tests.support import FLIGHTS, Directory, Gcs, refused

PROTO = Path(__file__).parents[2] / "proto"


@pytest.fixture
def dataset(engineer, folder):
    return engineer.dataset(folder)


@pytest.fixture
def export_to(engineer, dataset, connect):
    def make(destination, *labels, **options):
        connection = connect(destination.configuration, *labels)
        return engineer.export(dataset, connection, {"type": "file", **options})

    return make


@pytest.fixture(scope="module")
def read_manifest(tmp_path_factory):
    """Parses with Google's own code, generated from the contract. It refuses a field that is not there."""
    folder = tmp_path_factory.mktemp("proto")
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}", f"--python_out={folder}"]
    subprocess.run([*protoc, "outgate/v1/manifest.proto"], check=True)
    spec = util.spec_from_file_location("manifest_pb2", folder / "outgate/v1/manifest_pb2.py")
    module = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return lambda text: json_format.Parse(text, module.Manifest())


def counts(job):
    return job["filesWritten"], job["filesRemoved"]


def change(api, export, **options):
    saved = api.get(f"exports/{export}")
    body = {name: saved[name] for name in ("displayName", "datasetRid", "connectionRid")}
    api.put(f"exports/{export}", {**body, "config": saved["config"] | options})


def delete(destination, key):
    if isinstance(destination, Directory):
        (destination.path / key).unlink()
    elif isinstance(destination, Gcs):
        destination.bucket.delete_blob(key)
    else:
        destination.client.delete_object(Bucket=destination.name, Key=key)


def test_names_and_bytes_arrive_exactly(engineer, dataset, export_to, file_store):
    names = [
        "a b",
        "a+b",
        "a#b",
        "a?b=c",
        "a%20b",
        "100%",
        "ä",
        "a\u0308",
        "日本語/データ.csv",
        "d=1/_SUCCESS",
    ]
    files = {name: name.encode() for name in names} | {"empty": b"", "flights": FLIGHTS[0].read_bytes()}
    transaction = engineer.commit(dataset, "SNAPSHOT", files)
    job = engineer.run(export_to(file_store, prefix="to +ä/out"))
    assert file_store.files() == {f"to +ä/out/{name}": content for name, content in files.items()}
    assert (job["filesWritten"], job["bytesWritten"]) == (len(files), sum(map(len, files.values())))
    assert job["endTransactionRid"] == transaction


def test_a_run_sends_the_net_effect(engineer, dataset, export_to, file_store):
    export = export_to(file_store)
    assert counts(engineer.run(export)) == (0, 0)
    first = engineer.commit(dataset, "SNAPSHOT", {"same": b"0", "replaced": b"0", "deleted": b"0"})
    engineer.run(export)
    before = file_store.versions()

    for content in (b"1", b"2", b"3"):
        engineer.commit(dataset, "UPDATE", {"replaced": content})
    engineer.commit(dataset, "APPEND", {"new": b"new", "passing": b"passing"})
    engineer.commit(dataset, "DELETE", ["passing", "deleted"])
    engineer.upload(dataset, "uncommitted", b"0", transactionRid=engineer.begin(dataset, "APPEND"))
    job = engineer.run(export)
    assert (counts(job), job["bytesWritten"], job["afterTransactionRid"]) == ((2, 0), 4, first)
    assert file_store.files() == {"same": b"0", "replaced": b"3", "deleted": b"0", "new": b"new"}
    after = file_store.versions()
    assert after["same"] == before["same"]

    assert counts(engineer.run(export)) == (0, 0)
    assert file_store.versions() == after


def test_a_plan_lists_the_changes_and_makes_none(engineer, dataset, export_to, file_store):
    export = export_to(file_store, mirrorDeletes=True)
    engineer.commit(dataset, "SNAPSHOT", {"old": b"0"})
    engineer.run(export)
    engineer.commit(dataset, "SNAPSHOT", {"a": b"12", "b": b"345"})
    plan = engineer.post(f"exports/{export}/plan")
    assert (plan["allowed"], plan["problems"], plan["byteCount"]) == (True, [], 5)
    assert (plan["files"], plan["removals"]) == (["a", "b"], ["old"])
    assert file_store.files() == {"old": b"0"}


def test_mirroring_removes_only_what_this_export_wrote(engineer, dataset, export_to, file_store):
    export = export_to(file_store, mirrorDeletes=True)
    many = {f"d/{number % 7}/{number}": b"0" for number in range(70)}
    engineer.commit(dataset, "SNAPSHOT", {"kept": b"0", "rewritten": b"0", "gone": b"0", **many})
    engineer.run(export)
    theirs = {"rewritten": b"theirs", "never sent": b"theirs", "beside": b"theirs"}
    for key, content in theirs.items():
        file_store.write(key, content)
    delete(file_store, "gone")

    engineer.commit(dataset, "APPEND", {"never sent": b"0"})
    engineer.commit(dataset, "SNAPSHOT", {"kept": b"1"})
    job = engineer.run(export)
    assert file_store.files() == {"kept": b"1", **theirs}
    assert counts(job) == (1, len(many))
    assert "someone else" in job["warnings"][0]


def test_a_file_and_a_folder_can_trade_places(engineer, dataset, export_to, file_store):
    export = export_to(file_store, mirrorDeletes=True)
    for files in ({"a": b"0"}, {"a/b/c": b"1"}, {"a": b"2"}, {}):
        engineer.commit(dataset, "SNAPSHOT", files)
        engineer.run(export)
        assert file_store.files() == files


def test_an_existing_object_is_overwritten(engineer, dataset, export_to, file_store):
    file_store.write("a", b"theirs")
    engineer.commit(dataset, "SNAPSHOT", {"a": b"ours"})
    engineer.run(export_to(file_store))
    assert file_store.files() == {"a": b"ours"}


def test_fail_keeps_an_existing_object_and_a_later_run_goes_on(engineer, dataset, export_to, file_store):
    files = {f"{number:02}": b"ours" for number in range(80)}
    engineer.commit(dataset, "SNAPSHOT", files)
    file_store.write("03", b"ours")
    export = export_to(file_store, onExisting="FAIL")
    [problem] = engineer.post(f"exports/{export}/plan")["problems"]
    assert "03 exists" in str(problem)

    before = file_store.versions()["03"]
    for _ in range(2):
        job = engineer.run(export, "FAILED")
        assert (job["error"]["errorName"], len(job["attempts"])) == ("ObjectAlreadyExists", 1)
        assert "/03" in job["error"]["errorDescription"]
    assert file_store.versions()["03"] == before

    delete(file_store, "03")
    missing = len(files) - len(file_store.versions())
    assert counts(engineer.run(export)) == (missing, 0)
    assert file_store.files() == files


def test_mirroring_removes_what_a_failed_job_wrote(engineer, dataset, export_to, file_store):
    file_store.write("taken", b"theirs")
    engineer.commit(dataset, "SNAPSHOT", {"a": b"0", "taken": b"0"})
    export = export_to(file_store, onExisting="FAIL", mirrorDeletes=True, manifest=True)
    assert counts(engineer.run(export, "FAILED")) == (1, 0)
    assert file_store.files() == {"a": b"0", "taken": b"theirs"}
    engineer.commit(dataset, "SNAPSHOT", {"b": b"1"})
    assert counts(engineer.run(export)) == (1, 1)
    assert set(file_store.files()) == {"b", "taken", "_manifest.json"}


def test_the_manifest_describes_the_whole_view(
    engineer, officer, admin, dataset, export_to, file_store, read_manifest
):
    marking = admin.marking(engineer, officer)
    engineer.label(dataset, marking)
    export = export_to(file_store, marking, prefix="p/", manifest=True, onExisting="FAIL")
    first = engineer.commit(dataset, "SNAPSHOT", {"check": b"123456789"})
    engineer.run(export)
    second = engineer.commit(dataset, "APPEND", {"ä/empty": b""})
    job = engineer.run(export)
    assert counts(job) == (1, 0)

    manifest = read_manifest(file_store.files()["p/_manifest.json"])
    assert (manifest.export_rid, manifest.job_rid) == (export, job["rid"])
    assert (manifest.dataset_rid, manifest.transaction_rid) == (dataset, second)
    assert [(label.id, label.kind.lower()) for label in manifest.labels] == [(marking, "marking")]
    assert [(f.path, f.size_bytes, f.sha256, f.crc32c, f.transaction_rid) for f in manifest.files] == [
        ("check", 9, hashlib.sha256(b"123456789").hexdigest(), 0xE3069283, first),
        ("ä/empty", 0, hashlib.sha256(b"").hexdigest(), 0, second),
    ]

    versions = file_store.versions()
    engineer.run(export)
    assert file_store.versions() == versions
    engineer.commit(dataset, "DELETE", ["check"])
    engineer.run(export)
    assert [file.path for file in read_manifest(file_store.files()["p/_manifest.json"]).files] == ["ä/empty"]


def test_a_manifest_never_replaces_a_file_of_the_dataset(engineer, dataset, export_to, directory):
    engineer.commit(dataset, "SNAPSHOT", {"_manifest.json": b"ours"})
    export = export_to(directory, manifest=True)
    assert engineer.run(export, "FAILED")["error"]["errorName"] == "ManifestNameTaken"
    assert directory.files() == {}
    change(engineer, export, manifest=False)
    engineer.run(export)
    assert directory.files() == {"_manifest.json": b"ours"}


def test_a_reset_sends_everything_again_or_skips_to_now(engineer, dataset, export_to, file_store):
    export = export_to(file_store, mirrorDeletes=True)
    engineer.commit(dataset, "SNAPSHOT", {"a": b"0", "b": b"0"})
    engineer.run(export)
    delete(file_store, "a")
    engineer.commit(dataset, "DELETE", ["b"])
    engineer.post(f"exports/{export}/reset")
    assert counts(engineer.run(export)) == (1, 1)

    engineer.commit(dataset, "APPEND", {"skipped": b"1"})
    engineer.post(f"exports/{export}/reset", {"toCurrent": True})
    engineer.commit(dataset, "APPEND", {"c": b"2"})
    assert counts(engineer.run(export)) == (1, 0)
    assert file_store.files() == {"a": b"0", "c": b"2"}


def test_a_new_prefix_gets_everything_and_nothing_there_is_ours(engineer, dataset, export_to, bucket):
    export = export_to(bucket, prefix="old/", mirrorDeletes=True)
    engineer.commit(dataset, "SNAPSHOT", {"a": b"0", "b": b"0"})
    engineer.run(export)
    engineer.commit(dataset, "DELETE", ["b"])
    bucket.write("new/b", b"0")
    change(engineer, export, prefix="new/")
    assert counts(engineer.run(export)) == (1, 0)
    assert set(bucket.files()) == {"old/a", "old/b", "new/a", "new/b"}


@pytest.mark.parametrize("prefix", ["../", "a/../../b", "/", "/a", "a//", "a//b", "a\nb"])
def test_a_prefix_is_a_plain_relative_folder(export_to, directory, prefix):
    with refused(400, saying="prefix"):
        export_to(directory, prefix=prefix)


def test_a_link_does_not_lead_out_of_the_directory(server, engineer, dataset, export_to, directory):
    beside = Directory(server.local_root)
    (directory.path / "link").symlink_to(beside.path)
    engineer.commit(dataset, "SNAPSHOT", {"link/a": b"0"})
    assert engineer.run(export_to(directory), "FAILED")["error"]["errorName"] == "OutOfBounds"
    assert beside.files() == {}


def test_a_stored_file_that_changed_never_shows(server, engineer, dataset, export_to, file_store):
    content = dataset.encode()
    engineer.commit(dataset, "SNAPSHOT", {"rotten": content})
    blobs = (path for path in server.data_dir.glob("*/?/*") if path.stat().st_size == len(content))
    [blob] = [path for path in blobs if path.read_bytes() == content]
    blob.write_bytes(content.upper())
    export = export_to(file_store, manifest=True)
    error = engineer.finish(engineer.start(export, retryCount=0), "FAILED")["error"]
    assert error["errorName"] == "ChecksumMismatch"
    assert "rotten" in error["errorDescription"]
    assert file_store.files() == {}


def test_a_missing_bucket_fails_at_once_by_name(engineer, dataset, export_to, bucket):
    engineer.commit(dataset, "SNAPSHOT", {"a": b"0"})
    bucket.configuration["bucketUrl"] = f"s3://{bucket.name}-missing/"
    job = engineer.run(export_to(bucket), "FAILED")
    assert (job["error"]["errorName"], len(job["attempts"])) == ("DestinationNotFound", 1)
    assert f"{bucket.name}-missing" in job["error"]["errorDescription"]
    assert bucket.secret not in str(job)
