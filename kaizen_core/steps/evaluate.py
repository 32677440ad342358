"""`evaluate`: gates the working tree, uncommitted edits included, against a base."""

import dataclasses
from collections.abc import Sequence

from ..experiment.baseline import Baseline, baseline_of, ensure_baseline
from ..experiment.executor import Executor
from ..experiment.experiment import Experiment
from ..experiment.gating import cases_for_gate, make_plan, run_gate
from ..experiment.graders import Remeasured, calls_functions, remeasure
from ..experiment.pairs import Arms
from ..experiment.recorder import new_id, new_run, recording
from ..experiment.self_check import Clues
from ..experiment.session import Session
from ..gate import Plan
from ..records.base import Metric, Record
from ..records.errors import KaizenError, suggest
from ..records.suite import Case
from ..records.variant import Tip
from ..records.verdict import Evaluation
from ..suite.select import named_test, split_names
from .choose_arms import Change, patch_against_base, variant_against_working_tree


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
    _check_options(options)
    cases = cases_for_gate(session.suite)
    _check_names(options.failing, cases)
    tip = options.at.commit if options.at else None
    if options.variant is None:
        change = patch_against_base(session, tip, options.base, no_worse=options.no_worse)
    else:
        change = variant_against_working_tree(session, options.variant)

    with session.open_executor() as executor:
        baseline = _baseline(session, executor, change, cases, options)
        without_graders = dict(baseline.status)
        with recording(session, new_run(session, "evaluate", change.original)) as recorder:
            experiment = Experiment(session, executor, recorder, {case.id: case for case in cases}, new_id())
            has_other_tests = change.graders or (options.variant and any(case.adapter for case in cases))
            baseline, dropped, uncollected = (
                remeasure(experiment, change.base, baseline) if has_other_tests else Remeasured(baseline, [])
            )
            experiment = dataclasses.replace(experiment, cases=baseline.cases)
            plan = _plan(experiment, baseline, change, dropped, options)
            notes = list(change.notes)
            if not plan.failing and not plan.paired:
                notes.append("No case fails on the base, so there was nothing to gain: only harm was looked for.")
            if uncollected:
                notes.append(f"The base cannot run some of the edited tests ({uncollected}), so it ran them unedited.")
            is_working_tree = not (tip or options.variant)
            clues = Clues(
                is_working_tree=is_working_tree,
                uncollected=uncollected,
                graders=change.graders,
                not_judged=change.not_judged,
                unsure_graders=change.unsure_graders,
                without_graders=without_graders,
                stored_failures=list({each.case_id: None for each in baseline.reused if each.status == "fail"}),
                edited=[file.path for file in change.files] if is_working_tree else [],
            )
            arms = Arms(change.base, change.candidate, change.original, dropped)
            if options.no_worse and change.with_old_tests and change.with_old_tests.files:
                arms = arms._replace(with_old_tests=change.with_old_tests)
            return run_gate(experiment, plan, arms, baseline, change.base_label, notes, clues)


def _check_options(options: EvaluateOptions) -> None:
    if options.quick and options.full:
        raise KaizenError("--quick leaves cases out and --full runs them all. Give only one.")
    if options.no_worse and options.failing:
        raise KaizenError("--failing names cases to repair, and --no-worse asks only about harm. Give only one.")
    if options.variant is not None and (options.base or options.at):
        raise KaizenError("A variant's base is the working tree. To compare with a commit, give a variant its `ref`.")
    if options.variant is not None and options.quick and not (options.failing or options.no_worse):
        raise KaizenError("A variant's gain may be in any case, so --quick needs --failing or --no-worse.")


def _baseline(
    session: Session, executor: Executor, change: Change, cases: list[Case], options: EvaluateOptions
) -> Baseline:
    """Where the gate runs the base beside the candidate, a new baseline would only repeat those trials."""
    if options.variant:
        return baseline_of(cases, [])
    # Under a changed check function, the commit's own result is of use only to the self-check.
    is_regraded = bool(change.graders) and not change.unsure_graders
    storable = [case for case in cases if not (is_regraded and calls_functions(case))]
    runners_only = options.no_worse and not change.unsure_graders
    return ensure_baseline(session, executor, change.original, storable, runners_only=runners_only)


def _plan(
    experiment: Experiment, baseline: Baseline, change: Change, dropped: list[str], options: EvaluateOptions
) -> Plan:
    # A deleted test file shows only when its tests are asked for.
    deletes_files = any(not file.new for file in change.files)
    deletes_tests = deletes_files and any(case.adapter for case in experiment.session.suite.cases)
    # With no baseline to point at failures, a variant's gain could be anywhere.
    is_blind = bool(options.variant) and not (options.failing or options.no_worse)
    return make_plan(
        experiment,
        baseline,
        _failing(baseline, options.failing, experiment.session.suite.gate.metric),
        aimed=bool(options.failing),
        retest=dropped,
        sweep=deletes_tests or not options.quick,
        screen_all=deletes_tests or options.full or is_blind,
        paired=options.no_worse or options.full or bool(options.variant),
        name_all=options.full,
        no_worse=options.no_worse,
        always_run_control=True,
    )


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
