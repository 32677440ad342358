"""Gates the working tree, uncommitted edits included, against a base."""

import contextlib
from collections.abc import Iterator, Sequence

from ..policy.policy import Policy
from ..records.agent import Agent
from ..records.base import Record, Status, replace
from ..records.errors import KaizenError, suggest
from ..records.suite import Case
from ..records.text import listed
from ..records.trial import Outcome, Trial
from ..records.verdict import Evaluation
from ..repo.repository import Entry, Repository
from ..runner import Job
from .arms import Side
from .baselines import Baseline, baseline_of, ensure_baseline, recheck
from .gating import make_plan, run_gate, runnable
from .lab import Lab, open_lab, repository, resolve
from .recording import Recorder, new_run, recording
from .session import Session

# A fixer may not touch these, but a person's edit may change the agent, and must not be copied onto the base.
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "package.json", ".gitmodules")


class EvaluateOptions(Record, frozen=True):
    failing: Sequence[str] = ()
    """By default, the baseline's failures."""
    base: str | None = None
    full: bool = False
    ref: str | None = None
    """Judge this commit rather than the working tree. The cases are still the checkout's."""


def evaluate(session: Session, options: EvaluateOptions) -> Evaluation:
    repo = repository(session)
    cases = runnable(session.suite)
    for name in options.failing:
        if not any(name == case.id or (case.adapter and name.startswith(f"{case.id}::")) for case in cases):
            raise _unknown(name, [case.id for case in cases])
    tip = resolve(repo, options.ref or "HEAD")
    tree = repo.tree(tip) if options.ref else repo.snapshot()
    commit, label = _choose_base(session, repo, tip, tree, options.base)
    session.watcher.note(f"Comparing with {commit[:10]} ({label}).")
    with open_lab(session, commit, own_suite=False) as lab:
        on_base, notes = _as_on_base(lab, cases)
        graders = _changed_graders(lab, tree)
        if graders:
            notes.append(f"Both arms were graded by the candidate's version of {listed(list(graders))}.")
        # A check function that has changed would spoil the commit's own baseline.
        plain = [case for case in on_base if not (graders and _calls_functions(case))]
        stored = session.store.measured(commit)
        known = ensure_baseline(lab, plain)
        with recording(session, new_run(session, "evaluate")) as recorder:
            base = lab.bench("base").load(repo.write_tree(commit, graders) if graders else commit, "base")
            baseline, dropped = _remeasured(lab, recorder, on_base, known) if graders else (known, {})
            agents = {case.id: case.agent for case in cases}
            patched = {name: replace(case, agent=agents[case.parent]) for name, case in baseline.cases.items()}
            sides = [Side(base, baseline.cases), Side(lab.bench("candidate").load(tree, "candidate", base), patched)]
            if dropped:
                sides.append(Side(lab.bench("original").load(commit, "base"), dropped))
            failing = _failing(baseline, options.failing)
            baseline = recheck(sides[0], baseline, stored, recorder.trial)
            if not failing:
                notes.append("No case fails on the base, so there was nothing to gain: only harm was looked for.")
            # A test file that is gone shows only by asking for its tests.
            removals = any(not change.new for change in repo.differences(commit, tree))
            sweep = options.full or (removals and any(case.adapter for case in cases))
            plan = make_plan(lab, recorder, baseline, failing, retest=list(dropped), sweep=sweep, thorough=True)
            return run_gate(lab, recorder, plan, sides, label, notes)


def _choose_base(session: Session, repo: Repository, tip: str, tree: str, ref: str | None) -> tuple[str, str]:
    if ref:
        if repo.tree(commit := resolve(repo, ref)) == tree:
            raise KaizenError(
                f"The working tree is the same as {ref}, so there is no patch to judge. Name another --base."
            )
        return commit, ref
    for found, label in _default_bases(session, repo, tip):
        if found and repo.commit(found) and repo.tree(found) != tree:
            return found, label
    raise KaizenError(
        "There is no patch to judge: the working tree has no edits, and no other commit has a baseline. "
        "Make a change, or name the commit to compare with, as in --base HEAD~1."
    )


