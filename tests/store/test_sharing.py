"""Stores that exchange runs through a folder, and through a real S3 server."""

import os
import shutil
import signal
from datetime import UTC, datetime, timedelta

import duckdb
import psutil
import pytest
from support.places import Relay, S3Place, exchange
from support.project import wait_for
from support.stored import DIE_AT_STEP, START, finish, plain, run, start, write

from kaizen_core.records.base import replace
from kaizen_core.records.errors import KaizenError, Outage
from kaizen_core.records.patch import Fix
from kaizen_core.records.trial import Trial
from kaizen_core.store import Store
from kaizen_core.store.sharing import Place, pieces, remote

IDS = "SELECT case_id FROM trials ORDER BY case_id"


@pytest.fixture
def machine(tmp_path):
    return lambda name, config="kaizen.yaml": Store(tmp_path / name / ".kaizen", config)


def ended(number, kind="run", **fields):
    return run(number, kind, finished_at=START, **fields)


def add(store, *numbers):
    for number in numbers:
        write(store, ended(number), Trial(f"c{number}", "pass"))


def sync(store, place, **options):
    result = exchange(store, place.address).sync(**options)
    assert result.warnings == []
    return result.sent, result.received


def ids(store):
    found = [row["case_id"] for row in store.query(IDS)]
    assert not found or [case_id for (case_id,) in plain(store, IDS)] == found
    return found


def test_runs_go_both_ways_whole_and_once(machine, place):
    one, other = machine("one"), machine("other")
    write(one, ended(1), Trial("c1", "fail", output="it's \0 ünïcode", tags=["a"]))
    add(other, 2)
    assert [sync(each, place) for each in (one, other, one, other)] == [(1, 0), (1, 1), (0, 1), (0, 0)]
    assert list(one.trials()) == list(other.trials()) and one.runs() == other.runs()
    assert ids(one) == ["c1", "c2"]
    assert (one.received_runs(), other.received_runs()) == ({"r2"}, {"r1"})


@pytest.mark.slow
def test_machines_may_compact_and_prune_differently(machine, place):
    one, other, fresh = machine("one"), machine("other"), machine("fresh")
    add(one, 1, 2)
    sync(one, place)
    add(other, 3)
    sync(other, place)
    add(other, 4)
    add(one, 5)
    for each in (one, other):
        each.compact()
    assert [sync(each, place) for each in (one, other, one)] == [(1, 1), (1, 1), (0, 1)]
    assert one.remove(["r1", "r3"]) == 2
    one.compact()
    assert [sync(each, place) for each in (one, other, fresh)] == [(0, 0), (0, 0), (0, 5)]
    assert ids(one) == ["c2", "c4", "c5"]
    assert ids(other) == ids(fresh) == ["c1", "c2", "c3", "c4", "c5"]
    (one.folder / "shared" / "pruned.json").unlink()
    assert sync(one, place) == (0, 2) and ids(one) == ids(other)


@pytest.mark.slow
def test_a_shared_prune_is_not_undone_by_a_machine_that_has_the_runs(machine, place):
    one, other, fresh = machine("one"), machine("other"), machine("fresh")
    write(one, ended(1), Trial("c1", "pass"))
    add(one, 2)
    sync(one, place)
    sync(other, place)
    sync(one, place, prune=["r1"])
    write(other, ended(1), Trial("later", "pass"))
    assert [sync(each, place) for each in (other, one, fresh)] == [(0, 0), (0, 0), (0, 1)]
    assert ids(fresh) == ["c2"] and ids(other) == ["c1", "c2", "later"]
    assert place.run_ids() == ["r2"]


def test_a_run_waits_until_it_ends_and_its_later_records_follow(machine, folder_place):
    one, other = machine("one"), machine("other")
    write(one, run(1), Trial("a", "pass"))
    assert exchange(one, folder_place.address).sync().unfinished == 1
    fix = Fix("fix", ["a"], "cause", "base")
    with one.journal(run(1)) as journal:
        for record in (Trial("b", "pass"), fix, ended(1)):
            journal.add(record)
        assert sync(one, folder_place) == (0, 0)
    assert (sync(one, folder_place), sync(other, folder_place)) == ((1, 0), (0, 1))
    write(other, run(1), replace(fix, pr_url="https://example.com/pull/1"), ended(1))
    assert (sync(other, folder_place), sync(one, folder_place)) == ((1, 0), (0, 1))
    for each in (one, other):
        assert ids(each) == ["a", "b"] and each.runs() == [ended(1)]
        assert [stored.pr_url for stored in each.fixes()] == ["https://example.com/pull/1"]
    assert one.received_runs() == set()


