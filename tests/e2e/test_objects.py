"""Listing and reading objects, and changing them after a preview."""

import base64
import hashlib
import json
import random
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import google_crc32c
import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support import Directory, Gcs, ids, refused, wait_for


@pytest.fixture(params=["gcs", "bucket"])
def objects(request):
    """Runs a test once for each store whose objects can be changed."""
    return request.getfixturevalue(request.param)


def under(store, prefix):
    if isinstance(store, Gcs):
        return store.configuration | {"prefix": prefix}
    return store.configuration | {"bucketUrl": f"s3://{store.name}/{prefix}"}


def at(connection, name=None):
    return f"connectivity/connections/{connection}/objects" + (f"/{quote(name, safe='')}" if name else "")


def outcomes(items):
    return [(item["status"], item.get("reason")) for item in items]


def upload(api, connection, dataset, source, name=None, **options):
    return api.preview_change(
        connection, "upload", datasetRid=dataset, files=[{"source": source, "name": name}], **options
    )


def test_a_listing_is_complete_across_pages_and_stays_under_the_prefix(objects, engineer, connect, folder):
    names = [f"{number % 7}/{number:04}.{'csv' if number % 2 else 'txt'}" for number in range(2500)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: objects.write(f"in/{name}", b"x"), names))
    for outside in ("in-secret/a", "inside", "secret"):
        objects.write(outside, b"secret")
    connection = connect(under(objects, "in"))
    assert len(engineer.get(at(connection))["data"]) == 1000
    assert [found["name"] for found in engineer.all(at(connection))] == sorted(names)
    matching = engineer.all(at(connection), prefix="3", glob="*/*.csv", pageSize=70)
    assert [found["name"] for found in matching] == sorted(
        n for n in names if n[0] == "3" and n.endswith("csv")
    )

    dataset = engineer.dataset(folder, {"a": b"x"})
    for name in ("../secret", "/secret", "0/../../secret"):
        attempts = [
            lambda name=name: engineer.get(at(connection), prefix=name),
            lambda name=name: engineer.get(at(connection), glob=name),
            lambda name=name: engineer.get(f"{at(connection, name)}/content"),
            lambda name=name: engineer.preview_change(connection, "delete", names=[name]),
            lambda name=name: engineer.preview_change(
                connection, "copy", objects=[{"source": name, "name": "a"}]
            ),
            lambda name=name: upload(engineer, connection, dataset, "a", name),
        ]
        for attempt in attempts:
            with refused(400):
                attempt()
    with refused(404, "ObjectNotFound"):
        engineer.get(at(connection, "%2e%2e/secret"))


def test_an_object_is_described_and_read_at_its_generation(gcs, engineer, connect, auditor):
    blob = gcs.bucket.blob("a +ä.csv")
    blob.metadata = {"owner": "ops"}
    blob.upload_from_string(b"first", content_type="text/csv")
    connection = connect(gcs.configuration)
    [found] = engineer.all(at(connection))
    assert found.pop("updatedTime")
    assert found == {
        "name": "a +ä.csv",
        "sizeBytes": 5,
        "generation": str(blob.generation),
        "metageneration": "1",
        "contentType": "text/csv",
        "storageClass": "STANDARD",
        "md5": hashlib.md5(b"first", usedforsecurity=False).hexdigest(),
        "crc32c": google_crc32c.value(b"first"),
        "metadata": {"owner": "ops"},
    }
    content = f"{at(connection, found['name'])}/content"
    assert engineer.get(content, generation=found["generation"]) == b"first"
    assert auditor.all("audit/events", user=engineer.id)[-1]["categories"] == ["dataLoad"]
    gcs.write(found["name"], b"second")
    with refused(409, "ObjectChanged"):
        engineer.get(content, generation=found["generation"])


