"""When schedules fire, when they do not, and as whom."""

import itertools
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.e2e.test_foundry_client import raises
from tests.support import Stall, ids, refused, wait_for
from tests.support.api import schedule_of

QUARTER = timedelta(minutes=15)


def updated(rid):
    return {"type": "datasetUpdated", "datasetRid": rid}


def once(time):
    return {"type": "once", "time": time.isoformat()}


def cron(expression, zone="UTC"):
    return {"type": "time", "cronExpression": expression, "timeZone": zone}


def route(schedule):
    return f"orchestration/schedules/{schedule}"


def idle_export(user, folder):
    """An export that succeeds at once, because its dataset is empty."""
    connection = user.connection(folder, {"type": "directory", "path": "idle"})
    user.approve(connection)
    return user.file_export(user.dataset(folder), connection)


def let_the_scheduler_pass(admin):
    """Returns once the scheduler has looked at all that happened before the call."""
    folder = admin.folder()
    dataset = admin.dataset(folder)
    schedule = admin.schedule(idle_export(admin, folder), updated(dataset))
    for count in (1, 2):
        admin.commit(dataset, "SNAPSHOT", {})
        admin.report(admin.firings(schedule, count)[-1]["buildRid"])


def kinds(firings):
    return [firing.get("reason", firing["type"]) for firing in firings]


@pytest.fixture
def dataset(engineer, folder):
    return engineer.dataset(folder, {"1.parquet": ids(1)})


@pytest.fixture
def export(engineer, dataset, directory, connect):
    return engineer.file_export(dataset, connect(directory.configuration))


def test_palantirs_client_drives_a_schedule(admin, engineer, folder, dataset, export, directory):
    client = engineer.foundry().orchestration
    schedules, action = client.Schedule, schedule_of(export)["action"]
    trigger = {
        "type": "and",
        "triggers": [cron("0 2 1 1 *", "Asia/Tokyo"), updated(dataset) | {"branchName": "master"}],
    }
    schedule = schedules.create(
        action=action, trigger=trigger, display_name="nightly", scope_mode={"type": "user"}
    )
    rid = schedule.rid
    assert (schedules.get(rid), schedule.trigger.to_dict()) == (schedule, trigger)
    run = schedules.run(rid)
    engineer.finish(run.result.build_rid)
    assert (client.Build.get(run.result.build_rid).schedule_rid, list(directory.files())) == (
        rid,
        ["1.parquet"],
    )
    schedules.pause(rid)
    assert schedules.get(rid).paused
    schedules.unpause(rid)
    assert not schedules.get(rid).paused
    assert list(schedules.runs(rid)) == [run]
    assert schedules.replace(rid, action=action).current_version_rid != schedule.current_version_rid
    assert [found["rid"] for found in engineer.all("orchestration/schedules", targetRid=export)] == [rid]

    viewer = admin.user("viewer")
    admin.grant(folder, viewer.id, "viewer")
    theirs = viewer.foundry().orchestration.Schedule
    raises("CreateSchedulePermissionDenied", theirs.create, action=action)
    raises("ReplaceSchedulePermissionDenied", theirs.replace, rid, action=action)
    for verb in ("run", "pause", "unpause", "delete"):
        raises(f"{verb.title()}SchedulePermissionDenied", getattr(theirs, verb), rid)
    schedules.delete(rid)
    raises("ScheduleNotFound", schedules.get, rid)


