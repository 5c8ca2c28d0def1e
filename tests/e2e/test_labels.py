"""Markings and organizations: who reads, how they are inherited, and who may shed them."""

import pytest

from tests.support import ids, refused


@pytest.fixture
def marking(admin, engineer):
    """`engineer` is a member and may apply it, but may not shed it."""
    made = admin.marking()
    admin.share_marking(made, engineer.id, "MEMBER", "USE")
    return made


@pytest.fixture
def reader(admin, folder):
    """A viewer of `folder` who holds no label."""
    user = admin.user("reader")
    admin.grant(folder, user.id, "viewer")
    return user


def reads(user, dataset, **params):
    status = user.send("GET", f"datasets/{dataset}/files/a/content", params=params).status_code
    assert status in (200, 403, 404)
    return status == 200


def derive(user, folder, *inputs, name=None):
    dataset = user.dataset(folder, name=name)
    user.commit(dataset, "SNAPSHOT", {"a": b"1"}, inputs)
    return dataset


def move(user, resource, folder):
    user.post(f"filesystem/resources/{resource}/move", {"parentFolderRid": folder})


def test_a_reader_needs_every_marking_and_one_organization_of_each_set(admin, folder, reader):
    first, second = admin.marking(), admin.marking()
    north, south, east = (admin.organization() for _ in range(3))
    inner = admin.folder(folder)
    dataset = derive(admin, inner)
    for resource, label in [
        (dataset, first),
        (inner, second),
        (dataset, north),
        (dataset, south),
        (inner, east),
    ]:
        admin.label(resource, label)

    def membership(label, change):
        kind = "organizations/{}/guestMembers" if label.startswith("ri.") else "markings/{}/markingMembers"
        admin.post(f"admin/{kind.format(label)}/{change}", {"principalIds": [reader.id]})

    enough = (first, second, south, east)
    for label in enough:
        membership(label, "add")
    assert reads(reader, dataset)
    for label in enough:
        membership(label, "remove")
        assert not reads(reader, dataset)
        membership(label, "add")


def test_a_home_organization_is_a_membership_but_no_role(admin, folder):
    organization, dataset = admin.organization(), derive(admin, folder)
    admin.label(dataset, organization)
    user = admin.user("local", organization=organization)
    assert not reads(user, dataset)
    admin.grant(dataset, user.id, "owner")
    assert reads(user, dataset)
    with refused(403):
        user.label(dataset, organization, change="remove")


def test_no_role_on_a_marking_implies_another_or_membership(admin, engineer, folder, reader):
    marking, dataset = admin.marking(), derive(engineer, folder)
    admin.share_marking(marking, engineer.id, "MEMBER", "ADMINISTER", "DECLASSIFY")
    with refused(403, saying="USE"):
        engineer.label(dataset, marking)
    admin.share_marking(marking, engineer.id, "USE")
    admin.share_marking(marking, engineer.id, "DECLASSIFY", change="remove")
    engineer.label(dataset, marking)
    with refused(403, saying="DECLASSIFY"):
        engineer.label(dataset, marking, change="remove")
    admin.share_marking(marking, reader.id, "ADMINISTER", "USE", "DECLASSIFY")
    assert not reads(reader, dataset)


def test_a_label_that_would_lock_out_its_applier_is_refused(admin, engineer, folder):
    marking, dataset = admin.marking(), derive(engineer, folder)
    admin.share_marking(marking, engineer.id, "USE")
    with refused((400, 403), saying="member"):
        engineer.label(dataset, marking)
    assert reads(engineer, dataset)


def test_lineage_is_frozen_and_todays_labels_apply_to_it(engineer, folder, reader, marking):
    sources = engineer.folder(folder)
    source = derive(engineer, sources)
    between = engineer.dataset(folder)
    old = engineer.commit(between, "SNAPSHOT", {"a": b"1"}, [source])
    earlier = derive(engineer, folder, between)
    engineer.post(f"datasets/{between}/branches", {"name": "kept", "transactionRid": old})
    engineer.commit(between, "APPEND", {"b": b"2"}, branch="kept")
    engineer.commit(between, "SNAPSHOT", {"a": b"clean"})
    later = derive(engineer, folder, between)
    assert reads(reader, earlier)

    engineer.label(sources, marking)
    assert [reads(reader, dataset) for dataset in (source, between, earlier, later)] == [
        False,
        True,
        False,
        True,
    ]
    for old_view in ({"endTransactionRid": old}, {"branchName": "kept"}):
        assert not reads(reader, between, **old_view)
        for route in ("files", "files/a", "getSchema", "readTable"):
            with refused((403, 404)):
                reader.get(f"datasets/{between}/{route}", **old_view)


