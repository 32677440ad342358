import itertools
import random
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest
from support.stored import DIE_AT_STEP, finish, plain, run, start, write

from kaizen_core.records.errors import KaizenError
from kaizen_core.records.trial import Trial
from kaizen_core.store import Store

IDS = "SELECT case_id FROM trials ORDER BY seq"

# Says each trial's id once it is stored.
WRITER = """
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        with store.journal(run(number)) as journal:
            for case in range(20):
                journal.add(Trial(f"{number}.{case}", "pass"))
                os.write(1, f"{number}.{case}\\n".encode())
        if number % 3 == 0:
            store.compact()
"""


def ids(store):
    return [row["case_id"] for row in store.query(IDS)]


def test_a_kill_before_each_rename_and_deletion_loses_and_doubles_nothing(store, tmp_path):
    write(store, run(1), Trial("old", "pass"))
    write(store, run(2), Trial("kept", "pass"))
    code = f"""{DIE_AT_STEP}
        write(store, run(3), Trial("new", "pass"))
        store.prune(keep=2)
    """
    seen = set()
    for step in itertools.count():
        copy = Store(shutil.copytree(store.folder, tmp_path / str(step) / ".kaizen"))
        with start(copy, code, step) as child:
            assert child.wait() in (0, -signal.SIGKILL)
        unrecovered = [case for (case,) in plain(copy, IDS)]
        seen.add(tuple(recovered := ids(copy)))
        assert unrecovered in (recovered, recovered[:-1])
        assert not list(copy.folder.glob("journals/*"))
        if not child.returncode:
            break
    assert seen == {("old", "kept", "new"), ("kept", "new")}


def test_kills_at_random_moments_lose_and_double_nothing(store):
    dice = random.Random(1)
    told = []
    for first in range(0, 6000, 1000):
        with start(store, WRITER, first, first + 1000) as child:
            told.append(child.stdout.readline().strip())
            time.sleep(dice.random() * 0.15)
            child.kill()
            told += child.stdout.read().split()
    stored = ids(store)
    assert set(told) <= set(stored)
    assert len(stored) == len(set(stored)) <= len(told) + 6


@pytest.mark.slow
def test_eight_writers_and_a_reader_share_a_store(store):
    writers = [start(store, WRITER, first, first + 3) for first in range(0, 24, 3)]
    seen = set()
    while any(writer.poll() is None for writer in writers):
        now = ids(store)
        assert len(now) == len(set(now)) and seen <= set(now)
        seen = set(now)
        time.sleep(0.1)
    told = [case for writer in writers for case in finish(writer).split()]
    assert sorted(ids(store)) == sorted(told) and len(told) == 480


def test_running_out_of_space_keeps_what_was_stored(store):
    write(store, run(0))
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        with store.journal(run(1)) as journal:
            journal.add(Trial("before", "pass"))
            try:
                journal.add(Trial("big", "pass", output="x" * 3000))
            except Outage as problem:
                print(problem)
            journal.add(Trial("after", "pass"))
        print(*(outcome.case_id for outcome in store.outcomes("r1")))
    """
    said = finish(start(store, code))
    assert "Free some space" in said and said.endswith("before after\n")
    assert ids(store) == ["before", "after"]


def test_a_read_only_store_is_read_with_its_dead_journal_and_refuses_a_run():
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder) / ".kaizen")
        write(store, run(1), Trial("sealed", "pass"))
        with pytest.raises(KeyboardInterrupt), store.journal(run(2)) as journal:
            journal.add(Trial("dead", "pass"))
            raise KeyboardInterrupt
        for path in (Path(folder), *Path(folder).rglob("*")):
            path.chmod(0o555)
        code = """
            import kaizen_core.store.reader, kaizen_core.store.upkeep
            if not os.getuid():
                os.setuid(65534)  # Permissions do not bind root.
            print(*(outcome.case_id for run_id in ("r1", "r2") for outcome in store.outcomes(run_id)))
            try:
                write(store, run(3))
            except KaizenError as problem:
                print(problem)
        """
        said = finish(start(store, code))
    assert said.startswith("sealed dead\n") and "a folder that you can write to" in said


def test_a_file_in_the_stores_place_is_named(store):
    store.folder.touch()
    for use in (store.runs, lambda: write(store, run(1))):
        with pytest.raises(KaizenError, match="must be a folder"):
            use()


@pytest.mark.slow
def test_large_outputs_do_not_pile_up_in_memory(store):
    code = """
        import psutil, threading, time
        peak = 0
        def watch():
            global peak
            while True:
                peak = max(peak, psutil.Process().memory_info().rss)
                time.sleep(0.005)
        threading.Thread(target=watch, daemon=True).start()
        for number in (1, 2):
            with store.journal(run(number)) as journal:
                for case in range(200):
                    journal.add(Trial(str(case), "pass", output=f"{number}{case:03}".ljust(10**6, "x")))
        store.compact()
        print(sum(len(trial.output) for trial in store.trials()), peak)
    """
    total, peak = map(int, finish(start(store, code)).split())
    assert total == 400 * 10**6
    assert peak < 400 * 10**6


def test_no_connection_draws_a_progress_bar_on_standard_output(store):
    code = """
        from kaizen_core.store.engine import connect
        with connect() as con:
            print(con.execute("SELECT current_setting('enable_progress_bar')").fetchall())
    """
    assert finish(start(store, code)) == "[(False,)]\n"


def test_one_output_may_be_larger_than_duckdbs_usual_line(store):
    write(store, run(1), Trial("a", "pass", output="x" * 40_000_000), Trial("b", "pass"))
    assert plain(store, "SELECT length(output) FROM trials ORDER BY seq") == [(40_000_000,), (0,)]