def test_each_change_does_what_its_preview_showed(objects, engineer, connect, folder, auditor):
    connection, dataset = connect(objects.configuration), engineer.dataset(folder, {"f": b"file"})
    change = upload(engineer, connection, dataset, "f", "a", contentType="text/csv")
    assert (change["items"][0]["after"]["crc32c"], objects.files()) == (google_crc32c.value(b"file"), {})
    assert outcomes(engineer.apply_change(change)) == [("applied", None)]
    with refused(409, "ObjectChangeAlreadyApplied"):
        engineer.apply_change(change)
    with refused(409, "ObjectAlreadyExists"):
        upload(engineer, connection, dataset, "f", "a")

    change = engineer.preview_change(
        connection, "update", names=["a"], contentType="text/plain", metadata={"k": "v"}
    )
    [item] = engineer.apply_change(change)
    assert (item["before"]["contentType"], item["after"]["contentType"]) == ("text/csv", "text/plain")
    engineer.apply_change(engineer.preview_change(connection, "copy", objects=[{"source": "a", "name": "b"}]))
    engineer.apply_change(engineer.preview_change(connection, "delete", names=["a"]))
    copied = engineer.get(at(connection, "b"))
    assert (objects.files(), copied["contentType"], copied["metadata"]["k"]) == (
        {"b": b"file"},
        "text/plain",
        "v",
    )

    events = [
        it for it in auditor.all("audit/events", resource=connection) if it["name"] == "objectItemFinished"
    ]
    assert [event["details"]["type"] for event in events] == ["upload", "update", "copy", "delete"]
    deliveries = auditor.all("deliveries", connectionRid=connection)
    assert [(it["target"], it["status"], it["outOfPolicy"]) for it in deliveries] == [
        ("b", "DELIVERED", False),
        ("a", "DELIVERED", False),
    ]


def test_gcs_composes_and_changes_a_storage_class_in_several_calls(gcs, bucket, engineer, connect):
    gcs.write("a", b"1" * 10), gcs.write("b", b"2")
    gcs.proxy.rewrite_step = 4
    connection = connect(gcs.configuration)
    engineer.apply_change(engineer.preview_change(connection, "compose", sources=["b", "a"], name="c"))
    [item] = engineer.apply_change(
        engineer.preview_change(connection, "update", names=["c"], storageClass="COLDLINE")
    )
    assert item["generation"] != item["before"]["generation"]
    assert (gcs.files()["c"], gcs.bucket.get_blob("c").storage_class) == (b"2" + b"1" * 10, "COLDLINE")
    assert len(gcs.proxy.sent("rewrite")) == 3
    with refused(400, saying="1 to 32"):
        engineer.preview_change(connection, "compose", sources=["a"] * 33, name="d")
    bucket.write("a", b"1")
    with refused(400, saying="S3 cannot compose"):
        engineer.preview_change(connect(bucket.configuration), "compose", sources=["a"], name="d")


def test_an_object_that_changed_after_the_preview_is_a_conflict_and_untouched(
    objects, engineer, connect, folder
):
    connection, dataset = connect(objects.configuration), engineer.dataset(folder, {"f": b"file"})
    objects.write("a", b"first"), objects.write("same", b"same")
    changes = [
        engineer.preview_change(connection, "update", names=["a"], metadata={"k": "v"}),
        engineer.preview_change(connection, "copy", objects=[{"source": "a", "name": "copy"}]),
        engineer.preview_change(
            connection, "copy", objects=[{"source": "same", "name": "a"}], overwrite=True
        ),
        upload(engineer, connection, dataset, "f", "a", overwrite=True),
        upload(engineer, connection, dataset, "f", "was-free"),
    ]
    delete = engineer.preview_change(connection, "delete", names=["a", "same"])
    objects.write("a", b"theirs"), objects.write("was-free", b"theirs")
    before = objects.versions()
    for change in changes:
        assert outcomes(engineer.apply_change(change)) == [("failed", "conflict")]
    assert objects.versions() == before
    assert outcomes(engineer.apply_change(delete)) == [("failed", "conflict"), ("applied", None)]
    assert objects.files() == {"a": b"theirs", "was-free": b"theirs"}


