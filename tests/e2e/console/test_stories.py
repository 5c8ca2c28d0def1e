"""Four people do their work with the browser alone. Only their tokens come another way."""

import json

from playwright.sync_api import expect

from tests.support import DATA
from tests.support.console import fill, follow, press, save, shows
from tests.support.streams import Topic


class Person:
    def __init__(self, token):
        self.token = token


def hire(admin, name, role=None):
    follow(admin, "Admin")
    fill(admin, {"New user's name": name})
    save(admin, "Create user")
    fill(admin, {"New token's name": "first"})
    press(admin, "Issue token")
    token = admin.locator("[data-token]").inner_text()
    if role:
        follow(admin, "Admin", "Roles")
        fill(admin, {"User or group": name, "Role": role})
        save(admin, "Grant")
    else:
        follow(admin, "Datasets and streams", "/", "Access")
        fill(admin, {"User or group": name, "Role": "Editor"})
        save(admin, "Grant")
    return Person(token)


def test_an_export_from_an_empty_install_to_its_audit(new_server, visit, postgres):
    server = new_server(lease_seconds=15).start()
    admin = visit(server.admin, server)
    shows(admin, "Your first export")
    engineer = visit(hire(admin, "engineer"), server)
    officer = visit(hire(admin, "officer", "Information security officer"), server)
    auditor = visit(hire(admin, "auditor", "Auditor"), server)
    follow(admin, "Admin", "Markings")
    fill(admin, {"New marking's name": "PII"})
    save(admin, "Create marking")
    for who, role in [
        ("engineer", "Member: reads past it"),
        ("engineer", "Use: applies it"),
        ("officer", "Declassify: removes it, or lets it out"),
    ]:
        fill(admin, {"User or group": who, "Role": role})
        save(admin, "Grant")

    # The engineer follows the home page's steps, and is denied.
    follow(engineer, "Add a dataset")
    fill(engineer, {"Name": "airlines"})
    save(engineer, "Create dataset")
    engineer.get_by_label("Files to upload").set_input_files(DATA / "airlines.csv")
    save(engineer, "Upload")
    follow(engineer, "Access")
    fill(engineer, {"Marking or organization": "PII"})
    save(engineer, "Apply")
    follow(engineer, "Home", "Add a connection")
    fill(engineer, {"Name": "warehouse", "URL": postgres.url})
    save(engineer, "Save connection")
    press(engineer, "Test")
    shows(engineer, "The connection works")
    postgres.sql("CREATE TABLE carriers (carrier varchar(2), name text)")
    follow(engineer, "Home", "Create the export")
    press(engineer, "carriers")
    press(engineer, "Show plan")
    shows(
        engineer,
        "The gate would deny it",
        "The marking PII is not exportable",
        "Ask admin or officer",
        "character varying(2)",
    )
    save(engineer, "Save export")
    save(engineer, "Run")
    shows(engineer, "Denied", "Exports are not enabled on the connection")
    assert postgres.value("SELECT count(*) FROM carriers") == 0
    follow(engineer, "airlines")
    expect(engineer.locator(".edge.denied")).to_have_count(1)

    # The officer enables exports, and lists the marking.
    follow(officer, "Connections", "warehouse", "Export settings")
    save(officer, "Enable exports")
    fill(officer, {"Marking or organization": "PII"})
    save(officer, "Allow")
    expect(officer.get_by_role("row", name="PII")).to_contain_text("officer")

    # The engineer plans, schedules and runs.
    follow(engineer, "Home")
    shows(engineer, "Failed or denied, and not mended since")
    follow(engineer, "airlines-to-warehouse")
    press(engineer, "Plan")
    shows(engineer, "The gate allows it")
    follow(engineer, "Add a schedule")
    fill(engineer, {"Time zone": "Asia/Tokyo"})
    press(engineer, "Daily at 02:00")
    expect(engineer.locator(".result time")).to_contain_text(["17:00:00"] * 5)
    save(engineer, "Save schedule")
    follow(engineer, "airlines-to-warehouse")
    shows(engineer, "0 2 * * * Asia/Tokyo")
    save(engineer, "Run")
    shows(engineer, "Succeeded", "PII by officer")
    assert postgres.sql("SELECT count(*), max(name) FROM carriers") == [(16, "Virgin America")]
    follow(engineer, "Home")
    expect(engineer.locator("#failures")).to_have_count(0)
    expect(engineer.locator(".chart rect")).to_have_count(1)

    # The auditor finds the denial, and verifies the chain against a checkpoint.
    follow(auditor, "Audit log")
    fill(auditor, {"User": "engineer", "Result": "Denied"})
    save(auditor, "Filter")
    follow(auditor, "Export decision")
    shows(auditor, "The marking PII is not exportable")
    follow(auditor, "Audit log", "Verify the chain")
    with auditor.expect_download() as download:
        auditor.get_by_role("link", name="Download a checkpoint").click()
    checkpoint = json.loads(download.value.path().read_text())
    fill(auditor, {"A checkpoint that you kept": json.dumps(checkpoint)})
    press(auditor, "Verify")
    shows(auditor, "The log verifies", f"agrees with your checkpoint at event {checkpoint['sequence']}")
    fill(auditor, {"A checkpoint that you kept": json.dumps(checkpoint | {"sequence": 1})})
    press(auditor, "Verify")
    shows(auditor, "The log does not verify")

    # The officer withdraws the marking, having seen what that does, and takes the rows back.
    officer.reload()
    press(officer.get_by_role("row", name="PII"), "What would stop?")
    shows(officer, "1 export would stop")
    save(officer, "Withdraw")
    follow(officer, "Home")
    shows(officer, "Out of policy, among the latest")
    follow(officer, "airlines-to-warehouse", "Verify and recall")
    save(officer, "Verify now")
    shows(officer, "16, and all as it was sent")
    follow(officer, "airlines-to-warehouse", "Verify and recall")
    press(officer, "Preview a recall")
    save(officer, "Recall now")
    shows(officer, "Succeeded", "Tables emptied")
    assert postgres.value("SELECT count(*) FROM carriers") == 0


