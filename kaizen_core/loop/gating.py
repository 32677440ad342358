"""Puts one candidate before the gate, and stores the verdict."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from ..gate import Plan, decide, treatment
from ..policy.policy import Policy
from ..records.base import replace
from ..records.errors import KaizenError
from ..records.suite import Case, Suite
from ..records.trial import Trial
from ..records.verdict import Evaluation
from ..redact import shorten
from ..store.journal import Split
from .arms import Arms, Side
from .baselines import Baseline
from .lab import Lab
from .recording import Recorder, new_id

MAX_DIFF = 1_000_000


def runnable(suite: Suite) -> list[Case]:
    """The cases for the gate. Refuses any whose agent cannot run a candidate's code."""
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


def make_plan(lab: Lab, recorder: Recorder, baseline: Baseline, failing: list[str], **fields: Any) -> Plan:
    """The control is drawn here. A plan that is not `thorough` may never run it, so its coverage is recorded later."""
    session = lab.session
    gate, cases = session.suite.gate, list(baseline.cases.values())
    near = treatment(cases, failing)
    control = session.store.draw_control(recorder.run.run_id, cases, near, gate, record=fields.get("thorough", False))
    history = session.store.history()
    return Plan(
        cases=cases,
        failing=failing,
        control=control,
        baseline=baseline.status,
        history={case.id: past for case in cases if (past := history.get((case.id, case.hash)))},
        alpha=gate.alpha,
        loss_alpha=gate.alpha,
        max_trials=gate.max_trials,
        width=session.suite.settings.max_workers,
        **fields,
    )


def run_gate(
    lab: Lab, recorder: Recorder, plan: Plan, sides: Sequence[Side], label: str, notes: Sequence[str] = ()
) -> Evaluation:
    """`sides` are the base, the candidate and, where the candidate has changed tests, the base with its own."""
    base, candidate, *original = sides
    ran: list[str] = []
    errors: list[str] = []

    def sink(trial: Trial) -> None:
        recorder.trial(trial)
        ran.append(trial.case_id)
        if trial.status == "error" and not errors:
            errors.append(f"The first error, in {trial.case_id}: {shorten(trial.reason, 300)}")

    lab.session.watcher.stage("Gate")
    should_pass = [name for name, status in plan.baseline.items() if status == "pass"]
    arms = Arms(
        base, candidate, sink, should_pass=should_pass, failing=plan.failing, original=next(iter(original), None)
    )
    verdict = replace(decide(plan, arms), trials=len(ran))
    _record_coverage(lab, recorder, plan, set(ran))
    tree = candidate.bench.tree
    is_secret = Policy(lab.session.suite, lab.repo.top).secret
    diff = lab.repo.diff(
        lab.commit, tree, filter(is_secret, (each.path for each in lab.repo.differences(lab.commit, tree)))
    )
    diff = diff if len(diff) <= MAX_DIFF else diff[: diff.rfind("\n", 0, MAX_DIFF)] + "\n[the rest is cut]\n"
    evaluation = Evaluation(
        new_id(), recorder.run.run_id, datetime.now(UTC), lab.commit, label, tree, diff, verdict, [*notes, *errors]
    )
    recorder.add(evaluation)
    return evaluation


def _record_coverage(lab: Lab, recorder: Recorder, plan: Plan, ran: set[str]) -> None:
    near, control = set(treatment(plan.cases, plan.failing)), set(plan.control)
    splits: dict[Split, set[str]] = {"sweep": ran - near - control}
    if not plan.thorough:
        splits |= {"treatment": near, "control": ran & control}
        if ran & control:  # Only then has the rotation moved on, and the others waited.
            splits["waiting"] = {case.id for case in plan.cases} - near - ran
    for split, ids in splits.items():
        if cases := [case for case in plan.cases if case.id in ids]:
            lab.session.store.cover(recorder.run.run_id, cases, split)