@pytest.mark.parametrize(
    ("request_kind", "kind", "change"),
    [
        ("upload", "upload", {"files": [{"source": "f", "name": "new"}]}),
        ("patch", "update", {"names": ["a"], "metadata": {"k": "v"}}),
        ("rewrite", "copy", {"objects": [{"source": "a", "name": "new"}]}),
        ("compose", "compose", {"sources": ["a", "a"], "name": "new"}),
    ],
)
def test_a_write_whose_reply_is_cut_is_applied_and_written_once(
    request_kind, kind, change, gcs, engineer, connect, folder
):
    gcs.write("a", b"x")
    source = {"datasetRid": engineer.dataset(folder, {"f": b"file"})} if kind == "upload" else {}
    gcs.proxy.fail(request_kind, "cut_reply")
    items = engineer.apply_change(
        engineer.preview_change(connect(gcs.configuration), kind, **change, **source)
    )
    assert (outcomes(items), len(gcs.proxy.sent(request_kind)), len(gcs.proxy.applied)) == (
        [("applied", None)],
        1,
        1,
    )


def test_a_delete_whose_reply_is_cut_is_unknown_until_a_person_resends_it(gcs, engineer, connect):
    connection = connect(gcs.configuration)
    for fault, when_resent in [("cut_reply", ("failed", "conflict")), ("cut_request", ("applied", None))]:
        gcs.write("a", b"x")
        gcs.proxy.requests.clear()
        gcs.proxy.fail("delete", fault)
        change = engineer.preview_change(connection, "delete", names=["a"])
        assert (outcomes(engineer.apply_change(change)), len(gcs.proxy.sent("delete"))) == (
            [("unknown", None)],
            1,
        )
        assert (outcomes(engineer.apply_change(change, "resend", {})), gcs.files()) == ([when_resent], {})


def test_the_same_bytes_from_someone_else_are_no_proof(gcs, engineer, connect, folder):
    change = upload(engineer, connect(gcs.configuration), engineer.dataset(folder, {"f": b"file"}), "f")
    gcs.proxy.before = lambda request: request.kind == "upload" and gcs.write("f", b"file")
    gcs.proxy.fail("upload", "cut_request")
    assert (outcomes(engineer.apply_change(change)), len(gcs.proxy.sent("upload"))) == (
        [("unknown", None)],
        1,
    )


def test_an_interrupted_100_mib_upload_resumes_where_it_stopped(gcs, new_server):
    content, server = random.Random(1).randbytes(100 << 20), new_server().start()
    api = server.admin
    folder = api.folder()
    api.approve(connection := api.connection(folder, gcs.configuration))
    change = upload(api, connection, api.dataset(folder, {"big": content}), "big")
    gcs.proxy.fail("piece", "hold", skip=3)
    build = api.post(f"objectChanges/{change['rid']}/apply")["rid"]
    wait_for(lambda: gcs.proxy.held, "the fourth piece")
    [item] = api.get(f"objectChanges/{change['rid']}")["items"]
    assert (item["status"], item["bytesDone"], gcs.proxy.unfinished()) == ("accepted", 48 << 20, [56 << 20])
    [upload_id] = gcs.proxy.sessions
    assert not any(upload_id.encode() in path.read_bytes() for path in server.data_dir.glob("*.db*"))

    gcs.proxy.requests.clear()
    server.restart()
    api.finish(build)
    assert [request.kind for request in gcs.proxy.requests][:2] == ["state", "piece"]
    assert sum(request.size for request in gcs.proxy.sent("piece")) == 44 << 20
    assert gcs.proxy.applied == [("upload", "big")]
    assert gcs.files()["big"] == content


def test_an_export_to_gcs_survives_cut_and_damaged_requests(gcs, engineer, connect, folder):
    files = {"large": random.Random(2).randbytes(20 << 20), "small": bytes(100_000)}
    dataset, connection = engineer.dataset(folder, files), connect(gcs.configuration)
    gcs.proxy.fail("upload", "cut_reply")
    gcs.proxy.fail("piece", "cut_request")
    assert len(engineer.run(engineer.file_export(dataset, connection, onExisting="FAIL"))["attempts"]) == 1
    assert (gcs.files() == files, sorted(gcs.proxy.applied)) == (
        True,
        [("upload", "large"), ("upload", "small")],
    )

    for kind in ("upload", "piece"):
        gcs.proxy.fail(kind, "damage")
    export = engineer.file_export(dataset, connection, prefix="again")
    assert (
        engineer.finish(engineer.start(export, retryCount=0), "FAILED")["error"]["errorName"]
        == "ChecksumMismatch"
    )
    assert all(content in files.values() for content in gcs.files().values())


