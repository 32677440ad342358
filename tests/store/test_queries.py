from support.stored import START, run, write

from kaizen_core.records.patch import Event, Fix
from kaizen_core.records.suite import Case, Gate
from kaizen_core.records.trends import Cell
from kaizen_core.records.trial import Trial, Usage
from kaizen_core.store import queries

STATUS = {"+": "pass", "-": "fail", "?": "error", ".": "skip"}


def test_a_trend_marks_changes_and_leaves_out_the_gate_and_partial_runs(store):
    def trial(status, **fields):
        return Trial("a", status, **{"prompt_hash": "p1", "usage": [Usage("agent", "m", 1, 1, 0.25)], **fields})

    write(store, run(1, commit="c1", finished_at=START), trial("pass", tools_hash="t1", tags=["x"]), trial("error"))
    write(store, run(2, commit="c1", finished_at=START), trial("fail"), trial("pass", arm="candidate"))
    write(store, run(3, "evaluate", commit="c2"), trial("fail", arm="base"))
    write(store, run(4, commit="c2", finished_at=START), trial("pass", tools_hash="t1", prompt_hash="p2"))
    write(store, run(5, commit="c2", finished_at=START), trial("pass", tools_hash="t2", prompt_hash="p2"))
    write(store, run(6), trial("fail"))
    write(store, run(7, finished_at=START, only_ids=["a"]), trial("fail"))
    with store.reader() as reader:
        assert [
            (p.run_id, p.passed, p.failed, p.errors, p.cost, p.changed) for p in queries.trend(reader, "suite")
        ] == [
            ("r1", 1, 0, 1, 0.5, []),
            ("r2", 0, 1, 0, 0.25, []),
            ("r4", 1, 0, 0, 0.25, ["commit", "prompt"]),
            ("r5", 1, 0, 0, 0.25, ["tools"]),
        ]
        assert [point.run_id for point in queries.trend(reader, "suite", runs=2)] == ["r4", "r5"]
        assert [(point.passed, point.errors) for point in queries.trend(reader, "suite", tag="x")] == [(1, 0)]
        assert queries.by_tag(reader, "suite", 10) == {"x": [Cell("r1", 1, 0, 0)]}


def test_cases_that_need_a_look_come_first(store):
    stories = {
        "newly failing": "++?--",
        "flaky": "+-+-+",
        "failing": "-----",
        "errors": "++++?",
        "repaired": "+--++",
        "stable": "+?+++",
        "skipped": ".....",
    }
    for n in range(5):
        write(store, run(n, commit=f"c{n}"), *(Trial(case, STATUS[story[n]]) for case, story in stories.items()))
    with store.reader() as reader:
        grid = queries.case_grid(reader, "suite", 10, 10)
        assert [(row.case_id, row.standing) for row in grid.rows] == [(name, name) for name in stories]
        assert queries.case_grid(reader, "suite", 10, 1, "FAIL").standings == {"newly failing": 1, "failing": 1}
        assert queries.trial_to_show(reader, "newly failing", None).run_id == "r4"
        assert queries.last_pass(reader, "repaired", "r2").run_id == "r0"
        assert queries.last_pass(reader, "failing", "r4") is None


def test_a_rare_slip_does_not_hide_a_break(store):
    for n, sign in enumerate("+++-+++++++--"):
        write(store, run(n, commit=f"c{n}"), Trial("a", STATUS[sign]))
    with store.reader() as reader:
        assert queries.case_grid(reader, "suite", 20, 10).standings == {"newly failing": 1}


def test_the_longest_wait_comes_first_with_its_turns(store):
    cases = [Case("a", tags=["x"]), Case("b", tags=["x"]), Case("c")]
    for run_id, treated in (("r1", ["a"]), ("r2", ["b"]), ("r3", ["b"])):
        store.draw_control(run_id, cases, treated, Gate(control_fraction=0, control_seconds=0))
    with store.reader() as reader:
        assert [(row["case_id"], row["splits"]) for row in queries.longest_waiting(reader, 2, 5)] == [
            ("c", [None, None, None]),
            ("a", ["treatment", None, None]),
        ]
        assert queries.rotation_by_tag(reader, 1) == [{"tag": "", "waited": 3, "cases": 1, "never": 1}]
        assert queries.rotation_totals(reader) == {"cases": 3, "covered": 2, "latest": 1, "longest_wait": 3}


def test_one_change_with_no_new_commit_is_flaky(store):
    write(store, run(1, commit="c"), Trial("a", "pass"))
    write(store, run(2, commit="c"), Trial("a", "fail"))
    with store.reader() as reader:
        assert queries.case_grid(reader, "suite", 10, 10).standings == {"flaky": 1}


def test_only_a_live_fixers_last_step_can_be_waiting(store):
    asks = [Event(START, cause, 1, "approval", approval_id=cause) for cause in ("moved on", "judged", "waiting")]
    write(store, run(1, "fix"), *asks, Event(START, "moved on", 1, "say"), Fix("rejected", ["a"], "judged", "abc"))
    with store.reader() as reader:
        assert queries.waiting_approvals(reader, ["r1"]) == asks[2:]
        assert queries.waiting_approvals(reader, []) == []
        listed = [(attempt.fingerprint, attempt.verdict) for attempt in queries.attempts(reader)]
        assert listed == [("judged", "rejected"), ("moved on", None), ("waiting", None)]