def times_by_the_wall(start, zone, on_day, hour, minute):
    """Watches the clock on the wall. What it skips fires at once; what it repeats fires only if hourly."""
    days = (start.astimezone(zone).date() + timedelta(number) for number in itertools.count())
    for day in filter(on_day, days):
        midnight = datetime(day.year, day.month, day.day, tzinfo=zone).astimezone(UTC)
        for instant in (midnight + QUARTER * number for number in range(100)):
            wall = instant.astimezone(zone).replace(tzinfo=None)
            before = (instant - QUARTER).astimezone(zone).replace(tzinfo=None)
            passed = [wall, *(before + QUARTER * step for step in range(1, (wall - before) // QUARTER))]
            matches = any((t.date(), t.minute) == (day, minute) and hour in (t.hour, "*") for t in passed)
            if matches and instant > start and (hour == "*" or not wall.fold):
                yield instant


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York"])
def test_the_next_five_times(zone, engineer, export):
    today = datetime.now(ZoneInfo("America/New_York")).replace(hour=12)
    noons = (today + timedelta(days) for days in range(1, 400))
    clock_changes = [noon for noon in noons if noon.utcoffset() != (noon - timedelta(1)).utcoffset()]
    cases = [
        (0, 10, "3 * *", lambda day: day.day == 3),
        (30, 15, "* * 0", lambda day: day.weekday() == 6),
        (0, 18, "* * 1-5", lambda day: day.weekday() < 5),
        (15, "*", "* * *", lambda day: True),
    ]
    for change, hour in itertools.product(clock_changes, (1, 2, "*")):
        cases += [
            (
                30,
                hour,
                f"{change.day} {change.month} *",
                lambda d, c=change: (d.day, d.month) == (c.day, c.month),
            )
        ]
    for minute, hour, days, on_day in cases:
        trigger = cron(f"{minute} {hour} {days}", zone)
        schedule = engineer.post("orchestration/schedules", schedule_of(export, trigger))
        engineer.delete(route(schedule["rid"]))
        start = datetime.fromisoformat(schedule["createdTime"])
        expected = list(itertools.islice(times_by_the_wall(start, ZoneInfo(zone), on_day, hour, minute), 5))
        assert [datetime.fromisoformat(time) for time in schedule["nextTimes"]] == expected, trigger

    single = datetime(2100, 1, 1, 9, tzinfo=ZoneInfo(zone))
    [time] = engineer.get(route(engineer.schedule(export, once(single))))["nextTimes"]
    assert datetime.fromisoformat(time) == single


def test_a_bad_trigger_is_refused_with_its_cause(admin, engineer, export):
    for trigger, cause in [
        (cron("0 0 0 * * *"), "five fields"),
        (cron("@daily", "Tokyo"), "time zone"),
        (cron("0 0 30 2 *"), "never"),
        ({"type": "or", "triggers": []}, "no trigger"),
        ({"type": "once", "time": "+262142-12-31T23:59:59Z"}, "1970 to 9999"),
        (
            {"type": "and", "triggers": [{"type": "time", "cronExpression": f"{m} * * * *"} for m in (0, 1)]},
            "not agree",
        ),
        ({"type": "newLogic", "datasetRid": export, "branchName": "master"}, "newLogic"),
    ]:
        with refused(400, saying=cause):
            engineer.schedule(export, trigger)
    with refused(404):
        engineer.schedule(export, updated(admin.dataset(admin.folder())))


def test_a_time_fires_at_its_instant(admin, engineer, export):
    soon = datetime.now(UTC) + timedelta(seconds=4)
    schedule = engineer.schedule(export, once(soon))
    assert engineer.finish(engineer.firings(schedule, 1)[0]["buildRid"])["filesWritten"] == 1
    let_the_scheduler_pass(admin)
    [run] = engineer.all(f"{route(schedule)}/runs")
    assert datetime.fromisoformat(run["createdTime"]) >= soon
    assert engineer.get(route(schedule))["nextTimes"] == []


def test_only_a_commit_on_master_is_an_update(admin, engineer, folder, dataset, export):
    other = engineer.dataset(engineer.folder(folder))
    both = engineer.schedule(export, {"type": "and", "triggers": [updated(dataset), updated(other)]})
    anywhere = engineer.schedule(export, updated(folder))
    engineer.post(f"datasets/{other}/transactions/{engineer.begin(other, 'APPEND')}/abort")
    engineer.post(f"datasets/{other}/branches", {"name": "draft"})
    engineer.commit(other, "SNAPSHOT", {}, branch="draft")
    let_the_scheduler_pass(admin)
    assert engineer.firings(anywhere) == []
    engineer.commit(other, "SNAPSHOT", {})
    let_the_scheduler_pass(admin)
    assert (kinds(engineer.firings(anywhere)), engineer.firings(both)) == (["submitted"], [])
    engineer.commit(dataset, "APPEND", {})
    assert kinds(engineer.firings(both, 1)) == ["submitted"]


def test_success_starts_what_follows_and_failure_stops_no_watching(
    admin, engineer, officer, folder, dataset, directory
):
    connection = engineer.connection(folder, directory.configuration)
    export = engineer.file_export(dataset, connection)
    first = engineer.schedule(export, updated(dataset))
    triggers = [
        {"type": "jobSucceeded", "datasetRid": export},
        {"type": "scheduleSucceeded", "scheduleRid": first},
    ]
    followers = [engineer.schedule(idle_export(admin, folder), trigger) for trigger in triggers]
    engineer.commit(dataset, "APPEND", {})
    engineer.finish(engineer.firings(first, 1)[0]["buildRid"], "FAILED")
    let_the_scheduler_pass(admin)
    assert [engineer.firings(follower) for follower in followers] == [[], []]
    officer.approve(connection)
    engineer.commit(dataset, "APPEND", {})
    assert [kinds(engineer.firings(follower, 1)) for follower in followers] == [["submitted"]] * 2


def test_overlap_is_skipped_and_an_update_during_a_run_is_not_lost(
    admin, engineer, dataset, postgres, connect
):
    stall = Stall(postgres)
    export = engineer.table_export(dataset, connect(postgres.configuration), mode="INCREMENTAL")
    schedule = engineer.schedule(export, updated(dataset))
    engineer.post(f"{route(schedule)}/run")
    stall.wait_for_a_load()
    for number in (2, 3):
        engineer.commit(dataset, "APPEND", {f"{number}.parquet": ids(number)})
        engineer.firings(schedule, number)
    stall.release()
    assert engineer.finish(engineer.firings(schedule, 4)[3]["buildRid"])["rowsWritten"] == 2
    let_the_scheduler_pass(admin)
    assert kinds(engineer.firings(schedule)) == ["submitted", *["PREVIOUS_BUILD_RUNNING"] * 2, "submitted"]
    assert postgres.column("SELECT id FROM t ORDER BY id") == [1, 2, 3]


@pytest.mark.parametrize("reason", ["PAUSED", "FLOW_ARCHIVED"])
def test_a_firing_that_is_held_back_is_recorded(reason, engineer, dataset, export, directory):
    flow = engineer.flow(export)
    schedule = engineer.schedule(flow, updated(dataset))
    holder, verb = (route(schedule), "pause") if reason == "PAUSED" else (f"flows/{flow}", "archive")
    engineer.post(f"{holder}/{verb}")
    engineer.commit(dataset, "APPEND", {})
    assert (kinds(engineer.firings(schedule, 1)), directory.files()) == ([reason], {})
    engineer.post(f"{holder}/un{verb}")
    assert engineer.finish(engineer.firings(schedule, 2)[1]["buildRid"])["filesWritten"] == 1


def test_downtime_and_many_schedulers_neither_lose_nor_repeat_a_firing(new_server, store):
    server = new_server(store, lease_seconds=600).start()
    admin = server.admin
    folder = admin.folder()
    export, dataset = idle_export(admin, folder), admin.dataset(folder)
    on_update = admin.schedule(export, updated(dataset))
    times = [datetime.now(UTC) + timedelta(seconds=seconds) for seconds in (4, 4.5, 5)]
    on_time = admin.schedule(export, {"type": "or", "triggers": [once(time) for time in times]})
    admin.commit(dataset, "SNAPSHOT", {})
    server.process.kill()
    wait_for(lambda: datetime.now(UTC) > times[-1], "the times to be missed")
    workers = [server.worker() for _ in range(2)]
    server.start()
    let_the_scheduler_pass(admin)
    assert all(worker.is_running() for worker in workers)
    server.restart()
    let_the_scheduler_pass(admin)
    assert [kinds(admin.firings(schedule)) for schedule in (on_time, on_update)] == [["submitted"]] * 2


@pytest.mark.parametrize("loss", ["role", "marking", "account"])
def test_a_schedule_whose_user_has_lost_access_is_denied(loss, admin, officer, directory):
    user, folder, marking = admin.user("scheduler"), admin.folder(), admin.marking(officer)
    admin.grant(folder, user.id, "editor")
    admin.share_marking(marking, user.id, "MEMBER")
    dataset, connection = admin.dataset(folder), admin.connection(folder, directory.configuration)
    admin.label(dataset, marking)
    officer.approve(connection, marking)
    export = admin.file_export(dataset, connection)
    schedule = user.schedule(export, updated(dataset))
    {
        "role": lambda: admin.grant(folder, user.id, "editor", change="remove"),
        "marking": lambda: admin.share_marking(marking, user.id, "MEMBER", change="remove"),
        "account": lambda: admin.delete(f"admin/users/{user.id}"),
    }[loss]()
    admin.commit(dataset, "SNAPSHOT", {"a": b"1"})
    [firing] = admin.firings(schedule, 1)
    error = admin.finish(firing["buildRid"], "FAILED")["error"] if "buildRid" in firing else firing
    assert error["errorName"] in ("ExportDenied", "PERMISSIONDENIED")
    assert (user.username in str(error), directory.files()) == (True, {})

    admin.put(route(schedule), schedule_of(export, updated(dataset)))
    admin.commit(dataset, "APPEND", {})
    assert admin.finish(admin.firings(schedule, 2)[1]["buildRid"])["filesWritten"] == 1


def test_no_one_borrows_the_rights_of_a_schedules_user(admin, engineer, folder, export, directory):
    """An editor of a flow cannot add a step that only the user of its schedule may run."""
    shared, other = admin.folder(), admin.user("other")
    for user in (engineer, other):
        admin.grant(shared, user.id, "editor")
    admin.grant(folder, other.id, "viewer")
    flow = engineer.flow(idle_export(admin, shared))
    engineer.schedule(flow)
    with refused(403):
        other.put(f"flows/{flow}", {"displayName": "flow", "stepRids": [export]})
    with refused(403):
        other.post("orchestration/schedules", schedule_of(export) | {"parentFolderRid": shared})


def test_schedules_that_would_trigger_each_other_for_ever_are_refused(
    admin, engineer, folder, dataset, export
):
    def after(schedule):
        return {"type": "scheduleSucceeded", "scheduleRid": schedule}

    with refused(400):
        engineer.schedule(export, {"type": "jobSucceeded", "datasetRid": export})
    first = engineer.schedule(export)
    second = engineer.schedule(idle_export(admin, folder), after(first))
    with refused(400):
        engineer.put(route(first), schedule_of(export, after(second)))

    def copy(source, output):
        body = {"sql": "SELECT * FROM t", "inputs": {"t": source}, "outputDatasetRid": output}
        return engineer.post("queries", {"displayName": f"to {output}", "placement": "REPLACE", **body})[
            "rid"
        ]

    other = engineer.dataset(folder)
    forth, back = copy(dataset, other), copy(other, dataset)
    with refused(400):
        engineer.schedule(forth, updated(folder))
    engineer.schedule(forth, updated(dataset))
    with refused(400):
        engineer.schedule(engineer.flow(back), updated(other))
    flow = engineer.flow(export)
    engineer.schedule(flow, updated(other))
    with refused(400):
        engineer.put(f"flows/{flow}", {"displayName": "flow", "stepRids": [export, back]})


def test_a_firing_for_one_who_lost_the_export_leaves_no_job_to_be_allowed_later(new_server):
    server = new_server().start("--workers", "0")
    admin = server.admin
    user, data, exports = admin.user("scheduler"), admin.folder(), admin.folder()
    for folder in (data, exports):
        admin.grant(folder, user.id, "editor")
    dataset = admin.dataset(data)
    connection = admin.connection(data, {"type": "directory", "path": "partner"})
    export = admin.file_export(dataset, connection)
    schedule = user.schedule(export, updated(dataset))
    admin.post(f"filesystem/resources/{export}/move", {"parentFolderRid": exports})
    admin.grant(exports, user.id, "editor", change="remove")
    admin.commit(dataset, "SNAPSHOT", {"a": b"1"})
    [firing] = admin.firings(schedule, 1)
    admin.approve(connection)
    server.worker()
    assert admin.finish(firing["buildRid"], "FAILED")["error"]["errorName"] == "ExportDenied"
    assert not (server.local_root / "partner").exists()
