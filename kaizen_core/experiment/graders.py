"""Keeps both arms under the same tests and checks, when the candidate has changed them."""

from ..policy.policy import Policy
from ..records.base import Status
from ..records.suite import Case
from ..records.variant import Blob, Variant
from .baseline import Baseline, baseline_of
from .experiment import Experiment, Request
from .session import Session

# A fixer may not touch these, but a person's edit may change the agent, and must not be copied onto the base.
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "package.json", ".gitmodules")


def changed_graders(session: Session, commit: str, tree: str) -> dict[str, Blob | None]:
    """The tests, fixtures and check functions that `tree` adds or edits. Those that it deletes stay on the base."""
    policy = Policy(session.suite, session.checkout.top)
    suite_files = set(map(policy.from_top, session.suite.files))
    return {
        path: new
        for path, _, new in session.repo.differences(commit, tree)
        if new
        and path not in suite_files
        and path.rpartition("/")[2] not in _MANIFESTS
        and policy.affects_grading(path)
    }


def calls_functions(case: Case) -> bool:
    return any(expect.functions for expect in case.expects)


def remeasure(experiment: Experiment, base: Variant, stored: Baseline) -> tuple[Baseline, list[str]]:
    """The baseline under the base's new graders, and the tests that passed but which those graders have dropped.

    The experiment's cases are the suite's own, with each command still whole.
    """
    affected = {case.id: case for case in experiment.cases.values() if case.command or calls_functions(case)}
    experiment.session.watcher.stage("Base, with the changed tests")
    trials = experiment.trials("probe", Request(base, affected))
    new = baseline_of(list(affected.values()), (trial.outcome for trial in trials))
    dropped = {
        name: stored.cases[name]
        for name in stored.having("pass")
        if stored.cases[name].tests and new.status.get(name, "skip") == "skip"
    }
    kept = {name: case for name, case in stored.cases.items() if case.key.parent not in affected}
    order = {name: index for index, name in enumerate(experiment.cases)}
    merged = sorted((kept | new.cases | dropped).values(), key=lambda case: order[case.key.parent])
    status: dict[str, Status] = stored.status | new.status | dict.fromkeys(dropped, "pass")
    cases = {case.id: case for case in merged}
    return stored._replace(cases=cases, status={name: status[name] for name in cases if name in status}), list(dropped)
