"""Puts one candidate before the gate, and stores the verdict."""

import dataclasses
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..gate import Plan, treatment
from ..gate.verdict import decide
from ..policy.policy import Policy
from ..records.agent import CLIENT_FILES
from ..records.base import replace
from ..records.errors import KaizenError
from ..records.suite import Case, Suite
from ..records.text import listed
from ..records.verdict import Evaluation, Verdict
from ..redact import shorten
from ..repo.checkout import BUILT
from ..runner.spares import MAX_WAIT_SECONDS
from ..store.journal import Split
from .baseline import Baseline
from .costs import per_arm
from .experiment import Experiment
from .pairs import Arms, Pairs
from .recorder import new_id
from .self_check import NO_CLUES, Clues, find_doubt, load_failure, stale_failures
from .session import Session

MAX_DIFF = 1_000_000


def cases_for_gate(suite: Suite) -> list[Case]:
    """The cases that are not skipped. Raises KaizenError if an agent cannot run a candidate's code."""
    cases = [case for case in suite.cases if not case.skip]
    for agent in (case.agent for case in cases if case.agent):
        if agent.address and not agent.start:
            raise KaizenError(
                f"The agent at {agent.address} runs the same code whatever the patch, so a patch cannot be judged. "
                "Give it a `start` command, such as: start: [python, server.py, --port, '{port}']"
            )
    if not cases:
        raise KaizenError("Every case is marked `skip`, so there is nothing to judge a patch by.")
    return cases


def require_reachable(session: Session, changed: Sequence[str]) -> None:
    """Raise KaizenError if some of these files may be the code of a server, which runs the same for every variant."""
    agent, root, top = session.suite.agent, session.suite.root, session.checkout.top
    if not agent or CLIENT_FILES not in agent.options:
        return
    reached = {os.path.relpath(root / name, top) for name in agent.options[CLIENT_FILES]}
    if others := [path for path in changed if path not in reached]:
        raise KaizenError(
            f"The HTTP provider runs the same code whatever is in {listed(others, 3)}, so the change cannot be "
            "judged. Change only the config and the files that it names, or call the code from a Python provider."
        )


def make_plan(experiment: Experiment, baseline: Baseline, failing: list[str], **fields: Any) -> Plan:
    """Draws the control. Without `always_run_control` it may never run, so its coverage is recorded later."""
    store, suite = experiment.session.store, experiment.session.suite
    cases, run_id = list(experiment.cases.values()), experiment.recorder.run.run_id
    treated = [] if fields.get("no_worse") else treatment(cases, failing)
    control = store.draw_control(run_id, cases, treated, suite.gate, fields.get("always_run_control", False))
    history = store.history()
    return Plan(
        cases=cases,
        failing=failing,
        control=control,
        baseline=baseline.status,
        baseline_means=baseline.means(suite.gate.metric),
        history={case.id: past for case in cases if (past := history.get((case.id, case.hash)))},
        alpha=suite.gate.alpha,
        loss_alpha=suite.gate.alpha,
        max_trials=suite.gate.trial_limit(len(cases)),
        margin=suite.gate.margin,
        allow_trades=suite.gate.allow_trades,
        metric=suite.gate.metric,
        whole_passes=any(map(experiment.runs_in_order, cases)),
        **fields,
    )


