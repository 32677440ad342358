"""What the pages are given, on stores that are written by hand."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from support.stored import START, evaluation, run, write

from kaizen_core import api, browse
from kaizen_core.records.base import replace
from kaizen_core.records.errors import KaizenError
from kaizen_core.records.optimization import Optimization
from kaizen_core.records.patch import Event, Fix
from kaizen_core.records.suite import Case, Gate
from kaizen_core.records.trial import Trial, Usage
from kaizen_core.store import Store

STATUS = {"+": "pass", "-": "fail", "?": "error", ".": "skip"}


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / ".kaizen")


def opened(store):
    return browse.open_project(store.folder.parent / "kaizen.yaml", name="suite")


def whole(number, **fields):
    return run(number, **{"commit": f"c{number}", "finished_at": START, **fields})


def standings(store, **options):
    with opened(store) as project:
        return {row.case_id: row.standing for row in browse.case_grid(project, 30, 100, **options).rows}


def suite_of(store, *ids):
    """Write a suite file, and return its cases' hashes."""
    config = store.folder.parent / "kaizen.yaml"
    cases = [{"id": name, "input": "x", "expect": {"equals": "x"}} for name in ids]
    config.write_text(json.dumps({"name": "suite", "agent": {"module": "m", "method": "f"}, "cases": cases}))
    return {case.id: case.hash for case in api.check(config).cases}


def test_a_trend_marks_changes_and_leaves_out_the_gate_and_partial_runs(store):
    def trial(status, name="a", **fields):
        return Trial(name, status, **{"prompt_hash": "p1", "usage": [Usage("agent", "m", 1, 1, 0.25)], **fields})

    write(store, whole(1), trial("pass", tools_hash="t1", tags=["x"]), trial("error", "b"))
    write(store, whole(2, commit="c1"), trial("fail"), trial("pass", arm="candidate", usage=[]))
    write(store, run(3, "evaluate", commit="c2"), trial("fail", arm="base"))
    write(store, whole(4, commit="c2"), trial("pass", tools_hash="t1", prompt_hash="p2"))
    write(store, whole(5, commit="c2"), trial("pass", tools_hash="t2", prompt_hash="p2", tags=["y"]))
    write(store, run(6), trial("fail"))
    write(store, whole(7, only_ids=["a"]), trial("fail"))
    with opened(store) as project:
        assert [
            (p.run.run_id, p.tally.passed, p.tally.failed, p.tally.errors, p.cost, p.changed)
            for p in browse.trend(project, 10)
        ] == [
            ("r1", 1, 0, 1, 0.5, []),
            ("r2", 0, 1, 0, 0.25, ["cases"]),
            ("r4", 1, 0, 0, 0.25, ["commit", "prompt"]),
            ("r5", 1, 0, 0, 0.25, ["tools"]),
        ]
        assert [point.run.run_id for point in browse.trend(project, 2)] == ["r4", "r5"]
        assert [(point.tally.passed, point.tally.errors) for point in browse.trend(project, 10, "x")] == [(1, 0)]
        assert [(row.tag, list(row.tallies)) for row in browse.tag_rows(project, 10)] == [("y", ["r5"])]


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
        write(store, whole(n), *(Trial(case, STATUS[story[n]], commit=f"c{n}") for case, story in stories.items()))
    assert list(standings(store).items()) == [(name, name) for name in stories]
    with opened(store) as project:
        assert browse.case_grid(project, 10, 1, "FAIL").standings == {"newly failing": 1, "failing": 1}
        assert browse.last_run_of(project, "newly failing") == "r4"
        assert browse.case_trials(project, "repaired", "r2").last_pass.run_id == "r0"
        assert browse.case_trials(project, "failing", "r4").last_pass is None


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("+ + + - + + + + + + + - -", "newly failing"),
        ("++++ --- ++++++ -----", "newly failing"),
        ("+-", "flaky"),
    ],
)
def test_a_break_is_told_from_flakiness(store, story, expected):
    """Each sign is a run, and each space a new commit."""
    signs = [(f"c{commit}", sign) for commit, signs in enumerate(story.split()) for sign in signs]
    for n, (commit, sign) in enumerate(signs):
        write(store, whole(n, commit=commit), Trial("a", STATUS[sign], commit=commit))
    assert standings(store) == {"a": expected}


def test_many_runs_of_one_case_do_not_hide_the_others(store):
    write(store, whole(0), Trial("a", "pass"), Trial("b", "fail"))
    for n in range(1, 33):
        write(store, whole(n, only_ids=["a"]), Trial("a", "pass"))
    with opened(store) as project:
        rows = browse.case_grid(project, 30, 10).rows
    assert [(row.case_id, row.standing, "r0" in row.cells) for row in rows] == [
        ("b", "failing", True),
        ("a", "stable", True),
    ]


def test_the_cases_are_the_suites_as_it_is_now(store):
    hashes = suite_of(store, "kept", "edited", "added")
    old = {"kept": hashes["kept"], "edited": "before", "deleted": "gone"}
    write(store, whole(1), *(Trial(name, "pass", case_hash=value) for name, value in old.items()))
    store.draw_control("r1", [Case(name) for name in old], list(old), Gate())
    assert standings(store) == {"added": "not run", "edited": "not run", "kept": "stable"}
    with opened(store) as project:
        rotation = browse.rotation(project, 10, 10, 10)
    assert (rotation.covered, rotation.cases, rotation.waiting[0][0].case_id) == (2, 3, "added")


