"""The gate's check of itself: whether its arms behaved as the checkout does."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ..gate import Plan
from ..records.text import listed
from ..records.trial import History, Outcome
from ..records.verdict import Verdict
from ..redact import shorten
from .experiment import Experiment, Request
from .pairs import Arms, Pairs

_RETRIES = 5
_STEADY_PASSES = 3
_SHARE_BEYOND_NOISE = 0.3
"""Of the cases that passed a baseline, about a tenth go on to fail on both arms if the agent is very noisy."""

_CANNOT_LOAD = re.compile(r"cannot load |The build hook |No module named ")
_AGENT_IS_MISSING = re.compile(r"No module named|there is no file|Cannot find module")


def find_doubt(
    experiment: Experiment, arms: Arms, plan: Plan, pairs: Pairs, verdict: Verdict, *, prompts_only: bool
) -> str | None:
    """Why the verdict cannot be believed, as the rest of a sentence. None if it can."""
    on_base, on_candidate = _by_case(pairs.outcomes["base"]), _by_case(pairs.outcomes["candidate"])
    if pairs.missed:
        missed = listed(sorted(pairs.missed), 3)
        return f"the base skipped {missed}, which ran in the baseline. Check how the command selects tests"
    if arms.uncollected and verdict.verdict == "rejected" and not verdict.loss.proven:
        return f"the base cannot run the edited tests ({shorten(arms.uncollected, 200)}), so they show no gain"
    broken = load_failure(pairs.outcomes["base"])
    if broken and (_AGENT_IS_MISSING.search(broken) or load_failure(pairs.outcomes["candidate"])):
        return f"the base cannot load the agent ({broken})"
    if verdict.gain.proven or verdict.loss.proven:
        changed = [*verdict.gained, *verdict.regressed] or list(verdict.tables)
        if doubt := _replayed(experiment, arms, pairs, changed, prompts_only):
            return doubt
    if verdict.verdict != "fix":  # What follows can hide harm, and cannot make up a verdict that says not to merge.
        return None
    if blind := _failing_on_both_arms(experiment, arms, plan, on_base, on_candidate):
        reason = shorten(on_base[blind[0]][-1].reason, 200)
        return (
            f"{listed(blind, 3)} passed in the baseline and now always fails on the base too ({reason}). Something "
            "outside git has changed, or an arm cannot reach it. If `kaizen run` fails there too, run `kaizen baseline`"
        )
    return None


def load_failure(outcomes: Sequence[Outcome]) -> str | None:
    """Why the agent did not load or build, if an arm never got further than that."""
    failures = [outcome for outcome in outcomes if _CANNOT_LOAD.match(outcome.reason)]
    cases = {outcome.case_id for outcome in failures}
    if failures and all(outcome.status != "pass" for outcome in outcomes if outcome.case_id in cases):
        return shorten(failures[0].reason, 200)
    return None


def _by_case(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    found = defaultdict(list)
    for outcome in outcomes:
        found[outcome.case_id].append(outcome)
    return found


def _failing_on_both_arms(
    experiment: Experiment,
    arms: Arms,
    plan: Plan,
    on_base: dict[str, list[Outcome]],
    on_candidate: dict[str, list[Outcome]],
) -> list[str]:
    """Cases that passed in the baseline and that the base keeps failing. The gate is blind to any harm to them."""
    passed = [name for name in on_candidate if plan.baseline.get(name) == "pass"]
    suspects = [
        name
        for name in passed
        if name in on_base and all(outcome.status == "fail" for outcome in on_base[name] + on_candidate[name])
    ]
    results = ({outcome.status for outcome in outcomes} for arm in (on_base, on_candidate) for outcomes in arm.values())
    is_noisy = any({"pass", "fail"} <= statuses for statuses in results)
    if is_noisy and len(suspects) <= _SHARE_BEYOND_NOISE * len(passed):
        # One pass may then have been luck, so only a steady record counts.
        histories = {name: plan.history.get(name, History()) for name in suspects}
        suspects = [name for name, past in histories.items() if past.passes == past.trials >= _STEADY_PASSES]
    for _ in range(_RETRIES):
        if suspects:
            statuses = experiment.statuses("confirm", Request(arms.base, suspects))
            suspects = [name for name in suspects if statuses[name] != "pass"]
    return suspects


def _replayed(experiment: Experiment, arms: Arms, pairs: Pairs, changed: list[str], prompts_only: bool) -> str | None:
    """An arm that answers from a cache repeats one draw, which looks like a steady result."""
    silent = {arm: [name for name in changed if name not in pairs.called_a_model[arm]] for arm in ("base", "candidate")}
    if not (silent["base"] or silent["candidate"]):
        return None
    earlier = experiment.session.store.code_that_called_a_model({*silent["base"], *silent["candidate"]})
    checkout = experiment.session.checkout
    for arm, code in (
        ("base", arms.base.commit),
        ("candidate", checkout.code_hash() if arms.is_working_tree else None),
    ):
        for name in silent[arm]:
            same_code_did = code is not None and code in earlier.get(name, ())
            # A patch may add or remove a model call, but not by editing a prompt.
            other_arm_does = name not in silent["candidate" if arm == "base" else "base"]
            if same_code_did or (other_arm_does and (prompts_only or (arm == "base" and name in earlier))):
                return (
                    f"the {arm} answered {name} without the model requests that it made before, so it is replaying a "
                    "cache. Turn the agent's cache off, or clear it"
                )
    return None