def run_gate(
    experiment: Experiment,
    plan: Plan,
    arms: Arms,
    baseline: Baseline,
    base_label: str,
    notes: Sequence[str] = (),
    clues: Clues = NO_CLUES,
    *,
    store: bool = True,
) -> Evaluation:
    """The evaluation's id is the experiment's if it has one, so that its earlier trials belong to it too."""
    session, base = experiment.session, arms.base.commit
    assert base
    before, tree = session.repo.tree_of(arms.original or arms.base), session.repo.tree_of(arms.candidate)
    evaluation_id = experiment.evaluation_id or new_id()
    session.watcher.stage("Gate")
    experiment = dataclasses.replace(experiment, evaluation_id=evaluation_id)
    policy = Policy(session.suite, session.checkout.top)
    changed = [change.path for change in session.repo.differences(before, tree)]
    prompts_only = all(policy.tier(path) == "tier_1_safe" for path in changed)
    require_reachable(session, changed)
    if not prompts_only:
        _require_build_hook(session, policy)
    prompts_only &= (arms.base.env, arms.base.agents) == (arms.candidate.env, arms.candidate.agents)

    if _base_runs_soon(experiment, plan, baseline):
        experiment.start_ahead(arms.base, plan.failing[0])
    pairs = Pairs(experiment, arms, plan)
    verdict = decide(replace(plan, seed=evaluation_id), pairs, pairs.seconds)
    outcomes = pairs.outcomes["candidate"] + pairs.outcomes["base"]
    verdict = replace(
        verdict,
        trials=len(outcomes),
        not_judged=clues.not_judged,
        cost=per_arm(pairs.outcomes, baseline.outcomes, lambda outcome: outcome.agent_cost),
        seconds=per_arm(pairs.outcomes, baseline.outcomes, lambda outcome: outcome.seconds),
    )
    if doubt := find_doubt(experiment, arms, plan, pairs, verdict, clues._replace(prompts_only=prompts_only)):
        verdict = _in_doubt(verdict, doubt)
    elif verdict.gain.proven:
        verdict = replace(verdict, base_failure=load_failure(pairs.outcomes["base"]))
    _record_coverage(experiment, plan, {outcome.case_id for outcome in outcomes})

    notes = list(notes)
    if stale := stale_failures(pairs, clues):
        notes.append(f"Failed in the stored baseline, and then passed on the base: {listed(stale)}.")
    if error := next((outcome for outcome in outcomes if outcome.status == "error"), None):
        notes.append(f"The first error, in {error.case_id}: {shorten(error.reason, 300)}")
    run_id, diff = (
        experiment.recorder.run.run_id,
        _clipped(session.repo.diff(before, tree, filter(policy.is_secret, changed))),
    )
    evaluation = Evaluation(evaluation_id, run_id, datetime.now(UTC), base, base_label, tree, diff, verdict, notes)
    if store:
        experiment.recorder.add(evaluation)
    return evaluation


def _base_runs_soon(experiment: Experiment, plan: Plan, baseline: Baseline) -> bool:
    """Whether the base sits out the first round, and is then needed while a process started now could still serve."""
    one_pass = sum(outcome.seconds for outcome in baseline.outcomes) / experiment.session.suite.settings.max_workers
    return plan.always_run_control and bool(plan.failing) and not plan.paired and one_pass < MAX_WAIT_SECONDS / 2


def _in_doubt(verdict: Verdict, doubt: str) -> Verdict:
    """Arms that are not the user's say nothing of the overall change either."""
    overall = verdict.overall and verdict.overall.not_measured()
    cases = overall.cases if overall else 0
    return replace(
        verdict,
        verdict="inconclusive",
        stopped_by="self_check",
        doubt=doubt,
        overall=overall,
        net_change=0,
        net_interval=(-cases, cases),
    )


def _require_build_hook(session: Session, policy: Policy) -> None:
    """An agent that git ignores is build output, which would be the same in both arms."""
    if session.suite.hooks.build or session.suite.hooks.setup:
        return
    for name in policy.agent_files:
        if (
            not name.startswith("..")
            and set(Path(name).parts).isdisjoint(BUILT)
            and session.repo.try_git("check-ignore", name)
        ):
            raise KaizenError(
                f"The agent is {name}, which git ignores, so both arms would run the same file. "
                "Give the suite the command that builds it, such as: hooks: {build: npm run build}"
            )


def _clipped(diff: str) -> str:
    return diff if len(diff) <= MAX_DIFF else diff[: diff.rfind("\n", 0, MAX_DIFF)] + "\n[the rest is cut]\n"


def _record_coverage(experiment: Experiment, plan: Plan, ran: set[str]) -> None:
    treated, control = set(treatment(plan.cases, plan.failing)), set(plan.control)
    splits: dict[Split, set[str]] = {"sweep": ran - treated - control}
    if not plan.always_run_control:
        splits |= {"treatment": treated, "control": ran & control}
        if ran & control:  # Only then has the rotation moved on, and the others waited.
            splits["waiting"] = {case.id for case in plan.cases} - treated - ran
    for split, ids in splits.items():
        if cases := [case for case in plan.cases if case.id in ids]:
            experiment.session.store.cover(experiment.recorder.run.run_id, cases, split)
