import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest
from support.stored import plain, run, write

from kaizen_core.records.suite import Case, Gate
from kaizen_core.records.trial import Trial
from kaizen_core.store.control import draw

FIFTH = Gate(control_seconds=0)


def suite(**sizes):
    return [Case(f"{tag}{n}", tags=[] if tag == "u" else [tag]) for tag, size in sizes.items() for n in range(size)]


def test_each_stratum_gives_its_fraction_rounded_up():
    drawn = draw(duckdb.connect(), suite(a=15, b=11, c=1, u=5, t=3), ["t0", "t1", "t2"], FIFTH, "seed")
    assert Counter(case[0] for case in drawn) == {"a": 3, "b": 3, "c": 1, "u": 1}


def test_the_seed_breaks_ties():
    first, again, other = (draw(duckdb.connect(), suite(a=100), [], FIFTH, seed) for seed in "xxy")
    assert first == again != other


@pytest.mark.parametrize(("fraction", "size"), [(0, 0), (1, 7)])
def test_the_fraction_may_be_none_or_all(fraction, size):
    gate = Gate(control_fraction=fraction, control_seconds=0)
    assert len(draw(duckdb.connect(), suite(a=7), [], gate, "seed")) == size


@pytest.mark.parametrize(("seconds", "size"), [(0.01, 20), (25, 6), (None, 4)])
def test_a_cheap_suite_is_checked_whole_and_a_costly_one_is_not(store, seconds, size):
    cases = suite(a=20)
    write(store, run(1), *(Trial(case.id, "pass", seconds=seconds) for case in cases[:15] if seconds))
    assert len(store.draw_control("r2", cases, [], Gate(control_seconds=60))) == size


def test_every_case_is_covered_within_five_as_the_suite_and_the_treatment_change(store):
    dice = random.Random(3)
    cases, waited = [], Counter()
    for turn in range(14):
        cases += [Case(f"{turn}.{n}", tags=dice.sample("abc", dice.randrange(3))) for n in range(8 if turn else 30)]
        # The most recently covered cases are treated, which shrinks the quota and shortens no queue.
        treatment = [case.id for case in cases if case.id in waited and not waited[case.id]][: dice.randrange(30)]
        covered = {*store.draw_control(f"r{turn}", cases, treatment, FIFTH), *treatment}
        waited = Counter({case.id: 0 if case.id in covered else waited[case.id] + 1 for case in cases})
        assert max(waited.values()) < 5
    assert {row["case_id"]: row["waited"] for row in store.query("FROM coverage")} == waited


def test_evaluations_at_the_same_time_take_turns(store):
    cases = suite(a=20, b=10)
    with ThreadPoolExecutor(5) as pool:
        samples = list(pool.map(lambda n: store.draw_control(f"r{n}", cases, [], FIFTH), range(5)))
    assert sorted(case for sample in samples for case in sample) == sorted(case.id for case in cases)


def test_a_draw_may_leave_recording_for_later(store):
    cases = suite(a=5)
    assert len(store.draw_control("r1", cases, [], FIFTH, record=False)) == 1
    assert store.query("FROM coverage") == []
    store.cover("r1", cases[:4], "control")
    for _ in range(2):
        store.cover("r1", cases[4:], "waiting")
    assert store.query("SELECT case_id, waited FROM coverage WHERE waited > 0") == [{"case_id": "a4", "waited": 1}]
    assert store.draw_control("r2", cases, [], FIFTH) == ["a4"]


def test_a_sweep_is_coverage_even_for_plain_duckdb(store):
    cases = suite(a=6)
    with store.journal(run(1, "fix")):
        store.draw_control("r1", cases, ["a0"], FIFTH)
        store.cover("r1", cases[1:], "sweep")
    rows = plain(store, "SELECT split, waited, times_covered, count(*) FROM coverage GROUP BY ALL ORDER BY 1")
    assert rows == [("sweep", 0, 1, 5), ("treatment", 0, 1, 1)]
