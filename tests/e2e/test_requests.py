"""Requests, their approval, and the operator's demand for them."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support import OFFICER, Directory, refused


def later(**span):
    return (datetime.now(UTC) + timedelta(**span)).isoformat()


@pytest.fixture
def asked(admin, engineer, officer, folder, directory):
    marking, connection = (
        admin.marking(engineer, officer),
        engineer.connection(folder, directory.configuration),
    )
    return {"connectionRid": connection, "labelId": marking, "reason": "For the yearly report"}


def settings(api, asked):
    return api.get(f"connectivity/connections/{asked['connectionRid']}")["exportSettings"]


def test_an_approval_can_be_shortened_and_not_lengthened(engineer, officer, asked):
    request = engineer.post("requests", {**asked, "expiresTime": later(days=2)})
    assert (request["enablesExports"], officer.username in request["approvers"]) == (True, True)
    route = f"requests/{request['rid']}/approve"
    for end in (later(days=3), later(days=-1)):
        with refused(400, "InvalidExpiry"):
            officer.post(route, {"expiresTime": end})
    assert not settings(engineer, asked)["exportsEnabled"]
    end = officer.post(route, {"expiresTime": later(days=1)})["expiresTime"]
    [approval] = settings(engineer, asked)["approvals"]
    assert (approval["expiresTime"], settings(engineer, asked)["exportsEnabled"]) == (end, True)
    with refused(409, "RequestNotPending"):
        officer.post(route)

    officer.approve(asked["connectionRid"], asked["labelId"])
    officer.post(
        f"requests/{engineer.post('requests', {**asked, 'expiresTime': later(hours=1)})['rid']}/approve"
    )
    assert settings(engineer, asked)["approvals"] == [approval]
    officer.post(f"requests/{engineer.post('requests', asked)['rid']}/approve")
    assert ["expiresTime" in approval for approval in settings(engineer, asked)["approvals"]] == [False]
    with refused(409, "AlreadyAllowed"):
        engineer.post("requests", asked)


def test_a_request_ends_by_rejection_withdrawal_or_a_change_of_address(server, engineer, officer, asked):
    with refused(400, "InvalidReason"):
        engineer.post("requests", {**asked, "reason": " "})
    rejected, withdrawn, lapsed = (engineer.post("requests", asked)["rid"] for _ in range(3))
    server.cli("request", "reject", rejected, "--reason", "No contract", user=officer)
    server.cli("request", "withdraw", withdrawn, user=engineer)
    assert [found["rid"] for found in engineer.all("requests", status="PENDING")] == [lapsed]
    moved = {"displayName": "moved", "configuration": Directory(server.local_root).configuration}
    engineer.put(f"connectivity/connections/{asked['connectionRid']}", moved)
    for request in (rejected, withdrawn, lapsed):
        with refused(409, "RequestNotPending"):
            officer.post(f"requests/{request}/approve")
    listed = server.cli("request", "list", user=engineer).stdout.splitlines()[1:]
    assert all(word in line for word, line in zip(("LAPSED", "WITHDRAWN", "REJECTED"), listed, strict=True))
    assert "No contract" in server.cli("request", "get", rejected, user=engineer).stdout
    assert settings(engineer, asked)["approvals"] == []


def test_an_old_request_does_not_undo_turning_exports_off(engineer, officer, asked):
    officer.approve(asked["connectionRid"])
    request = engineer.post("requests", asked)["rid"]
    officer.approve(asked["connectionRid"], enabled=False)
    officer.post(f"requests/{request}/approve")
    assert not settings(engineer, asked)["exportsEnabled"]


def test_where_approvals_are_required_no_one_person_opens_a_way_out(new_server):
    server = new_server(options=["--require-approvals"]).start()
    admin, directory = server.admin, Directory(server.local_root)
    folder, officer = admin.folder(), admin.user("officer", OFFICER)
    marking, connection = (
        admin.marking(officer, name="PII"),
        admin.connection(folder, directory.configuration, "out"),
    )
    admin.label(folder, marking)
    export = admin.file_export(admin.dataset(folder, {"a": b"1"}), connection)
    for labels, enabled in (((), True), ((marking,), False)):
        with refused(403, saying="request"):
            admin.approve(connection, *labels, enabled=enabled)
    assert "request create out --marking PII" in server.cli("export", "run", export, status=3).stderr

    request = admin.post("requests", {"connectionRid": connection, "labelId": marking, "reason": "Needed"})
    assert request["approvers"] == [officer.username]
    with refused(403, saying="another officer"):
        admin.post(f"requests/{request['rid']}/approve")
    officer.post(f"requests/{request['rid']}/approve")
    admin.run(export)

    # Closing takes one person, and opening again two.
    admin.approve(connection, marking, enabled=False)
    with refused(403):
        admin.approve(connection, marking)
    officer.post(
        f"requests/{admin.post('requests', {'connectionRid': connection, 'reason': 'Again'})['rid']}/approve"
    )
    admin.run(export)
