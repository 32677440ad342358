"""What a case's recent results say about it. Reports, flows and the dashboard all take "flaky" from here."""

import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

Standing = Literal["newly failing", "flaky", "failing", "errors", "not run", "repaired", "stable", "skipped"]
"""From the most urgent to the least. `errors`, `not run` and `skipped` describe a case that lacks a result."""

Label = Literal["new", "stable", "flaky", "failing"]
"""A standing, as a run's report gives it."""

RECENT = 20
"""A case's history is this many of its latest trials."""

# Two breaks and their repairs would reach it. That is rare within 20 trials, and common for a noisy case.
_FLIPS_OF_A_FLAKY_CASE = 4


class Result(NamedTuple):
    passed: bool
    code: str
    """Equal for trials of the same code: the commit, or with edits the run's id; and the conditions, if known."""


def is_flaky(results: Sequence[Result]) -> bool:
    """Whether a case both passed and failed on the same code, or keeps flipping. `results` are oldest first."""
    passed_on = {result.code for result in results if result.passed}
    failed_on = {result.code for result in results if not result.passed}
    # Going back to code that was seen before, as when switching branches, is no flip.
    by_code = {result.code: result.passed for result in results}
    flips = sum(before != after for before, after in itertools.pairwise(by_code.values()))
    return bool(passed_on & failed_on) or flips >= _FLIPS_OF_A_FLAKY_CASE


def failure_streak(results: Sequence[Result]) -> int:
    """How many of the latest results are failures."""
    return sum(1 for _ in itertools.takewhile(lambda result: not result.passed, reversed(results)))


def standing(results: Sequence[Result]) -> Standing:
    """`results` are oldest first."""
    if not results:
        return "skipped"
    streak = failure_streak(results)
    before = results[: len(results) - streak]
    if not before:
        return "failing"
    # Repeated failures after a steady record are a break even with no new commit: a hosted model may have changed.
    if streak > 1 and not is_flaky(before[-RECENT:]):
        return "newly failing"
    if is_flaky(results[-RECENT:]) or (streak and is_flaky(before[-RECENT:])):
        return "flaky"
    if streak:
        return "newly failing"
    return "stable" if all(result.passed for result in results) else "repaired"


LABELS: dict[Standing, Label] = {
    "newly failing": "failing",
    "flaky": "flaky",
    "failing": "failing",
    "errors": "new",
    "not run": "new",
    "repaired": "stable",
    "stable": "stable",
    "skipped": "new",
}
