"""The gate's check of itself: whether its arms behaved as the checkout does."""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from ..gate import Plan
from ..records.base import Status
from ..records.text import listed
from ..records.trial import DEFAULT_VARIANT, History, Outcome
from ..records.variant import Variant
from ..records.verdict import Verdict
from ..redact import shorten
from ..sandbox.files import is_log
from .experiment import Experiment, Request
from .pairs import Arms, Pairs

if TYPE_CHECKING:
    from ..repo.repository import Repository

_RETRIES = 5
_STEADY_PASSES = 3
_BEYOND_NOISE_Z, _CONTRADICTION_Z = 2.5, 3
_RECENT_RUNS = 10

_NOT_READ_BY_AGENTS = re.compile(r"(^|/)(\.kaizen|__pycache__|\.\w+_cache|\.idea|\.DS_Store|\.coverage)(/|$)")
_CANNOT_LOAD = re.compile(r"cannot load |The build hook |No module named ")
_AGENT_IS_MISSING = re.compile(r"No module named|there is no file|Cannot find module")


class Clues(NamedTuple):
    """What was learnt about the patch before the gate ran."""

    prompts_only: bool = False
    is_working_tree: bool = False
    """The candidate is the checkout as it is now."""
    uncollected: str | None = None
    """Why the base cannot run some of the candidate's tests."""
    not_judged: str | None = None
    graders: Sequence[str] = ()
    """Files of the patch that grade both arms."""
    unsure_graders: Sequence[str] = ()
    """Those that the base was given, and that may be the agent's."""
    without_graders: Mapping[str, Status] = {}
    """The baseline before the base was given them."""
    stored_failures: Sequence[str] = ()
    """Those of the baseline's failures that an earlier command stored."""
    edited: Sequence[str] = ()
    """The files of the working tree that the patch changes."""


NO_CLUES = Clues()


def find_doubt(
    experiment: Experiment, arms: Arms, plan: Plan, pairs: Pairs, verdict: Verdict, clues: Clues
) -> str | None:
    """Why the verdict cannot be believed, as the rest of a sentence. None if it can."""
    if verdict.stopped_by == "max_cost":
        return None
    if pairs.missed:
        missed = listed(sorted(pairs.missed), 3)
        return f"the base skipped {missed}, which ran in the baseline. Check how the command selects tests"
    saw_no_change = verdict.verdict == "rejected" and not verdict.loss.proven
    if saw_no_change and (doubt := _hidden_gain(experiment, arms, plan, pairs, clues)):
        return doubt
    broken = load_failure(pairs.outcomes["base"])
    if broken and (_AGENT_IS_MISSING.search(broken) or load_failure(pairs.outcomes["candidate"])):
        return f"the base cannot load the agent ({broken})"
    if verdict.gain.proven or verdict.loss.proven or verdict.verdict in ("fix", "worse"):
        changed = [*verdict.gained, *verdict.regressed] or list(verdict.tables)
        if doubt := _replayed(experiment, arms, pairs, changed, clues):
            return doubt
    if clues.is_working_tree and (doubt := _contradicts_a_run(experiment, plan, pairs)):
        return doubt
    # What follows can hide harm, and cannot make up a verdict that says not to merge.
    if verdict.verdict not in ("fix", "no-worse"):
        return None
    if not any(outcome.value(plan.metric) for outcomes in pairs.outcomes.values() for outcome in outcomes):
        reason = shorten(next((each.reason for each in pairs.outcomes["base"]), "none ran"), 200)
        return f"no case passes on either arm ({reason}), so no harm could be seen"
    broken_by_graders = _moved(clues, plan, "pass", "fail")
    if harmed := _always(
        experiment, arms.candidate, [name for name in broken_by_graders if name not in verdict.gained], "fail"
    ):
        return _unsure(harmed, "fails", clues)
    if verdict.verdict == "no-worse" and (doubt := _hidden_harm(experiment, arms, plan, pairs, clues)):
        return doubt
    if blind := _failing_on_both_arms(experiment, arms, plan, pairs):
        reason = shorten(_by_case(pairs.outcomes["base"])[blind[0]][-1].reason, 200)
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