@pytest.mark.slow
def test_a_wrong_clock_does_not_change_the_order(machine, folder_place):
    one, other = machine("one"), machine("other")
    for store, number in ((one, 900), (other, -900), (one, 5), (other, 1)):
        sync(store, folder_place)
        add(store, number)
        sync(store, folder_place)
    sync(one, folder_place)
    assert [each.run_id for each in one.runs()] == ["r1", "r5", "r-900", "r900"]


@pytest.mark.slow
def test_imports_are_shared_trace_by_trace(machine, folder_place):
    """One journal holds many imported runs, and two machines give a trace the same run."""
    one, other, fresh = machine("one"), machine("other"), machine("fresh")
    a, b, c = (Trial(name, "pass", purpose="import") for name in "abc")
    write(one, ended(1, "import"), a, ended(2, "import"), c)
    write(other, ended(1, "import"), a, b)
    sync(one, folder_place)
    one.remove(["r2"])
    for each in (other, one, fresh):
        sync(each, folder_place)
    assert ids(one) == ["a", "b"] and ids(other) == ids(fresh) == ["a", "b", "c"]
    (one.folder / "shared" / "pruned.json").unlink()
    sync(one, folder_place)
    assert ids(one) == ["a", "b", "c"] and len(one.runs()) == 2


@pytest.mark.slow
def test_two_copies_of_a_format_1_store_are_one_history(released, tmp_path, machine, folder_place):
    copy = Store(shutil.copytree(released.folder, tmp_path / "copy" / ".kaizen"))
    parts = sorted(copy.folder.glob("parts/*.parquet"))
    assert len(parts) > 1
    first, last = parts[0].name.split("-")[0], parts[-1].name.split("-")[1]
    merged = copy.folder / "parts" / f"{first}-{last}-9.parquet"  # As 0.1.0 would have merged them.
    duckdb.read_parquet(list(map(str, parts)), union_by_name=True).to_parquet(str(merged))
    finished = "SELECT run_id, seq, output FROM trials JOIN (SELECT run_id, finished_at FROM runs) USING (run_id)"
    finished += " WHERE finished_at IS NOT NULL ORDER BY ALL"
    before, fresh = released.query(finished), machine("fresh")
    assert sync(released, folder_place)[0] > 1
    assert sync(copy, folder_place) == sync(released, folder_place) == (0, 0)
    sync(fresh, folder_place)
    assert before and fresh.query(finished) == copy.query(finished) == before
    assert len(fresh.runs()) == len(released.runs()) - 1  # One was killed.


def test_another_suite_files_runs_stay_here(machine, folder_place):
    add(machine("one"), 1)
    add(machine("one", "private.yaml"), 2)
    assert sync(machine("one"), folder_place) == (1, 0) and folder_place.run_ids() == ["r1"]


def test_the_places_files_are_merged_and_a_large_history_goes_in_batches(machine, place, monkeypatch):
    monkeypatch.setattr(remote, "MAX_SMALL_FILES", 3)
    monkeypatch.setattr(pieces, "BATCH_BYTES", 1)
    one, fresh = machine("one"), machine("fresh")
    add(one, 1, 2, 3)
    sync(one, place)
    assert len(place.names()) == 3
    one.remove(["r1"])
    add(one, 4)
    sync(one, place)
    assert len(place.names()) == 1 and place.run_ids() == ["r1", "r2", "r3", "r4"]
    assert sync(fresh, place) == (0, 4)


def test_a_merge_that_stops_before_deleting_doubles_nothing(machine, folder_place, monkeypatch):
    def refuse(self, names):
        if names:
            raise Outage("Refused.")

    monkeypatch.setattr(remote, "MAX_SMALL_FILES", 1)
    monkeypatch.setattr(pieces, "BATCH_BYTES", 1)
    one, fresh = machine("one"), machine("fresh")
    add(one, 1, 2, 3)
    with monkeypatch.context() as patch:
        patch.setattr(Place, "delete", refuse)
        for store in (one, fresh):
            assert "not merged" in exchange(store, folder_place.address).sync().warnings[0]
    assert len(folder_place.names()) == 4 and ids(fresh) == ["c1", "c2", "c3"]
    assert sync(machine("third"), folder_place) == (0, 3) and len(folder_place.names()) == 1


