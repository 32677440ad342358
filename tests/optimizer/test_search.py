import itertools
import random

from kaizen_core.optimizer.cases import Cases, Result
from kaizen_core.optimizer.search import Search

IDS = [f"{topic}-{n}" for topic in ("easy", "fine", "tax", "visa") for n in range(15)]


def topic(case):
    return case.partition("-")[0]


def best_lines(write, *, steps=60, noise=0.0, seed=0, value=float):
    """A line with a topic's name repairs the topic, and one with a case's id repairs that case. "rude" breaks half."""
    chance, numbers = random.Random(seed), itertools.count()

    def trial(lines, case):
        words = " ".join(lines).split()
        passed = not {topic(case), case}.isdisjoint([*words, "easy", "fine"])
        passed &= not ("rude" in words and topic(case) in ("easy", "fine"))
        passed ^= chance.random() < noise
        return Result(value(passed), None if passed else topic(case))

    def run(batches):
        return [[trial(batch.prompt["p"], case) for case in batch.cases] for batch in batches]

    def propose(prompt, shown):
        return [{"p": (*prompt["p"], f"{write(case, chance)} #{next(numbers)}")} for case in shown]

    search = Search({"p": ("Help.",)}, Cases(IDS, deterministic=not noise), run, propose, 8, seed)
    for _ in range(steps):
        search.step()
    return [line.partition(" #")[0] for line in search.best["p"][1:]]


def test_each_cause_gets_one_rule():
    assert sorted(best_lines(lambda case, _: topic(case))) == ["tax", "visa"]


def test_general_rules_are_kept_and_those_that_memorise_are_not():
    lines = best_lines(lambda case, chance: topic(case) if chance.random() < 0.3 else case)
    assert sorted(lines) == ["tax", "visa"]


def test_a_rule_that_breaks_more_than_it_repairs_is_taken_out():
    assert set(best_lines(lambda case, _: "tax rude" if topic(case) == "tax" else "visa")) == {"visa"}


def test_noisy_cases_still_get_their_rules_and_a_seed_repeats_the_search():
    def write(case, chance):
        return topic(case) if chance.random() < 0.3 else case

    lines = best_lines(write, noise=0.1)
    assert {"tax", "visa"} <= set(lines) and lines == best_lines(write, noise=0.1)


def test_errors_are_no_reason_to_edit():
    assert best_lines(lambda case, _: topic(case), value=lambda _: None) == []