def stale_failures(pairs: Pairs, clues: Clues) -> list[str]:
    """Stored failures that passed when run again on the base. In a noisy suite that means nothing."""
    passed = {outcome.case_id for outcome in pairs.outcomes["base"] if outcome.status == "pass"}
    stale = [name for name in clues.stored_failures if name in passed]
    return [] if stale and _is_noisy(pairs) else stale


def _ignored_file_after(repo: "Repository", edited: Sequence[str]) -> str | None:
    """An ignored file that was written after one of these was edited, and so may have been made from it."""

    def written(name: str) -> int:
        with contextlib.suppress(OSError):
            return (repo.top / name).lstat().st_ctime_ns
        return 0

    since = min(filter(None, map(written, edited)), default=0)
    ignored = repo.git("ls-files", "-z", "--others", "--ignored", "--exclude-standard").split("\0")
    made = (name for name in ignored if name and not (is_log(name) or _NOT_READ_BY_AGENTS.search(name)))
    return next((name for name in made if since and written(name) >= since), None)


def _by_case(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    found = defaultdict(list)
    for outcome in outcomes:
        found[outcome.case_id].append(outcome)
    return found


def _hidden_gain(experiment: Experiment, arms: Arms, plan: Plan, pairs: Pairs, clues: Clues) -> str | None:
    """Why the base may already have what the patch brings."""
    if clues.uncollected:
        return f"the base cannot run the edited tests ({shorten(clues.uncollected, 200)}), so they show no gain"
    if repaired := _moved(clues, plan, "fail", "pass"):
        return _unsure(repaired, "passes", clues)
    stale = stale_failures(pairs, clues)
    newer_file = _ignored_file_after(experiment.session.repo, clues.edited) if stale and clues.edited else None
    if newer_file and (steady := _always(experiment, arms.base, stale, "pass")):
        return (
            f"{listed(steady, 3)} failed in the baseline and now always passes on the base. Both arms have the ignored "
            f"files, and {newer_file} was written after the patch. Remove what was built, cached or installed "
            "from the patch, or make it afresh in `hooks.build`. If there is none, run `kaizen baseline`"
        )
    return None


def _hidden_harm(experiment: Experiment, arms: Arms, plan: Plan, pairs: Pairs, clues: Clues) -> str | None:
    """Why both arms may be alike although the patch does harm."""
    edited = {PurePosixPath(path).stem for path in clues.graders}
    spoilt = [
        name
        for name, status in clues.without_graders.items()
        if (status, plan.baseline.get(name)) == ("pass", "fail")
        and experiment.cases[name].tests
        and edited.isdisjoint(re.split(r"[^\w-]+", name))
    ]
    if harmed := _always(experiment, arms.candidate, spoilt, "fail"):
        return (
            f"{listed(harmed, 3)} passed, and fails on both arms once they have the patch's "
            f"{listed(list(clues.graders), 3)}"
        )
    base, candidate = ({each.case_id for each in own if each.status == "pass"} for own in pairs.outcomes.values())
    return _replayed(experiment, arms, pairs, sorted(base & candidate), clues)


def _contradicts_a_run(experiment: Experiment, plan: Plan, pairs: Pairs) -> str | None:
    """`kaizen run` gives one process many cases, and so shows harm that passes from case to case. An arm does not."""
    session, in_the_arm = experiment.session, _by_case(pairs.outcomes["candidate"])
    checkout = session.checkout
    received = session.store.received_runs()
    own = (run for run in session.store.runs(_RECENT_RUNS + len(received)) if run.run_id not in received)
    run = next((run for run in own if run.kind in ("run", "baseline")), None)
    if not run or run.variant != DEFAULT_VARIANT or (run.code_hash or run.commit) != checkout.code_hash():
        return None
    gaps = []
    for name, outcomes in _by_case(session.store.outcomes(run.run_id)).items():
        case = experiment.cases.get(name)
        if case and case.agent and case.hash == outcomes[0].case_hash and name in in_the_arm:
            here, there = in_the_arm[name][0].value(plan.metric), outcomes[0].value(plan.metric)
            if here is not None and there is not None and not experiment.runs_in_order(case):
                gaps.append(here - there)
    if abs(sum(gaps)) <= _CONTRADICTION_Z * math.sqrt(sum(gap * gap for gap in gaps)):
        return None
    return (
        f"the same code did far {'worse' if sum(gaps) > 0 else 'better'} in `kaizen run` ({run.run_id}) than here, "
        "where each trial has a process of its own. The agent may carry state, or a seeded random generator, from case "
        "to case. If something else has changed since, do `kaizen run` again"
    )


def _moved(clues: Clues, plan: Plan, old: Status, new: Status) -> list[str]:
    """The cases whose result changed when the base was given files that may be the agent's."""
    before = clues.without_graders if clues.unsure_graders else {}
    return [name for name, status in before.items() if (status, plan.baseline.get(name)) == (old, new)]


def _unsure(cases: list[str], result: str, clues: Clues) -> str:
    return (
        f"{listed(cases, 3)} {result} on the base once it has the patch's {listed(list(clues.unsure_graders), 3)}, "
        "which could be a test or part of the agent. Name the agent's files in `fixer.files_to_fix`, or commit the "
        "change to the tests by itself"
    )


def _always(experiment: Experiment, variant: Variant, ids: Sequence[str], status: Status) -> list[str]:
    """Those of the cases that never give the opposite result when they are run several more times."""
    opposite, left = "fail" if status == "pass" else "pass", list(ids)
    for _ in range(_RETRIES):
        if left:
            statuses = experiment.statuses("confirm", Request(variant, left))
            left = [name for name in left if statuses[name] != opposite]
    return left


def _is_noisy(pairs: Pairs) -> bool:
    by_case = (own for outcomes in pairs.outcomes.values() for own in _by_case(outcomes).values())
    return any({"pass", "fail"} <= {outcome.status for outcome in own} for own in by_case)


def _failing_on_both_arms(experiment: Experiment, arms: Arms, plan: Plan, pairs: Pairs) -> list[str]:
    """Cases that passed in the baseline and that the base keeps failing. The gate is blind to any harm to them."""
    on_base, on_candidate = _by_case(pairs.outcomes["base"]), _by_case(pairs.outcomes["candidate"])
    passed = [name for name in on_candidate if plan.baseline.get(name) == "pass"]
    suspects = [
        name
        for name in passed
        if name in on_base and all(outcome.status == "fail" for outcome in on_base[name] + on_candidate[name])
    ]
    if _is_noisy(pairs) and not _fell_since_the_baseline(plan, on_candidate):
        # One pass may then have been luck, so only a steady record counts.
        histories = {name: plan.history.get(name, History()) for name in suspects}
        suspects = [name for name, past in histories.items() if past.passes == past.trials >= _STEADY_PASSES]
    return _always(experiment, arms.base, suspects, "fail")


def _fell_since_the_baseline(plan: Plan, on_candidate: Mapping[str, list[Outcome]]) -> bool:
    """Whether more cases fell in their screens than noise explains. By chance, as many rise as fall."""
    screens = {name: own[0].value(plan.metric) for name, own in on_candidate.items() if name in plan.baseline_means}
    falls = [plan.baseline_means[name] - value for name, value in screens.items() if value is not None]
    return sum(falls) > _BEYOND_NOISE_Z * math.sqrt(sum(fall * fall for fall in falls))


def _replayed(experiment: Experiment, arms: Arms, pairs: Pairs, changed: list[str], clues: Clues) -> str | None:
    """An arm that answers from a cache repeats one draw, which looks like a steady result."""
    silent = {arm: [name for name in changed if name not in pairs.called_a_model[arm]] for arm in ("base", "candidate")}
    if not (silent["base"] or silent["candidate"]):
        return None
    earlier = experiment.session.store.code_that_called_a_model({*silent["base"], *silent["candidate"]})
    checkout = experiment.session.checkout
    for arm, code in (
        ("base", None if (arms.original or arms.base).dirty else arms.base.commit),
        ("candidate", checkout.code_hash() if clues.is_working_tree else None),
    ):
        for name in silent[arm]:
            same_code_did = code is not None and code in earlier.get(name, ())
            # A patch may add or remove a model call, but not by editing a prompt.
            other_arm_does = name not in silent["candidate" if arm == "base" else "base"]
            if same_code_did or (other_arm_does and (clues.prompts_only or (arm == "base" and name in earlier))):
                return (
                    f"the {arm} answered {name} without the model requests that it made before, so it is replaying a "
                    "cache. Turn the agent's cache off, or clear it"
                )
    return None
