"""Metrics, logs, TLS, failed sign-ins, the secrets key and clean-up."""

import json
import os
import re
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.servers.databases import certificates
from tests.servers.sandbox import Sandbox
from tests.support import ids, refused, run_outgate, wait_for
from tests.support.streams import Stream, StreamExport, Topic


def metrics(server):
    lines = server.api(None).get("/metrics").decode().splitlines()
    return {name: float(value) for name, value in (line.split() for line in lines if line[0] != "#")}


def test_metrics_count_jobs_denials_bytes_lag_and_the_queue(new_server, store, bucket):
    server, topic = new_server(store).start(), Topic()
    admin = server.admin
    folder = admin.folder()
    connection, kafka = (admin.connection(folder, it.configuration) for it in (bucket, topic))
    export = admin.file_export(admin.dataset(folder, {"a": b"12345"}), connection)
    admin.run_denied(export)
    admin.approve(connection)
    admin.run(export)
    server.restart("--workers", "0")
    stream = Stream(admin, folder)
    stream.count(range(7))
    admin.approve(kafka)
    StreamExport(stream, kafka, topic).start()

    found = metrics(server)
    assert found.pop("outgate_queue_age_seconds") > 0
    assert found.pop("outgate_audit_events_total") == len(admin.all("audit/events"))
    assert {name: value for name, value in found.items() if value} == {
        'outgate_jobs_finished_total{status="succeeded"}': 1,
        'outgate_jobs_finished_total{status="failed"}': 1,
        'outgate_jobs{status="waiting"}': 1,
        "outgate_denials_total": 1,
        "outgate_delivered_bytes_total": 5,
        "outgate_stream_lag_records": 7,
    }
    alerted = set(
        re.findall(r"outgate_\w+", (Path(__file__).parents[2] / "examples/alerts.yaml").read_text())
    )
    assert alerted and alerted <= {name.partition("{")[0] for name in metrics(server)}