def _default_bases(session: Session, repo: Repository, tip: str) -> Iterator[tuple[str | None, str]]:
    main = repo.main_branch(session.suite.gate.base_branch)
    if main and (main.removeprefix("origin/") != session.state.branch or tip != session.state.commit):
        # With origin's too, since a local branch that is behind would credit others' commits to the patch.
        remote = [ref for ref in [f"origin/{main}"] if repo.commit(ref)]
        yield repo.ask("merge-base", tip, main, *remote), f"the merge-base with {main}"
    yield tip, "HEAD"
    yield from ((run.commit, "the last baseline") for run in session.store.runs() if run.kind == "baseline")


def _as_on_base(lab: Lab, cases: list[Case]) -> tuple[list[Case], list[str]]:
    """The working tree's cases and checks, put to the base's agent; and notes on how the base's own differ."""
    with contextlib.suppress(KaizenError):  # A suite that is broken on the base has nothing to compare with.
        old = {case.id: case for case in lab.suite_at_commit().cases if not case.skip}
        agents = {repr(new.agent): old[new.id].agent for new in cases if new.id in old}
        cases = [_with_base_agent(case, old, agents) for case in cases]
        changes = {
            "New since the base": [case.id for case in cases if case.id not in old],
            "Changed since the base": [case.id for case in cases if case.id in old and case.hash != old[case.id].hash],
            "Removed or skipped since the base, and not judged": sorted(old.keys() - {case.id for case in cases}),
        }
        return cases, [f"{what}: {listed(ids)}." for what, ids in changes.items() if ids]
    return cases, []


def _with_base_agent(case: Case, old: dict[str, Case], agents: dict[str, Agent | None]) -> Case:
    agent = old[case.id].agent if case.id in old else agents.get(repr(case.agent))
    return replace(case, agent=agent) if case.agent and agent and agent != case.agent else case


def _changed_graders(lab: Lab, tree: str) -> dict[str, Entry | None]:
    """The tests, fixtures and check functions that the candidate adds or edits. Those that it deletes stay."""
    suite = lab.session.suite
    policy = Policy(suite, lab.repo.top)
    own = set(map(policy.from_top, suite.files))
    changes = lab.repo.differences(lab.commit, tree)
    changes = [change for change in changes if change.path.rpartition("/")[2] not in _MANIFESTS]
    return {path: new for path, _, new in changes if new and path not in own and policy.grades(path)}


def _calls_functions(case: Case) -> bool:
    return any(expect.functions for expect in case.expects)


def _remeasured(lab: Lab, recorder: Recorder, cases: list[Case], known: Baseline) -> tuple[Baseline, dict[str, Case]]:
    """The baseline under the candidate's graders, and the tests that passed but which those have dropped."""
    affected = [case for case in cases if case.command or _calls_functions(case)]
    outcomes: list[Outcome] = []

    def sink(trial: Trial) -> None:
        recorder.trial(trial)
        outcomes.append(trial.outcome)

    lab.session.watcher.stage("Base, with the changed tests")
    lab.bench("base").run([Job(case) for case in affected], sink)
    new = baseline_of(affected, outcomes)
    gone = [name for name in known.having("pass") if known.cases[name].tests and new.status.get(name, "skip") == "skip"]
    dropped = {name: known.cases[name] for name in gone}
    remeasured = {case.id for case in affected}
    kept = {name: case for name, case in known.cases.items() if case.parent not in remeasured}
    order = {case.id: index for index, case in enumerate(cases)}
    merged = sorted((kept | new.cases | dropped).values(), key=lambda case: order[case.parent])
    status: dict[str, Status] = known.status | new.status | dict.fromkeys(gone, "pass")
    return Baseline(
        {case.id: case for case in merged}, {case.id: status[case.id] for case in merged if case.id in status}
    ), dropped


def _failing(baseline: Baseline, named: Sequence[str]) -> list[str]:
    """Naming a test runner's command names its failing tests."""
    # A case whose baseline is an error may be one that fails, and only the gate can now find out.
    failing = [name for name in baseline.cases if baseline.status.get(name) in ("fail", "error")]
    chosen = []
    for name in named:
        tests = [test for test in failing if baseline.cases[test].parent == name]
        if not tests and not any(name in (case.id, case.parent) for case in baseline.cases.values()):
            raise _unknown(name, list(baseline.cases))
        chosen += tests or [name] * (name in baseline.cases)
    return list(dict.fromkeys(chosen)) if named else failing


def _unknown(name: str, known: list[str]) -> KaizenError:
    return KaizenError(f"--failing names {name!r}, but no case has that id. {suggest(name, known)}")