def test_a_service_account_signs_its_own_token(gcs, engineer, connect):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "out@p.iam.example", "private_key": pem.decode()}
    secret = {"type": "asPlaintextValue", "value": json.dumps(account)}
    connection = connect(gcs.configuration | {"serviceAccountKey": secret})
    assert "PRIVATE KEY" not in str(engineer.get(f"connectivity/connections/{connection}"))
    engineer.all(at(connection))
    signed, _, signature = (
        gcs.proxy.requests[-1].headers["authorization"].removeprefix("Bearer ").rpartition(".")
    )
    key.public_key().verify(
        base64.urlsafe_b64decode(signature + "=="), signed.encode(), padding.PKCS1v15(), hashes.SHA256()
    )
    assert (
        json.loads(base64.urlsafe_b64decode(signed.partition(".")[2] + "=="))["iss"]
        == account["client_email"]
    )
    with refused(403):
        connect(gcs.configuration | {"cloudIdentity": True})


@pytest.fixture
def marked(admin, engineer, officer, folder):
    """A marking, and a dataset that has it."""
    marking, dataset = admin.marking(engineer, officer), engineer.dataset(folder, {"f.csv": b"id\n1\n"})
    engineer.label(dataset, marking)
    return marking, dataset


def test_marked_data_reaches_no_unapproved_connection_by_upload_or_copy(
    objects, marked, engineer, officer, connect
):
    marking, dataset = marked
    approved, unapproved, wide = (
        connect(under(objects, "yes"), marking),
        connect(under(objects, "no")),
        connect(objects.configuration),
    )
    with refused(403, "ExportDenied"):
        upload(engineer, unapproved, dataset, "f.csv")
    engineer.apply_change(upload(engineer, approved, dataset, "f.csv"))
    engineer.apply_change(
        engineer.preview_change(approved, "copy", objects=[{"source": "f.csv", "name": "g.csv"}])
    )
    for name in ("f.csv", "g.csv"):
        copies = [
            (unapproved, {"fromConnectionRid": approved, "objects": [{"source": name}]}),
            (unapproved, {"fromConnectionRid": wide, "objects": [{"source": f"yes/{name}"}]}),
            (wide, {"objects": [{"source": f"yes/{name}", "name": "no/leak"}]}),
        ]
        for connection, copy in copies:
            with refused(403, "ExportDenied"):
                engineer.preview_change(connection, "copy", **copy)

    officer.approve(unapproved, marking)
    previews = [
        upload(engineer, unapproved, dataset, "f.csv"),
        engineer.preview_change(
            unapproved, "copy", fromConnectionRid=approved, objects=[{"source": "g.csv"}]
        ),
    ]
    officer.approve(unapproved)
    assert outcomes(engineer.apply_change(previews[0])) == [("failed", "stopped")]
    assert outcomes(engineer.apply_change(previews[1])) == [("failed", "stopped")]
    assert sorted(objects.files()) == ["yes/f.csv", "yes/g.csv"]
    officer.approve(unapproved, marking)
    assert outcomes(engineer.apply_change(previews[1], "resend", {})) == [("applied", None)]


def test_marked_data_that_is_imported_back_keeps_its_marking(
    file_store, marked, admin, engineer, connect, folder, server
):
    marking, dataset = marked
    engineer.run(engineer.file_export(dataset, connect(file_store.configuration, marking), prefix="out"))
    file_store.write("out/other.csv", b"id\n2\n")
    # Another connection to the same place, which knows nothing of the marking.
    source, elsewhere = connect(file_store.configuration), connect(Directory(server.local_root).configuration)
    back, other = engineer.dataset(folder), engineer.dataset(folder)
    engineer.run_import(engineer.file_import(source, back, glob="out/f.csv", format="CSV"))
    engineer.run_import(engineer.file_import(source, other, glob="out/other.csv"))
    assert [
        denial["label"]["id"] for denial in engineer.run_denied(engineer.file_export(back, elsewhere))
    ] == [marking]
    engineer.run(engineer.file_export(other, elsewhere))

    outsider = admin.user("outsider")
    admin.grant(folder, outsider.id, "editor")
    assert outsider.get(f"{at(source, 'out/other.csv')}/content") == b"id\n2\n"
    with refused(403):
        outsider.get(f"{at(source, 'out/f.csv')}/content")
    with refused(403):
        outsider.post(
            "imports/preview", {"connectionRid": source, "config": {"type": "files", "format": "CSV"}}
        )