def test_a_view_stays_marked_until_a_snapshot(engineer, folder, reader, marking):
    source, dataset = derive(engineer, folder), derive(engineer, folder)
    engineer.label(source, marking)
    engineer.commit(dataset, "APPEND", {"b": b"2"}, [source])
    engineer.commit(dataset, "DELETE", ["b"])
    assert not reads(reader, dataset)
    engineer.commit(dataset, "SNAPSHOT", {"a": b"1"}, [dataset])
    assert not reads(reader, dataset)
    engineer.commit(dataset, "SNAPSHOT", {"a": b"1"})
    assert reads(reader, dataset)


def test_a_schema_keeps_the_labels_of_the_view_that_it_was_put_on(engineer, auditor, folder, reader, marking):
    source = derive(engineer, folder)
    dataset = derive(engineer, folder, source)
    engineer.label(source, marking)

    def put(*names):
        fields = [{"name": name, "type": "STRING", "nullable": True} for name in names]
        body = {"schema": {"fieldSchemaList": fields}, "dataframeReader": "CSV"}
        return engineer.put(f"datasets/{dataset}/putSchema", body)["versionId"]

    old = put("id", "diagnosis")
    clean = engineer.commit(dataset, "SNAPSHOT", {"a": b"id\n1\n"})
    engineer.post(f"datasets/{dataset}/branches", {"name": "copy", "transactionRid": clean})
    assert reads(reader, dataset)
    for route in ("getSchema", "readTable"):
        for branch in ("master", "copy"):
            with refused(403, saying="earlier view"):
                reader.get(f"datasets/{dataset}/{route}", branchName=branch)
    with refused(403, saying="earlier view"):
        reader.post("queries/preview", {"sql": "SELECT * FROM t", "inputs": {"t": dataset}})
    engineer.grant(folder, reader.id, "editor")
    with refused(403, saying="earlier view"):
        reader.table_export(dataset, reader.connection(folder, {"type": "sqlite", "path": "names.db"}))
    assert all("diagnosis" in str(user.get(f"datasets/{dataset}/getSchema")) for user in (engineer, auditor))

    put("id")
    assert reader.get(f"datasets/{dataset}/readTable") == b"id\n1\n"
    with refused(403, saying="earlier view"):
        reader.get(f"datasets/{dataset}/getSchema", versionId=old)


def test_a_path_names_the_folders_above_only_to_those_whom_their_labels_admit(
    admin, engineer, folder, marking
):
    above, guest = engineer.folder(folder, "merger"), admin.user("guest")
    dataset = engineer.dataset(above)
    engineer.grant(dataset, guest.id, "viewer")
    path = guest.get(f"filesystem/resources/{dataset}")["path"]
    assert "/merger/" in path
    assert guest.get("filesystem/resources/getByPath", path=path)["rid"] == dataset
    engineer.label(above, marking)
    assert "merger" not in str(guest.all("filesystem/resources"))
    with refused(404):
        guest.get(f"filesystem/resources/{dataset}")


def test_an_input_is_pinned_when_the_transaction_opens(engineer, folder, reader, marking):
    source = derive(engineer, folder)
    engineer.label(source, marking)
    between, dataset = derive(engineer, folder, source), derive(engineer, folder)
    transaction = engineer.begin(dataset, "SNAPSHOT", [between])
    engineer.upload(dataset, "a", b"marked", transactionRid=transaction)
    with refused((400, 403, 404)):
        reader.download(dataset, "a", endTransactionRid=transaction)
    engineer.commit(between, "SNAPSHOT", {"a": b"clean"})
    engineer.post(f"datasets/{dataset}/transactions/{transaction}/commit")
    assert not reads(reader, dataset)


def test_an_input_must_be_seen(admin, engineer, folder):
    with refused(404):
        derive(engineer, folder, derive(admin, admin.folder()))


def test_only_a_declassifier_moves_a_resource_out_from_under_a_label(
    admin, engineer, auditor, folder, reader, marking
):
    marked = engineer.folder(folder)
    engineer.label(marked, marking)
    inner = engineer.folder(marked)
    dataset = derive(engineer, inner)
    for resource in (dataset, inner):
        with refused(403, saying="DECLASSIFY"):
            move(engineer, resource, folder)
    move(engineer, dataset, marked)
    assert not reads(reader, dataset)
    admin.share_marking(marking, engineer.id, "DECLASSIFY")
    move(engineer, dataset, folder)
    assert reads(reader, dataset)
    [event] = auditor.get(
        "audit/events",
        resource=dataset,
        category="managementMarkings",
        newestFirst=True,
        result="SUCCESS",
        pageSize=1,
    )["data"]
    assert marking in event["resources"]


