"""A short run of `make chaos`, and proof that its checker can fail."""

from contextlib import ExitStack

import pytest

from tests.chaos.checker import exactly_once
from tests.chaos.storm import Storm
from tests.chaos.workload import ROWS, Batches


def test_the_promises_hold_through_forty_faults(tmp_path):
    with ExitStack() as cleanup:
        storm = Storm(tmp_path, cleanup, seed=1)
        storm.run(faults=40, seconds=300)
    assert storm.violations == []
    assert storm.figures["commits acknowledged"] > 1
    assert storm.figures["publishes acknowledged"] > 0


@pytest.mark.parametrize(
    ("found", "wrong"),
    [
        ([], "lost"),
        ([*range(ROWS), 0], "twice"),
        (range(ROWS + 1), "in part"),
        (range(3 * ROWS), "never sent"),
    ],
)
def test_the_checker_sees_each_kind_of_wrong(found, wrong):
    [violation] = exactly_once("t", found, Batches(begun=2, acknowledged={0}))
    assert wrong in violation