def test_a_file_delivered_to_a_directory_keeps_its_marking_when_it_comes_back_by_sftp(sftp, new_server):
    server = new_server(options=["--local-root", sftp.path]).start()
    api = server.admin
    folder, marking = api.folder(), api.marking()
    api.label(dataset := api.dataset(folder, {"f": b"x"}), marking)
    api.approve(local := api.connection(folder, {"type": "directory", "path": str(sftp.path)}), marking)
    api.run(api.file_export(dataset, local))
    (sftp.path / "f").chmod(0o644)
    api.approve(remote := api.connection(folder, sftp.configuration))
    api.run_import(api.file_import(remote, back := api.dataset(folder)))
    assert api.run_denied(api.file_export(back, remote, prefix="again"))


def test_the_command_line_previews_and_applies(server, gcs, engineer, officer, folder, marked):
    def outgate(*arguments, status=0):
        done = server.cli(*arguments, user=engineer, status=status)
        return done.stdout + done.stderr

    place = engineer.get(f"filesystem/resources/{folder}")["path"]
    add = [
        "connection",
        "add",
        f"{place}/lake",
        f"gs://{gcs.name}/team",
        "--endpoint",
        gcs.proxy.url,
        "--json",
    ]
    connection = json.loads(outgate(*add))["rid"]
    sending = ["object", "upload", "lake", "f.csv", "--dataset", marked[1], "--to", "in/"]
    assert "The gate denies this upload" in outgate(*sending, status=3)
    officer.approve(connection, marked[0])
    preview = outgate(*sending)
    assert "CRC32C" in preview
    assert "applied" in outgate(*preview.split("run: outgate ")[1].split())
    assert 'owner (none) -> "ops"' in outgate(
        "object", "update", "lake", "in/f.csv", "--set", "owner=ops", "--apply"
    )
    outgate("object", "compose", "lake", "in/f.csv", "in/f.csv", "--to", "twice", "--apply")
    outgate("object", "copy", "lake", "twice", "--to", "again", "--apply")
    assert outgate("object", "cat", "lake", "again") == "id\n1\n" * 2
    assert "metadata.owner" in outgate("object", "get", "lake", "in/f.csv")
    gcs.proxy.fail("delete", "cut_request")
    stuck = outgate("object", "delete", "lake", "twice", "--apply", status=1)
    assert "unknown" in stuck
    outgate(*stuck.split("run: outgate ")[1].split()[:3])
    assert [line.split()[0] for line in outgate("object", "list", "lake").splitlines()] == [
        "NAME",
        "again",
        "in/f.csv",
    ]
    assert len(outgate("object", "changes", "lake").splitlines()) == 6


def test_a_sqlite_file_keeps_the_labels_of_the_rows_in_it(
    admin, engineer, officer, folder, connect, directory
):
    marking, dataset = admin.marking(engineer, officer), engineer.dataset(folder, {"a.parquet": ids(1)})
    engineer.label(dataset, marking)
    file = {"type": "sqlite", "path": f"{directory.configuration['path']}/rows.db"}
    engineer.run(engineer.table_export(dataset, connect(file, marking)))

    stranger = admin.user("stranger")
    admin.grant(theirs := admin.folder(), stranger.id, "owner")
    beside = stranger.connection(theirs, directory.configuration)
    with refused(403):
        stranger.get(f"{at(beside, 'rows.db')}/content")
    stranger.run_import(stranger.file_import(beside, copy := stranger.dataset(theirs)))
    with refused(403):
        stranger.download(copy, "rows.db")
