"""What a name in a form or a link leads to, and what a page keeps from those without a marking."""

from tests.support.console import Reader


def test_a_folder_named_after_an_id_does_not_take_its_place(
    server, admin, engineer, folder, directory, connect
):
    dataset = engineer.dataset(folder, {"a": b"a"})
    job = engineer.run(engineer.file_export(dataset, connect(directory.configuration)))
    engineer.folder(folder, dataset)
    assert (
        job["rid"]
        in Reader(server.url, admin).http.get("/deliveries", params={"datasetRid:resource": dataset}).text
    )


def test_an_ambiguous_output_is_refused_and_makes_no_dataset(server, admin, folder):
    name = folder[-12:]
    for _ in range(2):
        admin.dataset(admin.folder(folder), name=name)
    fields = {
        "displayName": "q",
        "sql": "SELECT 1",
        "inputs:json": "{}",
        "placement": "REPLACE",
        "_output": name,
    }
    assert "Several things" in Reader(server.url, admin).post("/queries", fields).text
    assert len(admin.all("filesystem/resources", name=name)) == 2


def test_an_import_keeps_the_columns_of_a_marked_dataset(server, admin, engineer, folder, directory):
    dataset = admin.dataset(folder)
    made = admin.file_import(
        admin.connection(folder, directory.configuration), dataset, schema="diagnosis:STRING"
    )
    admin.label(dataset, admin.marking())
    pages = [Reader(server.url, user).http.get(f"/imports/{made}") for user in (admin, engineer)]
    assert [(page.status_code, "diagnosis" in page.text) for page in pages] == [(200, True), (200, False)]
