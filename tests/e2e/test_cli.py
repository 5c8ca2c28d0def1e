"""The command line, as a user types it."""

import json
import os
import pty
import shlex
import signal
import stat
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support import DATA, FLIGHTS, Process, ids, run_outgate, unique, wait_for
from tests.support.common import setting
from tests.support.http_proxy import HttpProxy
from tests.support.server import environment
from tests.support.streams import Topic


class Shell:
    """Runs command lines as one user. `~/` stands for the test's own folder on the server."""

    def __init__(self, server, user, home, cwd):
        self.server, self.home, self.cwd = server, home, cwd
        self.env = {"OUTGATE_URL": server.url, "OUTGATE_TOKEN": user.token}

    def by(self, user):
        return Shell(self.server, user, self.home, self.cwd)

    def words(self, line):
        return [word.replace("~/", f"{self.home}/") for word in shlex.split(line)]

    def __call__(self, line, **env):
        return run_outgate(*self.words(line), cwd=self.cwd, env=self.env | env).stdout

    def fails(self, line, status=1):
        return run_outgate(*self.words(line), cwd=self.cwd, env=self.env, status=status).stderr

    def json(self, line):
        return json.loads(self(f"{line} --json"))

    def write(self, name, content):
        (self.cwd / name).parent.mkdir(parents=True, exist_ok=True)
        (self.cwd / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    @contextmanager
    def background(self, line, **pipes):
        command = [setting("OUTGATE_BIN"), *self.words(line)]
        with subprocess.Popen(command, cwd=self.cwd, env=environment(self.env), **pipes) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.fixture
def sh(server, admin, folder, tmp_path):
    return Shell(server, admin, admin.get(f"filesystem/resources/{folder}")["path"], tmp_path)


@pytest.fixture
def exporting(sh, directory):
    """The dataset ~/d with one file, and its export ~/e to the directory ~/c."""
    sh.write("a.parquet", ids(1, 2))
    sh("dataset put ~/d a.parquet")
    sh(f"connection add ~/c {directory.path}")
    sh("connection allow ~/c")
    sh("export create ~/e --dataset ~/d --to ~/c")


def next_commands(denial):
    return [line.strip().removeprefix("outgate ") for line in denial.partition("Next:\n")[2].splitlines()]


def test_the_ten_minute_path(tmp_path, postgres):
    def outgate(line, status=0):
        return run_outgate(*shlex.split(line), cwd=tmp_path, status=status)

    (tmp_path / "flights").symlink_to(DATA / "flights")
    server = Process(["serve"], {"OUTGATE_LISTEN": "127.0.0.1:0"}, tmp_path / "serve.log")
    try:
        wait_for((tmp_path / "outgate-data").exists, "the process to start")
        outgate("dataset put flights ./flights")
        outgate("marking create PII")
        outgate("dataset mark flights PII")
        outgate(f"connection add warehouse {postgres.url}")
        outgate(
            "export create flights-out --dataset flights --to warehouse --table public.flights --create-table"
        )
        denial = outgate("export run flights-out", status=3).stderr
        assert "The marking PII is not exportable" in denial
        assert postgres.value("SELECT to_regclass('flights')") is None
        assert next_commands(denial) == ["connection allow warehouse --marking PII", "export run flights-out"]
        outgate("connection allow warehouse --marking PII")
        assert "sent 336,776 rows to public.flights" in outgate("export run flights-out").stdout
        assert postgres.sql("SELECT count(*), sum(distance) FROM flights") == [(336_776, 350_217_607)]
        created = outgate(
            "schedule create nightly --run flights-out --cron '0 2 * * *' --timezone Asia/Tokyo"
        )
        assert "02:00:00 JST" in created.stdout
        times = json.loads(outgate("schedule get nightly --json").stdout)["nextTimes"]
        assert [time[10:] for time in times] == ["T17:00:00Z"] * 5
        assert "nothing new" in outgate("schedule run nightly").stdout
        assert server.stop() == 0
    finally:
        server.kill()
    assert "outgate-data/admin.token" in (tmp_path / "serve.log").read_text()
    assert stat.S_IMODE((tmp_path / "outgate-data/admin.token").stat().st_mode) == 0o600


def test_the_local_token_goes_to_the_local_server_alone(server, new_server):
    other = new_server().start()
    asked = run_outgate(
        "whoami", "--data-dir", server.data_dir, "--url", other.url, cwd=other.folder, status=1
    )
    assert "Set OUTGATE_TOKEN" in asked.stderr
    assert (
        run_outgate("whoami", "--data-dir", server.data_dir, "--url", server.url, cwd=other.folder).stdout
        == "admin\n"
    )
    other.process.kill()
    assert (
        "No server is running"
        in run_outgate("whoami", "--data-dir", other.data_dir, cwd=other.folder, status=1).stderr
    )


def test_exit_codes(sh, exporting, engineer):
    assert "outgate export list" in sh.fails("export run nothing-of-this-name", 1)
    sh.fails("export frobnicate", 2)
    assert "postgresql://" in sh.fails("connection add ~/x localhost:9092", 2)
    assert "officer" in sh.by(engineer).fails("connection disallow ~/c", 3)
    assert "token" in sh.by(sh.server.api("wrong")).fails("whoami", 1)


def test_resources_go_by_name_path_or_id(sh):
    name = unique("it's 日本")
    made = sh.json(f'dataset create "~/{name}"')["rid"]
    assert {sh.json(f'dataset get "{word}"')["rid"] for word in (name, f"~/{name}", made)} == {made}
    sh("folder create ~/sub")
    sh(f'dataset create "~/sub/{name}"')
    assert f"{sh.home}/sub/{name}" in sh.fails(f'dataset get "{name}"', 2)
    assert "is no stream" in sh.fails(f"stream get {made}")
    sh(f"dataset move {made} other")
    sh(f"dataset move {made} ~/sub/")
    assert [child["displayName"] for child in sh.json("folder list ~/sub")] == [name, "other"]
    assert json.loads(sh(f"dataset get {made}", OUTGATE_JSON="1"))["path"] == f"{sh.home}/sub/other"


def test_put_sends_what_changed_as_the_narrowest_type(sh, admin):
    def put(rest="in"):
        done = sh.json(f"dataset put ~/d {rest}")
        return done.get("transaction", {}).get("transactionType"), done["filesSent"]

    odd = "day=1/ä +#?%20.txt"
    sh.write("in/a.txt", "one")
    sh.write(f"in/{odd}", "")
    assert put() == ("SNAPSHOT", 2)
    assert put() == (None, 0)
    sh.write("in/b.txt", "two")
    assert put() == ("APPEND", 1)
    sh.write("in/b.txt", "TWO")
    assert put() == ("UPDATE", 1)
    assert sh("dataset cat ~/d b.txt") == "TWO"
    assert {file["path"] for file in sh.json("dataset files ~/d")} == {"a.txt", "b.txt", odd}
    assert "already" in sh.fails("dataset put ~/d in --type append")
    assert "would both be" in sh.fails("dataset put ~/d in in/a.txt", 2)
    assert "Cannot read missing" in sh.fails("dataset put ~/d in missing")
    sh(f"dataset remove ~/d '{odd}'")
    assert put("in/a.txt --type snapshot") == ("SNAPSHOT", 1)
    history = [transaction["transactionType"] for transaction in sh.json("dataset history ~/d")]
    assert history == ["SNAPSHOT", "DELETE", "UPDATE", "APPEND", "SNAPSHOT"]

    admin.begin(sh.json("dataset get ~/d")["rid"], "UPDATE")
    sh(sh.fails("dataset put ~/d in").partition("run: outgate ")[2])
    assert put() == ("APPEND", 2)


def test_put_leaves_out_the_servers_own_files(sh):
    sh.write("a.txt", "one")
    sh.write("outgate-data/admin.token", "secret")
    sh("dataset put ~/d .")
    assert [file["path"] for file in sh.json("dataset files ~/d")] == ["a.txt"]


def test_put_records_inputs_even_with_no_new_file(sh):
    marking = unique("marking")
    sh.write("a.txt", "one")
    for line in (
        f"marking create {marking}",
        "dataset put ~/source a.txt",
        f"dataset mark ~/source {marking}",
    ):
        sh(line)
    sh("dataset put ~/d a.txt")
    sh("dataset put ~/d a.txt --input ~/source")
    assert f"{marking}  d, made from source" in sh("dataset labels ~/d")


def test_a_csv_dataset_takes_a_schema(sh):
    sh.write("a.csv", "id;fare\n1;2.50\n2;NA\n")
    sh("dataset put ~/d a.csv")
    columns = "--column id:long! --column fare:decimal(5,2)"
    sh(f"dataset set-schema ~/d --format csv {columns} --delimiter ; --null-marker NA")
    assert sh("dataset schema ~/d").split() == ["COLUMN", "TYPE", "id", "long!", "fare", "decimal(5,2)"]
    assert sh("dataset read ~/d").splitlines() == ["id,fare", "1,2.50", "2,"]


def test_a_denials_commands_are_enough_to_undo_it(sh, exporting, admin, engineer, directory):
    marking, organization = unique("it's $(marked)"), unique("organization")
    sh(f'marking create "{marking}"')
    sh(f"organization create {organization}")
    sh(f'dataset mark ~/d "{marking}" --organization {organization}')
    editor = admin.user("editor")
    for kind, name in (("dataset", "d"), ("connection", "c"), ("export", "e")):
        sh(f"{kind} grant ~/{name} {editor.username} --role editor")
    sh(f'marking grant "{marking}" {editor.username}')
    sh(f"organization grant {organization} {editor.username}")
    sh.by(editor)("export update ~/e --prefix out")
    for kind, name in (("dataset", "d"), ("connection", "c")):
        sh(f"{kind} revoke ~/{name} {editor.username} --role editor")
    sh(f'marking revoke "{marking}" {editor.username}')
    sh(f"organization revoke {organization} {editor.username}")
    sh("connection disallow ~/c")

    denial = sh.fails("export run ~/e", 3)
    assert denial == sh.fails("export plan ~/e", 3)
    assert denial.count("\n  - ") == 7
    assert directory.files() == {}
    for command in next_commands(denial):
        sh(command)
    assert list(directory.files()) == ["out/a.parquet"]


def test_an_export_from_plan_to_delivery(sh, exporting, directory):
    assert "Would send" in sh("export plan ~/e")
    assert sh.json("export status ~/e")["pendingTransactions"] == 1
    assert "does not apply" in sh.fails("export update ~/e --table t", 2)
    assert sh.json("export update ~/e --manifest")["config"]["manifest"]
    assert sh.json("export update ~/e --mirror-deletes")["config"]["manifest"]
    assert not sh.json("export update ~/e --manifest=false")["config"]["manifest"]
    build = sh.json("export run ~/e --no-wait")["rid"]
    assert "sent 1 file" in sh(f"build wait {build}")
    assert directory.files() == {"a.parquet": ids(1, 2)}
    assert "nothing new" in sh("export run ~/e")
    sh("export reset ~/e")
    assert sh.json("export run ~/e")["jobs"][0]["filesWritten"] == 1
    assert sh("export history ~/e").count("SUCCEEDED") == 3
    job = sh.json("delivery list --export ~/e")[0]["jobRid"]
    assert [file["path"] for file in sh.json(f"delivery files {job}")] == ["a.parquet"]
    sh("export delete ~/e")
    sh.fails("export get ~/e")


def test_every_listing_prints_a_table_or_json(sh, exporting):
    sh("stream create ~/s --column n:long")
    sh("query create ~/q --input ~/d --sql 'SELECT * FROM d'")
    sh("flow create ~/f ~/q ~/e")
    sh("schedule create ~/t --run ~/f")
    build = sh.json("flow run ~/f")["rid"]
    kinds = {
        "dataset": "d",
        "stream": "s",
        "connection": "c",
        "export": "e",
        "query": "q",
        "flow": "f",
        "schedule": "t",
    }
    for kind, name in kinds.items():
        rid = sh.json(f"{kind} get ~/{name}")["rid"]
        assert rid in sh(f"{kind} get ~/{name}")
        assert f"{sh.home}/{name} " in sh(f"{kind} list")
        assert rid in [item["rid"] for item in sh.json(f"{kind} list")]
    assert build in sh("build list") and build in sh(f"build get {build}")
    assert "admin" in sh("dataset roles ~/d")
    assert "exportDecision" in sh("audit list --resource ~/e")


def test_connections_of_each_type(sh, postgres, mysql, bucket):
    s3 = bucket.configuration
    key = f"--endpoint {s3['s3Endpoint']} --access-key-id {s3['authenticationMode']['accessKeyId']}"
    addresses = [
        postgres.url,
        mysql.url,
        f"kafka://{setting('OUTGATE_TEST_KAFKA')}",
        f"sqlite:{unique('a')}.db",
    ]
    for number, address in enumerate(addresses):
        sh(f"connection add ~/c{number} {address}")
        sh(f"connection test ~/c{number}")
    postgres.sql("CREATE TABLE t (id bigint NOT NULL)")
    assert sh("connection explore ~/c0 --table t").splitlines()[1].split() == ["id", "bigint", "false"]

    sh(f"connection add ~/s3 s3://{bucket.name} {key}", OUTGATE_SECRET="not-the-key")
    sh("connection allow ~/s3")
    sh.fails("connection test ~/s3")
    sh("connection set-secret ~/s3", OUTGATE_SECRET=bucket.secret)
    sh("connection test ~/s3")
    assert bucket.secret not in sh("connection get ~/s3")
    assert sh.json("connection get ~/s3")["exportSettings"]["exportsEnabled"]
    assert "exports are off" in sh.fails(
        f"connection replace ~/s3 s3://{bucket.name}/sub {key} --secret x", 0
    )


def test_people_and_tokens(sh, server):
    user, group = unique("user"), unique("group")
    sh(f"user create {user}")
    theirs = sh.by(server.api(sh(f"token create {user}").strip()))
    assert theirs("whoami") == f"{user}\n"
    theirs.fails("audit list", 3)
    sh(f"group create {group}")
    sh(f"group add {group} {user}")
    sh(f"user grant {group} --role auditor")
    assert user in sh(f"group members {group}") and group in sh("user roles")
    assert "DENIED" in theirs(f"audit list --user {user} --result denied")
    sh(f"group remove {group} {user}")
    theirs.fails("audit list", 3)

    second = theirs.json("token create --name laptop")
    assert "laptop" in theirs("token list")
    theirs(f"token revoke {second['id']}")
    sh.by(server.api(second["token"])).fails("whoami")
    sh(f"token revoke --all --user {user}")
    theirs.fails("whoami")
    sh(f"user delete {user}")
    sh(f"group delete {group}")
    assert user not in sh("user list") and group not in sh("group list")


def test_the_audit_log_verifies_with_no_server(sh):
    files = "--log log --checkpoint checkpoint --public-key key"
    sh(f"audit export {files}")
    sh.env = {}
    assert "signed up to" in sh(f"audit verify {files}")
    assert "Without --checkpoint" in sh.fails("audit verify --log log", 0)
    log = (sh.cwd / "log").read_bytes()
    sh.write("log", log.replace(b"\n", b"\r\n"))
    sh(f"audit verify {files}")
    sh.write("log", log.replace(b"SUCCESS", b"SUCCESs", 1))
    assert "Line 1 was changed" in sh.fails(f"audit verify {files}")
    sh.write("key", "A" * 43 + "=")
    assert "signature is wrong" in sh.fails(f"audit verify {files}")
    assert "public key is not the one" in sh.by(sh.server.admin).fails(f"audit export {files}")


def test_a_query_is_exported_in_one_action(sh, postgres):
    sh.write("a.parquet", ids(1, 2, 3))
    sh("dataset put ~/d a.parquet")
    sh(f"connection add ~/c {postgres.url}")
    preview = sh("query preview --input n=~/d --sql 'SELECT id, NULL AS x FROM n ORDER BY 1' --limit 1")
    assert preview.split() == ["id", "x", "1", "NULL"]
    export = "query export ~/q --to ~/c"
    denial = sh.fails(f"{export} --input ~/d --sql 'SELECT sum(id) AS n FROM d' --table t --create-table", 3)
    sh(next_commands(denial)[0])
    assert [job["targetName"] for job in sh.json("flow rerun ~/q-to-c-flow")["jobs"]] == ["q-to-c"]
    assert postgres.column("SELECT n FROM t") == [6]
    sh(f"{export} --sql 'SELECT max(id) AS n FROM d'")
    assert postgres.column("SELECT n FROM t") == [3]

    sh("schedule create ~/t --run ~/q-to-c-flow --on-update ~/d")
    assert sh("lineage ~/d").replace(sh.home, "").splitlines() == [
        "/d",
        "/q-result (downstream)",
        "  made from /d",
        "  written by /q, started by /t",
        "  exported by /q-to-c to /c, started by /t",
    ]


def test_schedules_and_flows(sh, exporting):
    sh("flow create ~/f ~/e")
    sh("schedule create ~/t --run ~/f --cron @monthly --on-update ~/d --all")
    assert "has that name" in sh.fails("schedule create ~/t --run ~/f")
    assert "five fields" in sh.fails("schedule update ~/t --cron often")
    assert sh.json("schedule update ~/t --retries 1")["trigger"]["type"] == "and"
    assert sh.json("schedule update ~/t --at 2999-01-01T09:00:00+09:00")["nextTimes"] == [
        "2999-01-01T00:00:00Z"
    ]
    assert sh.json("schedule pause ~/t")["paused"]
    assert not sh.json("schedule unpause ~/t")["paused"]
    sh("flow update ~/f --archive-after-run")
    assert "sent 1 file" in sh("schedule run ~/t")
    assert "archived" in sh.fails("schedule run ~/t")
    sh("flow unarchive ~/f")
    sh("flow run ~/f")
    assert [run["result"]["type"] for run in sh.json("schedule history ~/t")] == ["ignored", "submitted"]
    sh("schedule delete ~/t")
    sh("flow delete ~/f")


def tailed(sh):
    return [json.loads(line) for line in sh("stream tail ~/s --from-start --no-follow").splitlines()]


def test_publish_takes_csv_and_json_lines_exactly(sh):
    sh("stream create ~/s --column n:long! --column s:string --column ok:boolean --column l:array<long>")
    sh.write("a.csv", '\ufeffs,n,ok,l\r\n"007, ""x""\ny",9007199254740993,TRUE,"[1,2]"\r\n,,,\r\nNA,2,,\r\n')
    sh.write("b.tsv", "n\ts\n3\tNA\n")
    sh.write("c.jsonl", '{"n": 4, "s": "\\u001b[2J日本"}\n\n')
    for rest in ("a.csv", "b.tsv --null-marker NA", "c.jsonl"):
        sh(f"stream publish ~/s {rest}")
    assert [
        {name: value for name, value in record.items() if value is not None} for record in tailed(sh)
    ] == [
        {"s": '007, "x"\ny', "n": 9007199254740993, "ok": True, "l": [1, 2]},
        {"s": "NA", "n": 2},
        {"n": 3},
        {"n": 4, "s": "\x1b[2J日本"},
    ]
    assert json.loads(sh("stream tail ~/s --last 1 --limit 1 --json"))["offset"] == 3


def test_a_bad_record_is_named_by_its_line(sh):
    sh("stream create ~/s --column n:long")
    sh.write("a.csv", "n\r\n1\r\n\r\ntwo\r\n3\r\n")
    error = sh.fails("stream publish ~/s a.csv")
    assert error.startswith("error: Line 4: The record does not match")
    assert error.count("Nothing was published") == 1
    sh.write("a.jsonl", '{"n": 1}\n[{"n": 2}]\n')
    assert "Line 2 is not one whole JSON object" in sh.fails("stream publish ~/s a.jsonl")
    assert tailed(sh) == []
    sh("stream publish ~/s a.csv --skip 2")
    assert tailed(sh) == [{"n": 3}]


def test_a_pipe_is_published_as_it_comes_and_tail_follows_through_a_replay(sh):
    sh("stream create ~/s --column n:long")
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with (
        sh.background("stream tail ~/s --limit 3", stdout=subprocess.PIPE) as tail,
        sh.background("stream publish ~/s", **pipes) as publish,
    ):
        for n in (1, 2):
            publish.stdin.write(b'{"n": %d}\n' % n)
            assert json.loads(tail.stdout.readline()) == {"n": n}
        assert b"--skip 2" in publish.communicate(b'{"n": "three"}\n')[1]
        assert publish.returncode == 1
        sh("stream replay ~/s --partitions 2")
        sh.write("a.csv", "n\n4\n")
        sh("stream publish ~/s a.csv")
        assert json.loads(tail.stdout.readline()) == {"n": 4}
        assert tail.wait() == 0


def test_a_streaming_export_starts_and_stops(sh):
    topic = Topic()
    sh("stream create ~/s --column n:long")
    sh(f"connection add ~/c kafka://{topic.broker}")
    sh(f"export create ~/e --stream ~/s --to ~/c --topic {topic.name} --replay-policy skip-replayed")
    for command in next_commands(sh.fails("export start ~/e", 3)):
        sh(command)
    sh.write("a.csv", "n\n1\n2\n")
    sh("stream publish ~/s a.csv")
    wait_for(lambda: sh.json("export status ~/e")["lag"] == 0, "the export to catch up")
    assert sh("export status ~/e").splitlines()[-1].split() == ["0", "2", "2", "0"]
    assert not sh.json("export stop ~/e")["running"]
    assert topic.numbers() == [1, 2]


def test_progress_is_drawn_on_a_terminal_alone(sh):
    assert sh.fails(f"dataset put ~/piped {FLIGHTS[0]}", 0) == ""
    screen, terminal = pty.openpty()
    sh.env["TERM"], drawn = "xterm", b""
    with sh.background(
        f"dataset put ~/shown {FLIGHTS[0]}", stdout=subprocess.DEVNULL, stderr=terminal
    ) as put:
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                drawn += chunk
        os.close(screen)
        assert put.wait() == 0
    assert b"Uploading" in drawn


def test_a_reader_that_has_seen_enough_is_no_failure(sh):
    sh(f"dataset put ~/d {FLIGHTS[0]}")
    with sh.background("dataset read ~/d", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as read:
        assert read.stdout.readline().startswith(b"year,")
        read.stdout.close()
        assert (read.wait(), read.stderr.read()) == (0, b"")


def test_a_forgotten_database_url_makes_no_second_store(new_server):
    server = new_server("postgres").start()
    recover = ["token", "recover", "--data-dir", server.data_dir]
    assert "--database-url" in run_outgate(*recover, cwd=server.folder, status=1).stderr
    token = run_outgate(*recover, "--database-url", server.database_url, cwd=server.folder).stdout.strip()
    assert server.api(token).username == "admin"


def test_an_export_moves_off_upsert(sh):
    sh.write("a.parquet", ids(1))
    sh("dataset put ~/numbers a.parquet")
    sh(f"connection add ~/db sqlite:{unique('db')}")
    sh("export create ~/out --dataset ~/numbers --to ~/db --table t --mode upsert --key-column id")
    assert sh.json("export update ~/out --mode mirror")["config"]["mode"] == "MIRROR"


def test_a_schedule_keeps_its_new_name(sh, exporting):
    sh("schedule create ~/nightly --run ~/e --cron '0 2 * * *'")
    sh("schedule move ~/nightly ~/daily")
    sh("schedule update ~/daily --retries 1")
    assert sh.json("schedule get ~/daily")["displayName"] == "daily"


def test_a_name_that_looks_like_a_time_is_listed_as_it_is(sh):
    sh.write(name := "2024-01-01T00:00:00.123Z", "x")
    sh(f"dataset put ~/stamps {name}")
    assert name in sh("dataset files ~/stamps")


def test_the_address_of_a_server_that_has_stopped_is_not_believed(new_server, tmp_path):
    server = new_server().start()
    url_file, arguments = server.data_dir / "server.url", ["--data-dir", server.data_dir]
    second = Process(["serve", "--listen", "127.0.0.1:0", *arguments], {}, tmp_path / "second.log")
    try:
        wait_for(lambda: url_file.read_text().strip() != server.url, "the second server")
    finally:
        second.stop()
    assert "No server is running" in run_outgate("status", *arguments, cwd=tmp_path, status=1).stderr


def test_the_audit_log_takes_a_files_place_or_goes_down_a_pipe(sh):
    sh.write("log", "earlier")
    (sh.cwd / "log").chmod(0o640)
    sh("audit export --log log")
    assert stat.S_IMODE((sh.cwd / "log").stat().st_mode) == 0o640
    os.mkfifo(sh.cwd / "pipe")
    with sh.background("audit export --log pipe") as command:
        piped = subprocess.run(
            ["cat", "pipe"], cwd=sh.cwd, capture_output=True, timeout=60, check=True
        ).stdout
        assert command.wait() == 0
    assert piped.startswith((sh.cwd / "log").read_bytes())
    assert (sh.cwd / "pipe").is_fifo()


@pytest.mark.parametrize(
    ("during", "saying", "files"),
    [("/upload", "Nothing was committed", 0), ("/detectSchema", "The files are committed", 1)],
)
def test_ctrl_c_ends_put_and_says_what_is_stored(during, saying, files, sh, server):
    sh.write("a.csv", "id\n1\n")
    with HttpProxy(server.url) as proxy:
        proxy.holds = lambda request: during in request
        sh.env["OUTGATE_URL"] = proxy.url
        with sh.background("dataset put ~/d a.csv", stderr=subprocess.PIPE, text=True) as put:
            wait_for(lambda: proxy.held, "the request")
            put.send_signal(signal.SIGINT)
            assert (saying in put.communicate(timeout=60)[1], put.returncode) == (True, 1)
        assert len(sh.json("dataset files ~/d")) == files