def test_partial_damaged_and_foreign_files(machine, folder_place):
    one, fresh = machine("one"), machine("fresh")
    add(one, 1)
    sync(one, folder_place)
    [file] = folder_place.path.glob("*.parquet")
    sound = file.read_bytes()
    (folder_place.path / "notes.txt").write_text("Not Kaizen's.")
    file.write_bytes(sound[:99] + bytes([sound[99] ^ 1]) + sound[100:])
    assert f"{file} is damaged" in exchange(fresh, folder_place.address).sync().warnings[0] and ids(fresh) == []
    file.write_bytes(sound[:100])
    assert sync(fresh, folder_place) == (0, 0)
    assert sync(one, folder_place) == (1, 0) and file.exists()
    os.utime(file, (0, (datetime.now(UTC) - timedelta(days=2)).timestamp()))
    assert sync(fresh, folder_place) == (0, 1)
    assert not file.exists() and (folder_place.path / "notes.txt").exists()
    (folder_place.path / "0-a.1-00000000.v3.parquet").touch()
    with pytest.raises(KaizenError, match="Upgrade Kaizen"):
        sync(one, folder_place)


WRITER = """
        from support.places import exchange
        from kaizen_core.store.sharing import remote
        remote.MAX_SMALL_FILES = 2
        store.config = "kaizen.yaml"
"""


@pytest.mark.slow
def test_eight_writers_at_once(machine, place):
    """Each merges the place's files at every chance, and compacts and prunes its own."""
    code = """
        for n in range(4):
            number = 10 * int(sys.argv[2]) + n
            write(store, run(number, finished_at=datetime.now(UTC)), Trial(f"c{number}", "pass"))
            assert not exchange(store, sys.argv[1]).sync().warnings
            store.compact() if n % 2 else store.remove([f"r{number}"])
    """
    stores = [machine(f"m{n}") for n in range(1, 9)]
    for child in [start(store, WRITER + code, place.address, n) for n, store in enumerate(stores, 1)]:
        finish(child)
    everything = [f"c{n}{k}" for n in range(1, 9) for k in range(4)]
    assert sync(machine("fresh"), place) == (0, 32) and ids(machine("fresh")) == everything
    for n, store in enumerate(stores, 1):
        assert sync(store, place)[0] == 0
        assert ids(store) == [name for name in everything if name not in (f"c{n}0", f"c{n}2")]
    assert len(place.names()) < 32


@pytest.mark.slow
def test_a_kill_at_each_local_step_of_receiving(machine, folder_place):
    add(machine("one"), 1, 2)
    sync(machine("one"), folder_place)
    for step in range(99):
        store = machine(f"m{step}")
        child = start(
            store, DIE_AT_STEP + WRITER + "        exchange(store, sys.argv[2]).sync()", step, folder_place.address
        )
        child.communicate()
        assert ids(store) in ([], ["c1", "c2"])
        assert sync(store, folder_place)[0] == 0 and ids(store) == ["c1", "c2"]
        assert store.received_runs() == {"r1", "r2"}
        if child.returncode == 0:
            break
        assert child.returncode == -signal.SIGKILL
    assert step >= 3


@pytest.mark.services
@pytest.mark.parametrize("megabytes", [2, 24], ids=["one request", "many parts"])
def test_a_kill_in_mid_upload(machine, s3, megabytes):
    one, fresh, place = machine("one"), machine("fresh"), S3Place(s3)
    add(one, 1)
    sync(one, place)
    write(one, ended(2), *(Trial("c2", "pass", repeat=n, output=os.urandom(1 << 20).hex()) for n in range(megabytes)))
    with Relay(s3.port, stall_after=megabytes << 19) as relay:
        child = start(one, WRITER + "        exchange(store, sys.argv[1]).sync()", place.through(relay.port))
        wait_for(relay.stalled.is_set, 120)
        for process in (psutil.Process(child.pid), *psutil.Process(child.pid).children()):
            process.kill()
        child.communicate()
    assert sync(fresh, place) == (0, 1)
    assert [sync(each, place) for each in (one, fresh, one)] == [(1, 0), (0, 1), (0, 0)]
    assert ids(fresh) == ["c1", *["c2"] * megabytes]


@pytest.mark.services
def test_a_machine_that_may_only_read_still_receives(machine, s3, monkeypatch):
    one, reader, place = machine("one"), machine("reader"), S3Place(s3)
    add(one, 1)
    sync(one, place)
    add(reader, 2)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "reader")
    with pytest.raises(Outage, match="ACCESS_DENIED"):
        sync(reader, place)
    assert ids(reader) == ["c1", "c2"]
