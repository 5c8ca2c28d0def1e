"""The operator's Casbin rules, from --policy-dir."""

import pytest

from tests.support import Directory, Sqlite, ids, parquet, refused, run_outgate

ALLOW = "p, export, *, *, *, allow\np, download, *, *, *, allow\n"


@pytest.fixture
def policies(tmp_path):
    (tmp_path / "policies").mkdir()
    return tmp_path / "policies"


def test_deny_rules_outrank_approvals(new_server, policies):
    server = new_server(options=["--policy-dir", policies]).start()
    admin, directory, sqlite = server.admin, Directory(server.local_root), Sqlite(server.local_root)
    folder, pii = admin.folder(), admin.marking(name="PII")
    source, plain = (admin.dataset(folder, {"a.parquet": ids(1)}) for _ in range(2))
    admin.label(source, pii)
    derived = admin.dataset(folder)
    admin.commit(derived, "SNAPSHOT", {"a.parquet": ids(1)}, [source])
    files, tables = (admin.connection(folder, place.configuration) for place in (directory, sqlite))
    admin.approve(files, pii)
    admin.approve(tables, pii)
    to_files = admin.file_export(derived, files)
    before = admin.run(to_files)["decision"]["policyHash"]
    assert admin.all("deliveries", outOfPolicy=True) == []

    rules = [
        "export, directory, *, marking:PII, deny",
        "download, *, *, marking:PII, deny",
        "*, *, *, none, deny",
    ]
    (policies / "gate.csv").write_text(ALLOW + "".join(f"p, {rule}\n" for rule in rules))
    server.restart()
    [denial] = admin.run_denied(to_files)
    assert (denial["reason"], rules[0] in denial["description"]) == ("POLICY", True)
    assert admin.run(admin.table_export(derived, tables))["decision"]["policyHash"] != before
    [denial] = admin.run_denied(admin.table_export(plain, tables, table="plain"))
    assert rules[2] in denial["description"]
    assert [found.get("exportRid") for found in admin.all("deliveries", outOfPolicy=True)] == [to_files]

    for dataset, rule in ((derived, rules[1]), (plain, rules[2])):
        for attempt in (
            lambda dataset: admin.download(dataset, "a.parquet"),
            lambda dataset: admin.get(f"datasets/{dataset}/readTable"),
            lambda dataset: admin.post(
                "queries/preview", {"sql": "SELECT * FROM t", "inputs": {"t": dataset}}
            ),
        ):
            with refused(403) as error:
                attempt(dataset)
            assert rule in str(error)


def test_an_error_quotes_no_value_that_may_not_be_downloaded(new_server, policies, postgres):
    (policies / "gate.csv").write_text(ALLOW + "p, download, *, *, *, deny\n")
    admin = new_server(options=["--policy-dir", policies]).start().admin
    folder = admin.folder()
    dataset = admin.dataset(folder, {"a.parquet": parquet(name=["classified"])})
    body = {"displayName": "cast", "sql": "SELECT CAST(name AS int) AS n FROM t", "inputs": {"t": dataset}}
    query = admin.post("queries", body | {"outputDatasetRid": admin.dataset(folder), "placement": "REPLACE"})
    postgres.sql("CREATE TABLE t (name text CHECK (name = ''))")
    connection = admin.connection(folder, postgres.configuration)
    admin.approve(connection)
    for target in (query["rid"], admin.table_export(dataset, connection)):
        assert "classified" not in str(admin.finish(admin.start(target), "FAILED"))


@pytest.mark.parametrize("rules", ["", "# p, export, *, *, *, allow\n"])
def test_no_rule_means_no(rules, new_server, policies):
    (policies / "gate.csv").write_text(rules)
    server = new_server(options=["--policy-dir", policies]).start()
    admin = server.admin
    folder = admin.folder()
    dataset = admin.dataset(folder, {"a": b"1"})
    connection = admin.connection(folder, {"type": "directory", "path": "out"})
    admin.approve(connection)
    assert [denial["reason"] for denial in admin.run_denied(admin.file_export(dataset, connection))] == [
        "POLICY"
    ]
    with refused(403):
        admin.download(dataset, "a")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("gate.csv", ALLOW + "p, export, kafka, *, marking:PII, denied\n", "line 3"),
        ("gate.csv", ALLOW + "p, export, kafak, *, *, deny\n", "kafak"),
        ("gate.csv", ALLOW + "p, export, kafka, deny\n", "line 3"),
        ("gate.conf", "[matchers]\nm = true\n", "gate.conf"),
        ("roles.csv", "p, viewer, everything\n", "everything"),
        ("gate.conf", "[matchers]\n\nm true\n", "gate.conf cannot be used: line 3"),
        ("examples.csv", "# no rule says so\nexport, kafka, *, marking:PII, deny\n", "line 2"),
        ("deny.csv", "p, *, *, *, none, deny\n", "deny.csv"),
    ],
)
def test_a_broken_policy_stops_the_start(name, text, cause, policies, tmp_path):
    (policies / name).write_text(text)
    options = ["--listen", "127.0.0.1:0", "--data-dir", tmp_path / "data", "--policy-dir", policies]
    assert cause in run_outgate("serve", *options, cwd=tmp_path, status=1).stderr
    assert cause in run_outgate("policy", "check", policies, cwd=tmp_path, status=1).stderr


def test_check_runs_the_examples(policies, tmp_path):
    (policies / "gate.csv").write_text(ALLOW + "p, export, kafka, *, marking:PII, deny\n")
    assert "no examples.csv" in run_outgate("policy", "check", policies, cwd=tmp_path).stderr
    examples = [
        "export, kafka, *, marking:PII, deny",
        "export, s3, *, marking:PII, allow",
        "viewer, edit, deny",
    ]
    (policies / "examples.csv").write_text("\r\n".join(examples))
    assert "3 examples" in run_outgate("policy", "check", policies, cwd=tmp_path).stdout
    (policies / "examples.csv").write_text("export, kafka, *, marking:PII, allow")
    failure = run_outgate("policy", "check", policies, cwd=tmp_path, status=1).stderr
    assert "by the rule `export, kafka, *, marking:PII, deny`" in failure


def test_no_export_can_reach_the_policy(policies, tmp_path):
    options = ["--listen", "127.0.0.1:0", "--data-dir", "data"]
    options += ["--local-root", ".", "--policy-dir", policies.name]
    assert "local root" in run_outgate("serve", *options, cwd=tmp_path, status=1).stderr
