from kaizen_core.fixer.groups import fingerprint, group, hide
from kaizen_core.records.suite import Case
from kaizen_core.records.trial import Score, Trial


def raised(name, reason, *tags):
    return Trial(name, "fail", reason, tags=list(tags))


def wrong(name, check, *tags):
    return Trial(name, "fail", f"{check}: {name} was wrong", tags=list(tags), checks=[Score(check, "fail")])


def test_failures_are_grouped_by_cause_largest_first():
    failures = [
        wrong("tone", "judge", "refunds"),
        wrong("amount-1", "contains", "refunds"),
        wrong("amount-2", "contains", "refunds"),
        wrong("hours", "contains", "opening"),
        raised("a", "KeyError: 'id' (agent.py:12 in find)", "refunds"),
        raised("b", "KeyError: 'name' (agent.py:14 in find)", "opening"),
        raised("c", "KeyError: 'id' (agent.py:12 in find)"),
        raised("c", "KeyError: 'id' (agent.py:12 in find)"),
        raised("d", "KeyError: 'id' (agent.py:40 in reply)"),
        raised("lint", "The command exited with code 1"),
        raised("build", "The command exited with code 1"),
        raised("slow", "timed out after 60 s"),
        raised("slower", "timed out after 90 s", "refunds"),
        raised("t1", "assert 1 == 2 (test_a.py:3 in t1)", "test_a.py"),
        raised("t2", "AssertionError: no (test_a.py:9 in t2)", "test_a.py"),
    ]
    names = [" ".join(trial.case_id for trial in cause) for cause in group(failures)]
    assert names == ["a b c", "amount-1 amount-2", "slow slower", "t1 t2", "tone", "hours", "d", "lint", "build"]


def test_a_fingerprint_survives_moved_lines_new_messages_and_order():
    first = [raised("a", "KeyError: 'id' (agent.py:12 in find)")]
    later = [raised(name, "KeyError: 'x' (agent.py:90 in find)") for name in "ba"]
    assert fingerprint(first) == fingerprint(later) != fingerprint([raised("a", "KeyError: 'id' (agent.py:12 in f)")])
    a, b = wrong("a", "equals"), wrong("b", "equals")
    assert fingerprint([a, b]) == fingerprint([b, wrong("a", "judge")]) != fingerprint([a])


def test_a_third_of_the_agent_cases_are_hidden():
    def hidden(names, **keys):
        return hide([wrong(name, "equals") for name in names], {name: Case(name, **keys) for name in names})

    assert [len(hidden("abcdefg"[:size])) for size in (1, 2, 3, 5, 7)] == [0, 0, 1, 1, 2]
    assert hidden("abcdef") == hidden("fedcba")
    assert hidden("abcdef", command=["pytest"]) == []
    assert hidden("abc", depends_on=["a", "b"]) == ["c"]
