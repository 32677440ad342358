"""`evaluate`: gates the working tree, uncommitted edits included, against a base."""

import dataclasses
from collections.abc import Sequence

from ..experiment.baseline import Baseline, ensure_baseline
from ..experiment.experiment import Experiment
from ..experiment.gating import cases_for_gate, make_plan, run_gate
from ..experiment.graders import Remeasured, calls_functions, changed_graders, remeasure
from ..experiment.pairs import Arms
from ..experiment.recorder import new_id, new_run, recording
from ..experiment.self_check import Clues
from ..experiment.session import Session
from ..experiment.versions import commit_variant, suite_at_if_valid, suite_differences
from ..policy.policy import Policy
from ..records.base import Metric, Record, replace
from ..records.errors import KaizenError, suggest
from ..records.suite import Case
from ..records.text import listed
from ..records.variant import Tip, Variant
from ..records.verdict import Evaluation
from ..suite.select import named_test, split_names
from .choose_base import choose_base


class EvaluateOptions(Record, frozen=True):
    failing: Sequence[str] = ()
    """By default, the baseline's failures."""
    base: str | None = None
    full: bool = False
    at: Tip | None = None
    """Judge this commit, with its own agent, rather than the working tree. The cases are still the checkout's."""
    quick: bool = False
    no_worse: bool = False
    """Ask whether the candidate does no harm, and not whether it is a fix."""
    variant: str | None = None
    """Judge this variant of the suite, with the working tree as the base."""


def evaluate(session: Session, options: EvaluateOptions) -> Evaluation:
    if options.quick and options.full:
        raise KaizenError("--quick leaves cases out and --full runs them all. Give only one.")
    repo, cases = session.repo, cases_for_gate(session.suite)
    _check_names(options.failing, cases)
    tip = options.at.commit if options.at else None
    tree = repo.tree(tip) if tip else repo.snapshot()
    commit, base_label = choose_base(session, tip or repo.resolve("HEAD"), tree, options.base)
    session.watcher.note(f"Comparing with {commit[:10]} ({base_label}).")

    changes = repo.differences(commit, tree)
    suite_on_base = suite_at_if_valid(session, commit)
    notes = suite_differences(suite_on_base, session.suite) if suite_on_base else []
    original = commit_variant(session, commit, suite_on_base)
    policy = Policy(session.suite, session.checkout.top)
    graders = changed_graders(policy, changes)
    unsure = list(filter(policy.may_be_the_agents, graders))
    if graders:
        notes.append(f"Both arms were graded by the candidate's version of {listed(list(graders))}.")
    base = replace(original, files=graders, dirty=bool(graders))
    own = commit_variant(session, tip, suite_at_if_valid(session, tip)) if tip else Variant()
    candidate = replace(base.patched(tree), agents=own.agents, runner_model=own.runner_model)

    with session.open_executor() as executor:
        # Under a changed check function, the commit's own result is of use only to the self-check.
        storable = [case for case in cases if unsure or not (graders and calls_functions(case))]
        baseline = ensure_baseline(session, executor, original, storable, runners_only=options.no_worse)
        without_graders = dict(baseline.status)
        with recording(session, new_run(session, "evaluate", original)) as recorder:
            experiment = Experiment(session, executor, recorder, {case.id: case for case in cases}, new_id())
            baseline, dropped, uncollected = (
                remeasure(experiment, base, baseline) if graders else Remeasured(baseline, [])
            )
            experiment = dataclasses.replace(experiment, cases=baseline.cases)
            failing = _failing(baseline, options.failing, session.suite.gate.metric)
            if not failing and not options.no_worse:
                notes.append("No case fails on the base, so there was nothing to gain: only harm was looked for.")

            # A deleted test file shows only when its tests are asked for.
            deletes_files = any(not change.new for change in changes)
            deletes_tests = deletes_files and any(case.adapter for case in cases)
            plan = make_plan(
                experiment,
                baseline,
                failing,
                aimed=bool(options.failing),
                retest=dropped,
                sweep=deletes_tests or not options.quick,
                screen_all=deletes_tests or options.full,
                paired=options.no_worse or options.full,
                name_all=options.full,
                no_worse=options.no_worse,
                always_run_control=True,
            )
            if uncollected:
                notes.append(f"The base cannot run some of the edited tests ({uncollected}), so it ran them unedited.")
            clues = Clues(
                is_working_tree=not tip,
                uncollected=uncollected,
                unsure_graders=unsure,
                without_graders=without_graders,
                baseline=baseline.outcomes,
                stored_failures=list({each.case_id: None for each in baseline.reused if each.status == "fail"}),
                edited=[] if tip else [change.path for change in changes],
            )
            return run_gate(experiment, plan, Arms(base, candidate, original, dropped), base_label, notes, clues)


def _check_names(values: Sequence[str], cases: list[Case]) -> None:
    """Refuse an unknown id before anything is run. A runner's tests are only known once the baseline is."""
    ids = dict.fromkeys(case.id for case in cases)
    for name in split_names((value for value in values if not named_test(value, cases)), ids):
        if name not in ids and not named_test(name, cases):
            raise _unknown(name, list(ids))


def _failing(baseline: Baseline, values: Sequence[str], metric: Metric) -> list[str]:
    """The cases to repair. Naming a test runner's command names its failing tests."""
    # A case whose baseline is an error may be one that fails, and only the gate can now find out.
    means = baseline.means(metric)
    failing = [
        name for name in baseline.cases if baseline.status.get(name) in ("fail", "error") or means.get(name, 1) < 1
    ]
    if not values:
        return failing
    commands = {case.key.parent for case in baseline.cases.values()}
    chosen: list[str] = []
    for name in split_names(values, {*baseline.cases, *commands}):
        if tests := [test for test in failing if baseline.cases[test].key.parent == name]:
            chosen += tests
        elif name in baseline.cases:
            chosen.append(name)
        elif name not in commands:
            raise _unknown(name, list(baseline.cases))
    return list(dict.fromkeys(chosen))


def _unknown(name: str, known: list[str]) -> KaizenError:
    return KaizenError(f"--failing names {name!r}, but no case has that id. {suggest(name, known)}")
