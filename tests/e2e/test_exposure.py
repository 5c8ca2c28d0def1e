"""The gate, the exposure report and what-if agree with a simple reference, in random installations."""

import random
from dataclasses import dataclass

import pytest

from tests.support import Directory, ids

STEPS = 70


@dataclass
class Left:
    """A delivery or, with no connection, a download by the reader."""

    key: str
    sources: frozenset
    labels_then: set
    connection: str | None


class World:
    """Each change is made twice: in Outgate, and in plain sets."""

    def __init__(self, seed, server, admin, engineer, officer, folder):
        self.random, self.engineer, self.officer, self.root = random.Random(seed), engineer, officer, folder
        self.labels = [admin.marking(engineer, officer) for _ in range(3)]
        self.labels += [admin.organization(engineer, officer) for _ in range(2)]
        self.reader, self.held = admin.user("reader"), {self.labels[0], self.labels[3]}
        admin.grant(folder, self.reader.id, "viewer")
        admin.share_marking(self.labels[0], self.reader.id, "MEMBER")
        admin.post(
            f"admin/organizations/{self.labels[3]}/guestMembers/add", {"principalIds": [self.reader.id]}
        )
        self.parent, self.folders, self.applied, self.left = {}, [folder], set(), []
        # For each dataset: those that its present view was made from, itself included.
        self.made_from = {}
        self.listed = {
            engineer.connection(folder, Directory(server.local_root).configuration): None for _ in range(2)
        }
        self.exports = {}
        for _ in range(3):
            self.add_folder()
        for _ in range(4):
            self.add_dataset()

    def around(self, sources):
        """With all their folders."""
        return set(sources) | {
            it for source in sources if source in self.parent for it in self.around([self.parent[source]])
        }

    def carried(self, sources, applied=None):
        reach = self.around(sources)
        return {(resource, label) for resource, label in applied or self.applied if resource in reach}

    def allows(self, sources, connection, applied=None, listed=None):
        carried, exportable = self.carried(sources, applied), (listed or self.listed).get(connection)
        if connection:
            return exportable is not None and {label for _, label in carried} <= exportable
        met_sets = {resource for resource, label in carried if label.startswith("ri.") and label in self.held}
        return all(
            resource in met_sets if label.startswith("ri.") else label in self.held
            for resource, label in carried
        )

    def add_folder(self):
        parent = self.random.choice(self.folders)
        self.folders.append(self.engineer.folder(parent))
        self.parent[self.folders[-1]] = parent

    def add_dataset(self):
        parent = self.random.choice(self.folders)
        dataset = self.engineer.dataset(parent, {"a": b"1"})
        self.parent[dataset], self.made_from[dataset] = parent, frozenset([dataset])
        for connection in self.listed:
            self.exports[self.engineer.file_export(dataset, connection, prefix=dataset)] = (
                dataset,
                connection,
            )

    def commit(self):
        dataset, kind = self.random.choice(list(self.made_from)), self.random.choice(["SNAPSHOT", "UPDATE"])
        inputs = self.random.sample(list(self.made_from), self.random.randrange(3))
        self.engineer.commit(dataset, kind, {"a": b"2"}, inputs)
        kept = self.made_from[dataset] if kind == "UPDATE" else {dataset}
        self.made_from[dataset] = frozenset(kept).union(*(self.made_from[it] for it in inputs))

    def move(self):
        dataset, folder = self.random.choice(list(self.made_from)), self.random.choice(self.folders)
        self.engineer.post(f"filesystem/resources/{dataset}/move", {"parentFolderRid": folder})
        self.parent[dataset] = folder

    def label(self):
        if len(self.applied) > 3:
            pair = self.random.choice(
                [(r, label) for r in self.parent for label in self.labels if (r, label) in self.applied]
            )
            self.engineer.label(*pair, change="remove")
            self.applied.remove(pair)
        pair = (self.random.choice(list(self.parent)), self.random.choice(self.labels))
        self.check_what_if({"resourceRid": pair[0], "labelId": pair[1]}, applied=self.applied | {pair})
        self.engineer.label(*pair)
        self.applied.add(pair)

    def approve(self):
        connection = self.random.choice(list(self.listed))
        label = self.random.choice([None, *self.labels])
        without = self.listed[connection] - {label} if label and self.listed[connection] is not None else None
        self.check_what_if(
            {"connectionRid": connection, "labelId": label}, listed=self.listed | {connection: without}
        )
        labels, enabled = (
            self.random.sample(self.labels, self.random.randint(2, 5)),
            self.random.random() < 0.9,
        )
        self.officer.approve(connection, *labels, enabled=enabled)
        self.listed[connection] = set(labels) if enabled else None

    def note(self, key, dataset, connection):
        sources = self.made_from[dataset]
        self.left.insert(0, Left(key, sources, {label for _, label in self.carried(sources)}, connection))

    def export(self):
        export, (dataset, connection) = self.random.choice(list(self.exports.items()))
        self.engineer.post(f"exports/{export}/reset")
        is_allowed = self.allows(self.made_from[dataset], connection)
        decision = self.engineer.run(export, "SUCCEEDED" if is_allowed else "FAILED")["decision"]
        carried = {label for _, label in self.carried(self.made_from[dataset])}
        assert (decision["allowed"], {it["label"]["id"] for it in decision["labels"]}) == (
            is_allowed,
            carried,
        )
        if is_allowed:
            self.note(decision["id"], dataset, connection)

    def download(self):
        dataset = self.random.choice(list(self.made_from))
        reply = self.reader.send("GET", f"datasets/{dataset}/files/a/content")
        assert reply.is_success == self.allows(self.made_from[dataset], None)
        if reply.is_success:
            self.note(self.report(datasetRid=dataset)[0], dataset, None)

    def report(self, **filters):
        return [found["decision"]["id"] for found in self.officer.all("deliveries", pageSize=7, **filters)]

    def check_what_if(self, question, **after):
        def stops(sources, connection):
            return self.allows(sources, connection) and not self.allows(sources, connection, **after)

        found = self.officer.post("whatIf", question)
        stopped = {export for export, (data, to) in self.exports.items() if stops(self.made_from[data], to)}
        assert {export["rid"] for export in found["exports"]} == stopped
        fallen = [left.key for left in self.left if stops(left.sources, left.connection)]
        assert [delivery["decision"]["id"] for delivery in found["deliveries"]] == fallen

    def check_exposure(self):
        def keys(is_wanted):
            return [left.key for left in self.left if is_wanted(left)]

        refused = keys(lambda left: not self.allows(left.sources, left.connection))
        assert self.report(datasetRid=self.root, outOfPolicy=True) == refused
        for label in self.labels:
            today = {left.key for left in self.left if label in {it for _, it in self.carried(left.sources)}}
            assert self.report(markingId=label) == [
                left.key for left in self.left if left.key in today or label in left.labels_then
            ]
        for source in self.parent:
            assert self.report(datasetRid=source) == [
                it.key for it in self.left if source in self.around(it.sources)
            ]
        for connection in self.listed:
            assert self.report(connectionRid=connection) == [
                it.key for it in self.left if it.connection == connection
            ]
        return refused


