"""Keeps both arms under the same tests and checks, when the candidate has changed them."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ..policy.graders import function_files
from ..policy.policy import Policy
from ..records.base import Status
from ..records.expect import PROMPTFOO
from ..records.suite import Case, Suite
from ..records.variant import Blob, Variant
from ..repo.repository import Difference
from .baseline import Baseline, baseline_of
from .experiment import Experiment, Request

# A fixer may not touch these, but a person's edit may change the agent, and must not be copied onto the base.
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "package.json", ".gitmodules")


# How Python, JavaScript, TypeScript, Go, Java, C# and Rust say that code uses a name that is not there.
_MISSING_NAME = re.compile(
    r"(ImportError|ModuleNotFoundError|AttributeError: module|No module named"
    r"|does not provide an export|is not a function|Cannot find module|error TS2(305|307|724)"
    r"|undefined: |cannot find symbol|error CS(0103|0117|0246|1061)|error\[E04(25|32|33)\]).*"
)


class Remeasured(NamedTuple):
    baseline: Baseline
    dropped_tests: list[str]
    """Tests that passed, and that the base cannot run as the candidate has them."""
    uncollected: str | None = None


def changed_graders(policy: Policy, changes: Sequence[Difference]) -> dict[str, Blob | None]:
    """The tests, fixtures, check functions and rubrics that a patch adds or edits. Deleted ones stay on the base."""
    if not _runs_project_files(policy.suite, functions=True):
        return {}
    suite_files = set(map(policy.from_top, policy.suite.files))
    return {
        path: new
        for path, _, new in changes
        if new
        and path not in suite_files
        and path.rpartition("/")[2] not in _MANIFESTS
        and (policy.affects_grading(path) or _is_read_by_checks(policy, path))
        and not (policy.may_be_the_agents(path) and policy.is_named_to_fix(path))
    }


def _is_read_by_checks(policy: Policy, path: str) -> bool:
    return path not in policy.agent_files and policy.grading_code.only_checks_read(path)


def needed_in_the_arm(
    policy: Policy, graders: Mapping[str, Blob | None], missing: Collection[str]
) -> dict[str, Blob | None]:
    """Those graders that another version of the agent must have among its own files. It lacks the `missing` ones.

    Of a module that it has, check functions import the code of `Variant.graded_by`, since the agent may use it too.
    """
    suite = policy.suite
    shared = {*policy.agent_files, *map(policy.from_top, function_files(suite))}
    runs_code = _runs_project_files(suite, functions=False)
    return {
        path: blob
        for path, blob in graders.items()
        if path in missing or (path not in shared and (runs_code or not path.endswith(".py")))
    }


def calls_functions(case: Case) -> bool:
    return any(expect.functions for expect in case.expects)


def _runs_project_files(suite: Suite, *, functions: bool) -> bool:
    """Whether anything but the agent reads the project's files. Check functions count only if asked for."""
    return suite.hooks.manage_state or any(
        case.command
        or case.hooks
        or (case.agent and case.agent.target not in (None, PROMPTFOO))
        or any(
            (functions and expect.functions) or expect.scripts or expect.checks.keys() - {PROMPTFOO}
            for expect in case.expects
        )
        for case in suite.cases
    )


def remeasure(experiment: Experiment, base: Variant, stored: Baseline) -> Remeasured:
    """The baseline under the base's new graders. The experiment's cases are the suite's own, with each command whole.

    An edited test may use a name that only the candidate has. That the base then fails it is no gain, so such a test
    is run on the base as it was before the edit.
    """
    affected = {case.id: case for case in experiment.cases.values() if case.command or calls_functions(case)}
    experiment.session.watcher.stage("Base, with the changed tests")
    outcomes, unloadable = [], {}
    for trial in experiment.trials("probe", Request(base, affected)):
        is_new_failure = trial.status in ("fail", "error") and stored.status.get(trial.case_id) not in ("fail", "error")
        found = _MISSING_NAME.search(f"{trial.reason}\n{trial.output[-10_000:]}") if is_new_failure else None
        if found and affected[trial.key.parent].command:
            unloadable[trial.case_id] = found[0]
        else:
            outcomes.append(trial.outcome)
    new = baseline_of(list(affected.values()), outcomes)
    new = new._replace(cases={name: case for name, case in new.cases.items() if name not in unloadable})
    dropped = {
        name: stored.cases[name]
        for name in stored.having("pass")
        if name in unloadable or (stored.cases[name].tests and new.status.get(name, "skip") == "skip")
    }
    kept = {name: case for name, case in stored.cases.items() if case.key.parent not in affected}
    order = {name: index for index, name in enumerate(experiment.cases)}
    merged = sorted((kept | new.cases | dropped).values(), key=lambda case: order[case.key.parent])
    status: dict[str, Status] = stored.status | new.status | dict.fromkeys(dropped, "pass")
    cases = {case.id: case for case in merged}
    baseline = stored._replace(
        cases=cases,
        status={name: status[name] for name in cases if name in status},
        outcomes=[each for each in stored.outcomes if each.case_id not in new.cases] + new.outcomes,
    )
    return Remeasured(baseline, list(dropped), next(iter(unloadable.values()), None))