def test_the_longest_wait_comes_first_with_its_turns(store):
    cases = [Case("a", tags=["x"]), Case("b", tags=["x"]), Case("c")]
    for run_id, treated in (("r1", ["a"]), ("r2", ["b"]), ("r3", ["b"])):
        store.draw_control(run_id, cases, treated, Gate(control_fraction=0, control_seconds=0))
    with opened(store) as project:
        found = browse.rotation(project, 1, 2, 5)
    turns = [(wait.case_id, parts) for wait, parts in found.waiting]
    assert turns == [("c", [None, None, None]), ("a", ["treatment", None, None])]
    assert found.by_tag == {"": {None: 1}}
    assert (found.cases, found.covered, found.in_latest, found.longest_wait) == (3, 2, 1, 3)


def test_a_fixers_evaluation_is_listed_as_its_attempt_ended(store):
    first, last, other = (evaluation(name, gained=["a"]) for name in ("before shrinking", "last", "other"))
    overfitted = Fix("fix", ["a"], "one", "abc", evaluation=last, overfitted=True, overfit_reason="it quotes a case")
    refused = Fix("rejected", ["b"], "two", "abc", evaluation=other, reason="It repairs only other cases.")
    write(store, run(1, "fix"), first, last, overfitted, other, refused)
    with opened(store) as project:
        rows = browse.evaluations(project)
        assert [(row.evaluation_id, row.outcome) for row in rows] == [("other", "rejected"), ("last", "overfitted")]
        summaries = [browse.evaluation(project, row.evaluation_id).summary for row in rows]
        listed = project.reader.dicts(browse.examples()["Patches that the gate judged"].replace("evaluated_at,", ""))
    assert [row["outcome"] for row in listed] == ["rejected", "overfitted"]
    assert summaries[0] == "Rejected: b" and summaries[1].startswith("Not proven: this patch may be overfitted")


def test_a_fix_whose_branch_was_overwritten_is_superseded(store):
    old, new = (Fix("fix", ["a"], "cause", "abc", tree=tree, branch="kaizen/fix/a") for tree in ("old", "new"))
    write(store, run(1, "fix"), old)
    write(store, run(2, "fix"), new)
    with opened(store) as project:
        assert [browse.attempt(project, row).whereabouts.superseded_by for row in browse.attempts(project)] == [
            None,
            new,
        ]


def test_only_a_live_fixers_last_step_can_be_waiting(store):
    asks = [Event(START, cause, 1, "approval", approval_id=cause) for cause in ("moved on", "judged", "waiting")]
    with store.journal(run(1, "fix")) as journal:
        for record in (*asks, Event(START, "moved on", 1, "say"), Fix("rejected", ["a"], "judged", "abc")):
            journal.add(record)
        with opened(store) as project:
            assert browse.waiting_approvals(project) == asks[2:]
            assert [row.outcome for row in browse.attempts(project)] == ["working", "rejected", "working"]
    with opened(store) as project:
        assert browse.waiting_approvals(project) == []
        assert [row.outcome for row in browse.attempts(project)] == ["stopped", "rejected", "stopped"]


def test_an_answer_that_comes_second_is_told_so(store):
    request = Event(START, "cause", 1, "approval", "a.py", "", "one", datetime.now(UTC) + timedelta(hours=1))
    assert browse.answer(store, request, True) is None
    assert browse.answer(store, request, False).endswith("a.py had already been approved.")
    expired = replace(request, approval_id="two", deadline=START.replace(year=2000))
    store.answer("two", False)
    assert browse.answer(store, expired, True).endswith("run out of time.")
    assert (store.answer_to("one"), store.answer_to("two")) == (True, False)


def test_a_search_that_has_not_ended_is_live_or_cut_short(store):
    with store.journal(run(1, "optimize")) as journal:
        journal.add(Optimization("r1", "abc", None, "model", 100, "pass", 0.05, ["a"], ["b"]))
        journal.add(Trial("a", "fail", arm="base", purpose="optimize"))
        with opened(store) as project:
            found = browse.optimization(project, "r1")
        assert (found.is_live, found.result.trials, found.result.stopped) == (True, 1, None)
    with opened(store) as project:
        result = browse.optimization(project, "r1").result
    assert api.reports.optimization_report(result).summary.startswith(
        "It was cut short. Use `kaizen optimize --resume`"
    )


def test_the_version_follows_runs_and_the_suite_and_only_if_live_each_trial(store):
    config = store.folder.parent / "kaizen.yaml"

    def versions():
        return browse.version(config, live=False), browse.version(config, live=True)

    empty = versions()
    with store.journal(run(1)) as journal:
        started = versions()
        journal.add(Trial("a", "pass"))
        working = versions()
    ended = versions()
    assert empty[0] != started[0] == working[0] != ended[0] and started[1] != working[1]
    assert versions() == ended
    suite_of(store, "a")
    assert versions()[0] != ended[0]


@pytest.mark.parametrize(("sql", "said"), [(" -- Nothing.", "is empty"), ("DROP VIEW runs", "SELECT statement.$")])
def test_a_refused_query_is_told_only_what_is_wrong_with_it(store, sql, said):
    with pytest.raises(KaizenError, match=said):
        store.query(sql)