def test_an_engineer_starts_and_stops_a_streaming_export(new_server, visit):
    server, topic = new_server(lease_seconds=15).start(), Topic()
    admin = visit(server.admin, server)
    page = visit(hire(admin, "engineer"), server)
    follow(page, "Datasets and streams", "New", "Stream")
    fill(page, {"Name": "departures", "Field": "key"})
    press(page, "Add a field")
    fill(page, {"Field": "n", "Type": "Long"})
    save(page, "Create stream")

    def publish(*numbers):
        follow(page, "Datasets and streams", "departures", "Records")
        fill(page, {"Records": "\n".join(json.dumps({"key": "k", "n": n}) for n in numbers)})
        save(page, "Publish")
        follow(page, "Exports")

    publish(1, 2**63 - 1)
    follow(page, "Connections", "New connection")
    fill(page, {"Name": "broker", "Type": "Kafka", "Brokers": topic.broker})
    save(page, "Save connection")
    follow(page, "Export settings")
    fill(page, {"Reason": "For the departure board"})
    save(page, "Send request")
    follow(admin, "Home")
    shows(admin, "For the departure board")
    save(admin, "Approve")

    follow(page, "Exports", "New export")
    page.get_by_label("Dataset or stream").press_sequentially("depa")
    expect(page.locator("datalist option")).to_have_attribute("value", "/departures")
    fill(page, {"Dataset or stream": "/departures", "Connection": "broker"})
    save(page, "Continue")
    fill(page, {"Topic": topic.name})
    page.get_by_label("Export replayed records").check()
    save(page, "Save export")
    lag = page.locator("[data-lag]")
    expect(lag).to_have_text("2 records")
    save(page, "Start")
    expect(lag).to_have_text("0 records")
    save(page, "Stop")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Stopped")
    publish(3)
    follow(page, "departures-to-broker")
    expect(lag).to_have_text("1 record")
    assert topic.numbers() == [1, 2**63 - 1]