def test_a_move_cannot_widen_a_set_of_organizations(admin, engineer, folder):
    north, south = admin.organization(), admin.organization()
    admin.post(f"admin/organizations/{north}/guestMembers/add", {"principalIds": [engineer.id]})
    narrow, wide = admin.folder(folder), admin.folder(folder)
    for resource, label in ((narrow, north), (wide, north), (wide, south)):
        admin.label(resource, label)
    with refused(403):
        move(engineer, derive(engineer, narrow), wide)


def test_a_folder_cannot_go_inside_itself(engineer, folder):
    outer = engineer.folder(folder)
    for parent in (outer, engineer.folder(outer)):
        with refused((400, 409)):
            move(engineer, outer, parent)


def test_adding_an_organization_to_a_set_sheds_the_others(admin, engineer, folder):
    theirs, own, dataset = admin.organization(), admin.organization(engineer), derive(engineer, folder)
    admin.post(f"admin/organizations/{theirs}/guestMembers/add", {"principalIds": [engineer.id]})
    admin.label(dataset, theirs)
    with refused(403, saying="DECLASSIFY"):
        engineer.label(dataset, own)
    admin.label(dataset, own)


def test_a_label_is_not_shed_through_the_route_of_the_other_kind(admin, engineer, folder):
    theirs, own, dataset = admin.organization(), admin.organization(engineer), derive(engineer, folder)
    admin.post(f"admin/organizations/{theirs}/guestMembers/add", {"principalIds": [engineer.id]})
    admin.label(dataset, theirs)
    with refused((400, 403, 404)):
        engineer.post(f"filesystem/resources/{dataset}/addMarkings", {"markingIds": [own]})


def test_marked_data_is_in_no_list_of_those_who_lack_the_marking(
    engineer, folder, reader, marking, directory, connect, admin, officer
):
    admin.share_marking(marking, officer.id, "DECLASSIFY")
    source = derive(engineer, folder, name="secret-source")
    derived = engineer.dataset(folder)
    engineer.commit(derived, "SNAPSHOT", {"secret-file": b"1"}, [source])
    export = engineer.file_export(derived, connect(directory.configuration, marking))
    engineer.label(source, marking)
    job = engineer.run(export)
    replies = [
        reader.send("GET", route).text
        for route in (
            f"filesystem/folders/{folder}/children",
            "filesystem/resources",
            "exports",
            f"exports/{export}",
            f"exports/{export}/status",
            f"exports/{export}/builds",
            "orchestration/builds",
            f"orchestration/builds/{job['buildRid']}/report",
            f"deliveries/{job['rid']}/files",
            f"datasets/{derived}",
        )
    ]
    assert "secret" not in str([*replies, reader.send("POST", f"exports/{export}/plan").text])


def test_a_hidden_source_is_redacted_in_plans_and_reports(
    admin, engineer, auditor, folder, marking, directory, connect
):
    hidden = admin.folder(name=f"secret-{marking}")
    source = derive(admin, hidden, name="secret-source")
    admin.label(hidden, marking)
    dataset = derive(admin, folder, source, name="shown")
    export = engineer.file_export(dataset, connect(directory.configuration))
    job = engineer.run(export, "FAILED")
    [denial] = job["error"]["parameters"]["denials"]
    assert [hop.get("name") for hop in denial["path"]] == ["shown", None, None]
    told = [job, engineer.post(f"exports/{export}/plan"), engineer.get(f"exports/{export}/status")]
    told += [engineer.get(f"filesystem/resources/{dataset}/{r}") for r in ("labels", "getAccessRequirements")]
    assert [text for text in ("secret", source, hidden) if text in str(told)] == []
    assert "secret-source" in str(auditor.report(job["buildRid"]))


def test_a_value_in_an_error_is_shown_to_readers_alone(server, engineer, auditor, folder, postgres, connect):
    postgres.sql("CREATE TABLE t (id bigint CHECK (id < 0))")
    dataset = engineer.dataset(folder, {"a.parquet": ids(86753098675309)})
    export = engineer.table_export(dataset, connect(postgres.configuration))
    job = engineer.run(export, "FAILED")
    assert "86753098675309" in str(job["error"])
    told = [auditor.report(job["buildRid"]), auditor.get(f"exports/{export}/status"), server.log()]
    told += [auditor.all("audit/events", resource=export), auditor.all("deliveries", exportRid=export)]
    assert "86753098675309" not in str(told)
