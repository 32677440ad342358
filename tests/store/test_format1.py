"""A store of format 1 opens whole. What it should hold is read with that release's own `views.sql`."""

import contextlib
import fcntl
import itertools
import shutil
import signal
from pathlib import Path

import duckdb
import pytest
from support.project import Project
from support.stored import DIE_AT_STEP, plain, run, start, write

from kaizen_core import api
from kaizen_core.records.errors import KaizenError
from kaizen_core.records.trial import Trial
from kaizen_core.store import Store, upkeep

FIXTURE = Path(__file__).parent / "fixtures" / "format-1"
HELPDESK = Path(__file__).parents[2] / "examples" / "helpdesk"
VIEWS = ("runs", "trials", "checks", "tool_calls", "evaluations", "fixes", "events", "coverage")


@pytest.fixture(scope="module")
def as_released(tmp_path_factory):
    """For each view, a query of the columns that it had, and the rows that the query gave."""
    folder = tmp_path_factory.mktemp("released")
    shutil.copytree(FIXTURE, folder / ".kaizen")
    with contextlib.chdir(folder), duckdb.connect() as con:
        con.execute(f"SET TimeZone = 'UTC'; {(FIXTURE / 'views.sql').read_text()}")
        found = {}
        for view in VIEWS:
            # Each check gained a field, and the view `checks` compares the others.
            columns = ", ".join(row[0] for row in con.execute(f"DESCRIBE {view}").fetchall() if row[0] != "checks")
            # The last run is in a journal, which that `views.sql` does not read.
            sql = f"SELECT t::VARCHAR FROM (SELECT {columns} FROM {view} WHERE coalesce(seq, 0) < 37e9) t ORDER BY 1"
            found[sql] = con.execute(sql).fetchall()
    assert sum(map(len, found.values())) > 2000
    return found


def counts(store):
    found = (store.runs(), list(store.trials()), store.evaluations(), store.fixes(), store.events())
    return [len(records) for records in (*found, store.query("FROM coverage"))]


def test_it_opens_and_takes_new_runs(released):
    assert counts(released) == [28, 1263, 6, 1, 2, 37]
    write(released, run(1), Trial("new", "pass"))
    released.compact()
    assert counts(released) == [29, 1264, 6, 1, 2, 37]
    assert released.runs(1) == [run(1)]


@pytest.mark.slow
@pytest.mark.parametrize("migrated", [True, False])
def test_every_column_keeps_its_values(released, as_released, monkeypatch, migrated):
    if not migrated:  # As where the store is read-only.
        monkeypatch.setattr(upkeep, "is_untidy", lambda layout: False)
    with released.reader() as reader:
        assert {sql: reader.rows(sql) for sql in as_released} == as_released
    assert all(".v2." in path.name for path in released.folder.glob("*/0*")) == migrated
    by_time = released.query("SELECT run_id FROM runs ORDER BY started_at DESC")
    assert [each.run_id for each in released.runs()] == [row["run_id"] for row in by_time]


def test_new_columns_say_what_is_known(released):
    rows = released.query("SELECT DISTINCT arm, variant, purpose, baseline_key FROM trials ORDER BY ALL")
    assert [tuple(row.values()) for row in rows] == [
        ("base", "default", "gate", None),
        ("candidate", "patch", "gate", None),
        (None, "default", "run", None),
    ]


@pytest.mark.slow
def test_a_kill_at_each_step_of_the_migration_loses_and_doubles_nothing(tmp_path):
    code = f"""{DIE_AT_STEP}
        store.runs()
    """
    trials = "SELECT count(*), count(DISTINCT seq) FROM trials"
    for step in itertools.count():
        # Three files are enough, and each one adds two steps.
        folder = shutil.copytree(
            FIXTURE, tmp_path / str(step) / ".kaizen", ignore=shutil.ignore_patterns("0000003[0-6]*", "0000002[7-9]*")
        )
        store = Store(folder)
        [(sealed, _)] = plain(store, trials)
        in_journal = next(folder.glob("journals/*")).read_text().count('"record":"trial"')
        with start(store, code, step) as child:
            assert child.wait() in (0, -signal.SIGKILL)
        assert plain(store, trials) in ([(sealed,) * 2], [(sealed + in_journal,) * 2])
        # The release that wrote it must refuse it, or it could merge parts that have been migrated.
        assert not list(folder.glob("parts/*.v2.*")) or "format 2" in (folder / "views.sql").read_text()
        assert len(list(store.trials())) == sealed + in_journal
        assert plain(store, trials) == [(sealed + in_journal,) * 2]
        assert len(list(folder.glob("*/0*"))) == 3
        if not child.returncode:
            break
    assert step == 8


def test_it_is_not_migrated_under_an_older_release_that_is_writing(released):
    with next(released.folder.glob("journals/*")).open() as journal:
        fcntl.flock(journal, fcntl.LOCK_EX)
        assert len(released.runs()) == 28
        with pytest.raises(KaizenError, match="An older Kaizen is writing"):
            write(released, run(1))
    assert (released.folder / "views.sql").read_bytes() == (FIXTURE / "views.sql").read_bytes()


def test_a_damaged_part_is_kept_and_migrated_once_it_is_restored(released, caplog):
    part = released.folder / "parts" / "00000026-00000026-0.parquet"
    sound = part.read_bytes()
    part.write_bytes(sound[:-100])
    assert len(list(released.trials())) < 1263 and f"{part} is damaged" in caplog.text
    part.write_bytes(sound)
    assert len(list(released.trials())) == 1263 and not part.exists()


@pytest.mark.slow
def test_old_runs_are_compared_with_new_ones_case_by_case(tmp_path):
    project = Project(tmp_path)
    shutil.copytree(HELPDESK, project.path, dirs_exist_ok=True)
    shutil.copytree(FIXTURE, project.path / ".kaizen")
    config = project.path / "kaizen.yaml"
    old = next(each for each in api.runs(config) if each.kind == "run" and each.finished_at)
    api.run(config)
    comparison = api.compare(old.run_id, "latest", config)
    assert (comparison.table.total, comparison.left_out) == (37, {})
    with api.browse.open_project(config) as shown:
        assert api.browse.compare(shown, old.run_id, api.runs(config)[0].run_id) == comparison
    project.edit("cases.jsonl", '"expect"', '"timeout": 9, "expect"')
    api.run(config)
    assert set(api.compare(old.run_id, "latest", config).left_out.values()) == {"changed"}
