import subprocess
import sys
import threading
from datetime import UTC

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.stored import START, evaluation, plain, run, write

from kaizen_core.records.base import replace
from kaizen_core.records.errors import KaizenError
from kaizen_core.records.patch import Event, Fix
from kaizen_core.records.trial import History, Score, ToolCall, Trial, Usage
from kaizen_core.store import Store, lookup
from kaizen_core.store.schema import COLUMNS

numbers = st.floats(allow_nan=False, allow_infinity=False)
statuses = st.sampled_from(["pass", "fail", "error", "skip"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | numbers | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
counts = st.integers(0, 2**31 - 1)
trials = st.builds(
    Trial,
    case_id=st.text(),
    status=statuses,
    repeat=counts,
    arm=st.sampled_from([None, "base", "candidate"]),
    tags=st.lists(st.text(), max_size=3),
    output=st.text(),
    output_is_json=st.booleans(),
    score=st.none() | numbers,
    checks=st.lists(
        st.builds(Score, st.text(), statuses, st.text(), st.none() | numbers, st.none() | numbers), max_size=2
    ),
    tool_calls=st.none() | st.lists(st.builds(ToolCall, st.text(), values, counts, st.none() | st.text()), max_size=2),
    detail=st.none() | st.text(),
    usage=st.lists(st.builds(Usage, st.just("agent"), st.text(), counts, counts, st.none() | numbers), max_size=2),
    seconds=numbers,
    started_at=st.none() | st.datetimes(timezones=st.just(UTC)),
    dirty=st.booleans(),
)


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(st.lists(trials, max_size=10))
@example([Trial("\0", "pass", output='\n\u2028"\\', tool_calls=[ToolCall("t", {"n": 10**30, "x": 1.0}, 1)])])
def test_any_trials_come_back_unchanged_from_journal_and_part(tmp_path_factory, made):
    store = Store(tmp_path_factory.mktemp("any") / ".kaizen")
    with store.journal(run(1)) as journal:
        for trial in made:
            journal.add(trial)
        assert list(store.trials("r1")) == made
    assert list(store.trials("r1")) == made


def test_every_field_of_a_trial_has_a_column():
    assert set(Trial.__struct_fields__) <= set(COLUMNS)
    for column, kind in {"checks": Score, "tool_calls": ToolCall, "usage": Usage}.items():
        assert all(f"{field} " in COLUMNS[column] for field in kind.__struct_fields__)


def test_a_missing_store_reads_as_empty_and_is_not_created(store):
    assert store.runs() == store.fixes() == list(store.trials()) == store.query("FROM coverage") == []
    assert (store.history(), store.live_runs(), store.answer_to("a"), store.prune(keep=1)) == ({}, set(), None, 0)
    store.compact()
    assert not store.folder.exists()


def test_a_run_becomes_one_part_that_git_ignores(store):
    write(store, run(1), Trial("a", "pass"))
    assert [path.suffix for path in store.folder.glob("*/0*")] == [".parquet"]
    subprocess.run(["git", "init", "-q"], cwd=store.folder.parent, check=True)
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=store.folder.parent)


@pytest.mark.parametrize("name", ["with space", 'it\'s "so"', "a[1]*?{x}", "café-日本", "format=9", "back\\slash"])
def test_any_folder_name_works(tmp_path, name):
    write(Store(tmp_path / "a1xy{x}" / ".kaizen"), run(1), Trial("neighbour", "pass"))
    store = Store(tmp_path / name / ".kaizen")
    write(store, run(1), Trial("a", "pass"))
    with store.journal(run(2)) as journal:
        journal.add(Trial("b", "pass"))
        assert store.query("SELECT case_id FROM trials ORDER BY seq") == [{"case_id": "a"}, {"case_id": "b"}]
    store.compact()
    assert plain(store, "SELECT case_id FROM trials ORDER BY seq") == [("a",), ("b",)]


def test_a_resumed_run_is_one_run_and_a_retry_replaces_its_error(store):
    write(store, run(1), Trial("a", "error"), Trial("a", "error", repeat=1), Trial("b", "fail"))
    write(store, run(2), Trial("a", "error"))
    ended = run(1, finished_at=START)
    write(store, run(1), Trial("a", "error", retry=True), Trial("a", "pass", retry=True), ended)
    assert store.runs() == [run(2), ended]
    assert [(o.case_id, o.repeat, o.status) for o in store.outcomes("r1")] == [
        ("a", 1, "error"),
        ("b", 0, "fail"),
        ("a", 0, "pass"),
    ]
    counted = plain(store, "SELECT run_id, passed, failed, errors, pass_rate FROM runs ORDER BY 1")
    assert counted == [("r1", 1, 1, 1, 0.5), ("r2", 0, 0, 1, None)]


def test_one_journal_may_hold_many_runs(store):
    write(store, run(1, "import"), Trial("a", "pass"), run(2, "import"), Trial("b", "fail"))
    assert plain(store, "SELECT run_id, passed, failed FROM runs ORDER BY 1") == [("r1", 1, 0), ("r2", 0, 1)]


def test_a_live_run_cannot_be_opened_twice(store):
    with store.journal(run(1)):
        assert store.live_runs() == {"r1"}
        with pytest.raises(KaizenError, match="still being written"):
            write(store, run(1))
    assert not store.live_runs()


def test_threads_share_a_journal_until_it_closes(store):
    with store.journal(run(1)) as journal:

        def add(name):
            for repeat in range(200):
                journal.add(Trial(name, "pass", repeat=repeat))

        threads = [threading.Thread(target=add, args=[name]) for name in "abcdefgh"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert plain(store, "SELECT count(DISTINCT (case_id, repeat)), count(DISTINCT seq) FROM trials") == [(1600, 1600)]
    with pytest.raises(KaizenError, match="has stopped"):
        add("late")


@pytest.mark.parametrize("stop", [KeyboardInterrupt, RuntimeError])
def test_a_stopped_run_keeps_its_trials(store, stop):
    with pytest.raises(stop), store.journal(run(1)) as journal:
        journal.add(Trial("a", "pass"))
        raise stop
    assert [o.case_id for o in store.outcomes("r1")] == ["a"]
    assert plain(store, "SELECT finished_at, passed FROM runs") == [(None, 1)]


def test_secrets_reach_no_file(store):
    key = "sk-ant-" + "A1" * 20
    with store.journal(run(1)) as journal:
        journal.add(Trial("a", "fail", log=f"key {key}", tool_calls=[ToolCall("t", {"key": key}, 1)]))
        journal.add(Event(START, "f", 1, "read", detail=key))
        assert key not in next(store.folder.glob("journals/*")).read_text()
    assert key not in str(plain(store, "FROM records"))
    assert next(store.trials()).log == "key [redacted]"


def test_trials_stream_in_order_across_batches(store, monkeypatch):
    monkeypatch.setattr(lookup, "_BATCH_BYTES", 7000)
    for number in (1, 2):
        write(store, run(number), *(Trial(f"{number}.{n}", "fail" if n % 2 else "pass") for n in range(5)))
    assert [trial.case_id for trial in store.trials("r1")] == ["1.0", "1.1", "1.2", "1.3", "1.4"]
    assert [trial.case_id for trial in store.trials(status="fail")] == ["2.3", "2.1", "1.3", "1.1"]


def test_the_last_trial_is_a_candidates_only_on_request(store):
    write(store, run(1), Trial("a", "pass"))
    write(store, run(2), Trial("a", "fail"))
    write(store, run(3, "evaluate"), Trial("a", "pass", arm="candidate"))
    found = [store.last_trial("a", **how).run_id for how in ({}, {"status": "pass"}, {"arm": "candidate"})]
    assert found == ["r2", "r1", "r3"]
    assert store.last_trial("b") is None


def test_a_baseline_belongs_to_a_clean_commit_and_a_definition(store):
    def at(case, status, **fields):
        return Trial(case, status, **{"commit": "c1", "case_hash": "h1", "baseline_key": "k", **fields})

    write(store, run(1, "baseline"), at("a", "fail"), at("b", "fail"), at("c", "pass"))
    write(store, run(2), at("a", "pass"), at("a", "fail", repeat=1), at("b", "pass", case_hash="h2"), at("c", "error"))
    write(store, run(3), at("a", "skip", dirty=True), at("b", "skip", commit="c2"), at("d", "error"))
    write(store, run(4, "rescore"), at("a", "skip", baseline_key=None))
    write(store, run(6, only_ids=["a::test"]), at("a", "skip", baseline_key=None))
    write(store, run(5, "evaluate"), at("a", "skip", arm="base", baseline_key=None))
    assert sorted((o.case_id, o.case_hash, o.status) for o in store.measured("c1")) == [
        ("a", "h1", "fail"),
        ("a", "h1", "pass"),
        ("b", "h1", "fail"),
        ("b", "h2", "pass"),
        ("c", "h1", "pass"),
        ("d", "h1", "error"),
    ]


def test_history_is_recent_and_leaves_out_candidates_edits_and_copies(store, monkeypatch):
    write(store, run(1), *[Trial("a", "fail")] * 5, *[Trial("a", "pass")] * 19, Trial("b", "pass", case_hash="h"))
    write(store, run(2), Trial("a", "fail", arm="base"), Trial("a", "fail", arm="candidate"), Trial("a", "error"))
    write(store, run(3), Trial("a", "fail", dirty=True))
    write(store, run(4, "rescore"), Trial("a", "fail", purpose="rescore"))
    assert store.history() == {("a", ""): History(19, 20), ("b", "h"): History(1, 1)}
    monkeypatch.setattr(lookup, "HISTORY_TICKS", 2)
    assert store.history() == {("a", ""): History(0, 1)}


def test_a_later_fix_supersedes_and_is_paid_for_once(store):
    first = Fix("rejected", ["a"], "cause", "abc", usage=[Usage("fixer", "m", 10, 1, 0.5)])
    second = replace(first, verdict="fix", attempt=2, evaluation=evaluation("e1"))
    published = replace(second, branch="kaizen/fix", pr_url="https://example.com/1")
    trial = Trial("a", "pass", usage=[Usage("judge", "m", 3, 4, None), Usage("judge", "m", 3, 4, 0.1)])
    write(store, run(1, "fix"), first, evaluation("e1"), second, published, trial)
    assert store.fixes("abc") == [published, first]
    assert store.fixes("other") == []
    assert store.evaluations() == [evaluation("e1")]
    assert store.usage("r1") == [Usage("fixer", "m", 20, 2, 1.0), Usage("judge", "m", 6, 8, None)]


def test_a_live_fixers_events_are_seen_and_the_first_answer_stands(store):
    events = [Event(START, "cause", 1, "read"), Event(START, "cause", 1, "approval", approval_id="../x")]
    with store.journal(run(1, "fix")) as journal:
        for event in events:
            journal.add(event)
        assert Store(store.folder).events() == events
        assert store.answer_to("../x") is None
        store.answer("../x", False)
        store.answer("../x", True)
        assert store.answer_to("../x") is False


def test_a_named_lock_makes_others_wait(store):
    order = []

    def second():
        with store.lock("fix"):
            order.append("second")

    with store.lock("fix"):
        thread = threading.Thread(target=second)
        thread.start()
        thread.join(0.1)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]


def test_heavy_libraries_stay_unloaded(store):
    code = """if True:
        import datetime, sys
        from kaizen_core.records.suite import Case, Gate
        from kaizen_core.records.trial import Run
        from kaizen_core.store import Store
        assert "duckdb" not in sys.modules
        store = Store(sys.argv[1])
        with store.journal(Run("r", "run", "s", datetime.datetime.now())):
            store.draw_control("r", [Case("a")], [], Gate())
        store.query("FROM runs"), store.history(), store.measured("c")
        assert not {"pandas", "numpy", "pyarrow"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code, store.folder], check=True)
