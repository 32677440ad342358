"""Decides whether an accepted patch only fits the cases that its fixer was shown."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from statistics import fmean

from ..experiment.experiment import Experiment, Request
from ..experiment.pairs import Arms
from ..records.patch import Fix
from ..records.suite import Case
from ..records.text import listed
from ..records.trial import Trial
from ..records.variant import Variant
from .echoes import AddedText

_KEPT_SHARE = 1 / 3
"""A general patch keeps at least this much of its gain on cases that were hidden."""
_NEARLY_ALL = 3 / 4
_UNLIKELY = 0.05
_SAMPLE = 12
"""The most shown cases that are measured, and the most hidden ones."""
_STEADY_REPEATS = 3
_NOISY_TRIALS = (24, 120)
"""On each arm, for the shown cases and for the hidden ones: at first, and if that leaves a doubt."""
_CLEAR_GAIN = 0.6
"""A smaller gain on the shown cases may be missed on the hidden ones by luck."""


def why_overfitted(
    fix: Fix,
    added: AddedText,
    cases: Mapping[str, Case],
    groups: Sequence[Sequence[Trial]],
    hidden: Collection[str],
    measure_gains: Callable[[list[str], list[str]], dict[str, float]],
) -> str:
    """Why the patch is overfitted, as a clause, or "" if it is not. This is published, so it names cases by id only.

    `groups` are the failures as they were before any patch of this run. `measure_gains` is `gains`, on its arms.
    """
    assert fix.evaluation
    result = fix.evaluation.result
    improved = {*fix.cases, *fix.unproven, *result.likely_gained}
    failures = {trial.case_id: trial for cause in groups for trial in cause}
    its_groups = (cause for cause in groups if any(trial.case_id in fix.attempted for trial in cause))
    group = [cases[trial.case_id] for cause in its_groups for trial in cause]
    repaired = [case for case in group if case.id in improved and case.id not in hidden]
    if not repaired or not added.could_hold(repaired):
        return ""

    alike = _alike(group, repaired, hidden)
    shown, unshown = ([case.id for case in alike if (case.id in hidden) == side] for side in (False, True))
    if unshown and improved.issuperset(unshown):
        return ""
    if unshown:
        gain_of = measure_gains(shown[:_SAMPLE], unshown[:_SAMPLE])
        on_shown, on_unshown = ([gain_of[name] for name in ids[:_SAMPLE]] for ids in (shown, unshown))
        if fmean(on_unshown) >= _KEPT_SHARE * fmean(on_shown) > 0:
            return ""
        # If it helps only some of the shown cases, the hidden ones may well have another cause.
        share = fmean(gain > 0 for gain in on_shown)
        if share > _NEARLY_ALL or (1 - share) ** len(on_unshown) < _UNLIKELY:
            failing = listed([name for name in unshown if name not in improved], 3)
            return f"it repairs cases that the fixer saw, but not others like them that were hidden ({failing})"

    # Other groups count too, since a fixer may have found their cases in its files.
    gained = {*fix.cases, *(case.id for case in repaired)}
    others = [case for case in cases.values() if case.id not in improved]
    repeated = added.repeated([case for case in cases.values() if case.id in gained], others, failures)
    if len(gained) - len(repeated) < _KEPT_SHARE * len(repeated):
        return f"it has an entry for {listed(repeated, 3)}, and is not shown to work for any other input"
    return ""


def gains(experiment: Experiment, arms: Arms, shown: list[str], unshown: list[str]) -> dict[str, float]:
    """How much more often each failing case passes with the patch. If there is noise, each side gets enough trials."""

    def passes(variant: Variant, ids: list[str], repeats: int) -> Counter[str]:
        trials = experiment.trials("confirm", *(Request(variant, ids, repeat=n) for n in range(repeats)))
        return Counter(trial.case_id for trial in trials if trial.status == "pass")

    every = shown + unshown
    first = passes(arms.candidate, every, _STEADY_REPEATS)
    if all(first[name] in (0, _STEADY_REPEATS) for name in every):
        return {name: first[name] / _STEADY_REPEATS for name in every}
    found: dict[str, float] = {}
    for trials in _NOISY_TRIALS:
        for ids in (shown, unshown):
            repeats = math.ceil(trials / len(ids))
            before, after = (passes(variant, ids, repeats) for variant in (arms.base, arms.candidate))
            found |= {name: (after[name] - before[name]) / repeats for name in ids}
        on_shown, on_unshown = (fmean(found[name] for name in ids) for ids in (shown, unshown))
        if on_unshown >= _KEPT_SHARE * on_shown > 0 or on_shown >= _CLEAR_GAIN:
            break
    return found


def _alike(group: list[Case], repaired: list[Case], hidden: Collection[str]) -> list[Case]:
    """The group's cases that expect the same as a repaired one, or all of them if no hidden case does."""
    answers = [(case.expects, case.expected_output) for case in repaired]
    same = [case for case in group if (case.expects, case.expected_output) in answers]
    return same if any(case.id in hidden for case in same) else group