@pytest.mark.parametrize("seed", range(4))
def test_the_gate_and_the_exposure_agree_with_the_reference(seed, new_server):
    server = new_server(lease_seconds=15).start()
    admin = server.admin
    engineer, folder = admin.user("engineer"), admin.folder()
    admin.grant(folder, engineer.id, "owner")
    world, refused = World(seed, server, admin, engineer, admin, folder), set()
    weights = {
        "add_folder": 1,
        "add_dataset": 1,
        "commit": 5,
        "move": 1,
        "label": 3,
        "approve": 3,
        "export": 7,
        "download": 3,
    }
    for step in range(1, STEPS + 1):
        [name] = world.random.choices(list(weights), list(weights.values()))
        getattr(world, name)()
        if step % 14 == 0:
            refused.update(world.check_exposure())
    # Whatever the seed, the comparison must have met both answers.
    assert len(world.check_exposure()) < len(world.left)
    for _ in range(20):
        if not refused:
            world.label()
            world.approve()
            refused.update(world.check_exposure())
    assert refused


def test_every_kind_of_download_and_an_upload_are_found_through_lineage(
    admin, engineer, officer, folder, connect, bucket
):
    source, dataset, connection = (
        engineer.dataset(folder),
        engineer.dataset(folder),
        connect(bucket.configuration),
    )
    engineer.commit(dataset, "SNAPSHOT", {"a.parquet": ids(1)}, [source])
    engineer.download(dataset, "a.parquet")
    engineer.table(dataset)
    engineer.post("queries/preview", {"sql": "SELECT * FROM t", "inputs": {"t": dataset}})
    engineer.apply_change(
        engineer.preview_change(connection, "upload", datasetRid=dataset, files=[{"source": "a.parquet"}])
    )
    engineer.get(f"connectivity/connections/{connection}/objects/a.parquet/content")
    found = officer.all("deliveries", datasetRid=source)
    assert [(way["kind"], way["target"]) for way in reversed(found)] == [
        ("download", "a.parquet"),
        ("download", "readTableDataset"),
        ("download", "previewQuery"),
        ("objects", "a.parquet"),
        ("download", "a.parquet"),
    ]

    # An owner learns how much would be affected, and the deliveries stay with those who oversee.
    foreseen = engineer.post("whatIf", {"resourceRid": source, "labelId": admin.marking()})
    assert (foreseen["deliveryCount"], foreseen["deliveries"]) == (5, [])
