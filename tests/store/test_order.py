"""The order of runs does not depend on any machine's clock."""

from datetime import UTC, datetime, timedelta

import pytest
from support.stored import plain, run, write

from kaizen_core import browse
from kaizen_core.records.base import replace
from kaizen_core.records.trial import Trial

NOW = datetime.now(UTC)


def fill(store, *hours_ago):
    for number, hours in enumerate(hours_ago):
        at = NOW - timedelta(hours=hours)
        write(store, replace(run(number), started_at=at, finished_at=at), Trial("a", "pass"))


def names(store):
    return [each.run_id for each in store.runs()]


@pytest.mark.parametrize("hours_ago", [(3, -2, 1), (3, 2, 100_000), (-100_000, 2, 1)])
def test_a_wrong_clock_changes_neither_the_order_nor_what_prune_keeps(store, hours_ago):
    fill(store, *hours_ago)
    assert names(store) == ["r2", "r1", "r0"]
    assert plain(store, "SELECT run_id FROM runs ORDER BY position") == [("r0",), ("r1",), ("r2",)]
    with browse.open_project(store.folder.parent / "kaizen.yaml", name="suite") as project:
        assert [point.run.run_id for point in browse.trend(project, 10)] == ["r0", "r1", "r2"]
    store.prune(keep=1)
    assert names(store) == ["r2"]


def test_pruning_by_date_spares_a_new_run_whose_clock_was_behind(store):
    fill(store, 50, -1000, 49, 2, 100_000)
    assert store.prune(before=NOW - timedelta(hours=24)) == 2
    assert names(store) == ["r4", "r3", "r1"]


def test_an_imported_run_takes_its_place_by_its_time(store):
    write(store, run(1))
    write(store, run(3))
    write(store, run(2, "import"), run(9999, "import"))
    write(store, run(4))
    assert names(store) == ["r4", "r9999", "r3", "r2", "r1"]