def test_a_log_line_has_the_id_of_its_request_and_no_path(new_server):
    server = new_server().start("--log-format", "json", "--log-level", "outgate=debug")
    made = server.admin.send("GET", "datasets/patient-Ada").headers["x-request-id"]
    kept = server.admin.send("GET", "exports", headers={"X-Request-Id": "from-proxy"}).headers["x-request-id"]
    odd = server.admin.send("GET", "exports", headers={"X-Request-Id": 'a "b"'}).headers["x-request-id"]
    assert (kept, len(odd)) == ("from-proxy", 36)
    lines = [json.loads(line) for line in server.log().splitlines() if line.startswith("{")]
    statuses = {line["span"]["id"]: line["status"] for line in lines if "status" in line}
    assert (statuses[made] // 100, statuses[kept]) == (4, 200)
    assert "patient-Ada" not in server.log()


def test_the_listener_speaks_tls(new_server):
    with ExitStack() as cleanup:
        tls = certificates(Sandbox(cleanup))
        server = new_server().start("--tls-certificate", tls.server, "--tls-key", tls.key)
        trust = ssl.create_default_context(cafile=tls.authority)
        assert server.url.startswith("https://")
        page = httpx.get(f"{server.url}/sign-in", verify=trust, trust_env=False)
        assert (page.status_code, "Secure" in page.headers["set-cookie"]) == (200, True)
        with pytest.raises(httpx.TransportError):
            httpx.get(server.url.replace("https", "http"), trust_env=False)
        whoami = run_outgate(
            "whoami",
            "--data-dir",
            server.data_dir,
            cwd=server.folder,
            env={"SSL_CERT_FILE": str(tls.authority)},
        )
        assert "admin" in whoami.stdout
        wrong = ["--tls-certificate", tls.authority, "--tls-key", tls.key]
        assert (
            "not a pair" in new_server().operate("serve", "--listen", "127.0.0.1:0", *wrong, status=1).stderr
        )


def test_many_failed_sign_ins_are_slowed_and_lock_nobody_out(new_server):
    server = new_server().start()
    server.admin.get("exports")
    assert {server.api("stale").send("GET", "exports").status_code for _ in range(150)} == {401}
    statuses = [server.api(f"wrong-{number}").send("GET", "exports").status_code for number in range(250)]
    assert (set(statuses[:99]), statuses[-1]) == ({401}, 429)
    server.admin.get("exports")


def test_after_a_rotation_secrets_open_and_the_old_key_opens_none(new_server, store, postgres):
    server = new_server(store).start()
    admin, key = server.admin, server.data_dir / "keys/secrets.key"
    route = f"connectivity/connections/{admin.connection(admin.folder(), postgres.configuration)}/test"
    old, working = key.read_text(), admin.post(route)
    server.operate("secrets-key", "add")
    assert admin.post(route) == working
    assert "1 secret" in server.operate("secrets-key", "rotate").stdout
    assert old.strip() not in key.read_text()
    assert admin.post(route) == working
    server.restart()
    assert admin.post(route) == working
    key.write_text(old)
    server.restart()
    assert "sealed under another key" in admin.post(route)["problem"]["description"]


def test_clean_up_keeps_what_a_view_a_branch_or_an_export_needs(new_server, store, postgres):
    server = new_server(store).start()
    admin = server.admin
    folder = admin.folder()
    dataset, connection = admin.dataset(folder), admin.connection(folder, postgres.configuration)
    admin.approve(connection)
    export = admin.table_export(dataset, connection, mode="INCREMENTAL")
    first = admin.commit(dataset, "SNAPSHOT", {"a.parquet": ids(1)})
    branched = admin.commit(dataset, "SNAPSHOT", {"a.parquet": ids(2)})
    admin.post(f"datasets/{dataset}/branches", {"name": "kept", "transactionRid": branched})
    sent = admin.commit(dataset, "SNAPSHOT", {"a.parquet": ids(3)})
    admin.run(export)
    admin.commit(dataset, "SNAPSHOT", {"a.parquet": ids(4)})
    admin.post(f"exports/{export}/reset", {"toCurrent": True})
    unfinished = admin.begin(dataset, "APPEND")
    admin.upload(dataset, "b.parquet", ids(5), transactionRid=unfinished)

    def clean(*options):
        return json.loads(server.operate("clean-up", "--json", *options).stdout)["files"]

    assert [
        clean("--yes"),
        clean("--keep-days", "0"),
        clean("--keep-days", "0", "--yes"),
        clean("--keep-days", "0"),
    ] == [0, 1, 1, 0]
    with refused((400, 404, 409, 410), "ViewCleanedUp"):
        admin.download(dataset, "a.parquet", endTransactionRid=first)
    assert admin.download(dataset, "a.parquet", branchName="kept") == ids(2)
    assert admin.download(dataset, "a.parquet", endTransactionRid=sent) == ids(3)
    admin.post(f"datasets/{dataset}/transactions/{unfinished}/commit")
    assert admin.contents(dataset) == {"a.parquet": ids(4), "b.parquet": ids(5)}
    assert "4 files" in server.operate("backup", "backup").stdout


def test_clean_up_removes_an_upload_that_a_crash_cut_off_once_it_is_old(new_server):
    server = new_server().start()
    admin, lake = server.admin, server.data_dir / "lake"
    dataset = admin.dataset(admin.folder(), {"kept": b"kept"})

    def files():
        return [path for path in lake.rglob("*") if path.is_file()]

    def cut_off():
        yield bytes(8 << 20)
        wait_for(lambda: len(files()) > 1, "the upload to reach the disk")
        server.process.kill()

    with pytest.raises(httpx.TransportError):
        admin.upload(dataset, "lost", cut_off(), transactionRid=admin.begin(dataset, "APPEND"))
    server.operate("clean-up", "--yes")
    assert len(files()) == 2
    for path in files():
        os.utime(path, (0, 0))
    server.operate("clean-up", "--yes")
    assert [path.read_bytes() for path in files()] == [b"kept"]


def test_completions_are_a_script_that_bash_takes(tmp_path):
    script = run_outgate("completions", "bash", cwd=tmp_path).stdout
    ask = 'COMP_WORDS=(outgate exp); COMP_CWORD=1; _outgate outgate exp outgate; echo "${COMPREPLY[@]}"'
    assert (
        subprocess.run(["bash"], input=script + ask, capture_output=True, text=True, check=True).stdout
        == "export\n"
    )
