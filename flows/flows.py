"""The flows. One is Completed when it has a result, even a failing case or a rejected patch, and Failed when not."""

from typing import Annotated, Any, Literal

from prefect import State, flow
from pydantic import Field

from kaizen_core import api
from kaizen_core.records.base import replace
from kaizen_core.records.results import FixResult, RunResult
from kaizen_core.records.variant import Tip

from . import tasks
from .events import announce
from .flow_run import UNFINISHED, FlowOptions, FlowRun
from .schedules import MAX_COST, MAX_OPEN_PRS
from .tasks import RETRY_DELAYS, TRIALS_TIMEOUT, Context

Config = Annotated[str, Field(description="The suite file.")]
Branch = Annotated[str | None, Field(description="By default gate.base_branch, else the checked-out branch.")]
MaxCost = Annotated[float | None, Field(gt=0, description="US dollars for this flow run, with its retries.")]
Timeout = Annotated[float, Field(gt=0, le=30 * 86400, description="Seconds for this flow run, with its retries.")]
TaskTimeouts = Annotated[
    dict[
        Literal["fetch", "baseline", "run", "confirm", "bisect", "evaluate", "fix", "optimize", "publish"],
        Annotated[float, Field(gt=0)],
    ]
    | None,
    Field(description="Seconds for one try of a task, by the task's name."),
]
RetryDelays = Annotated[
    list[Annotated[float, Field(ge=0)]],
    Field(max_length=50, description="Seconds to wait before each retry after an outage."),
]
Secrets = Annotated[
    dict[str, str] | None, Field(description="For each environment variable, the name of its Secret block.")
]
Dask = Annotated[str | None, Field(description="A Dask scheduler's address, whose workers then run the trials.")]
Repeats = Annotated[int | None, Field(ge=1, le=10_000, description="Trials of each case. By default the suite's.")]
Fixer = Annotated[
    Literal["model", "command", "mutate", "copilot"] | None,
    Field(description="By default the suite's fixer.command, else the model."),
]
Proposer = Annotated[
    Literal["model", "command", "copilot"] | None,
    Field(description="What proposes edits. By default the suite's fixer.command, else the model."),
]
OpenPr = Annotated[bool, Field(description="Push each branch and open its pull request, if there is a token.")]
MaxOpenPrs = Annotated[int, Field(ge=0, description="Open no new pull request while this many of Kaizen's are open.")]

_CONFIG = "kaizen.yaml"
_MAX_BISECTED = 5
"""One commit may break a hundred cases, and a search for each would say little more."""


@flow(name="kaizen-baseline", persist_result=False)
def baseline(
    config: Config = _CONFIG,
    branch: Branch = None,
    repeats: Repeats = None,
    max_cost: MaxCost = MAX_COST,
    timeout: Timeout = TRIALS_TIMEOUT,
    retry_delays: RetryDelays = RETRY_DELAYS,
    secrets: Secrets = None,
    dask: Dask = None,
    task_timeouts: TaskTimeouts = None,
) -> State[Any]:
    """Record how every case does on the branch's newest commit."""

    flow_run = FlowRun("baseline", FlowOptions(config, max_cost, timeout, task_timeouts, retry_delays, secrets, dask))

    def body(context: Context) -> None:
        tip = flow_run.task(tasks.fetch)(context, branch)
        _report_run(flow_run, context, flow_run.task(tasks.baseline)(context, tip, repeats))

    return flow_run.execute(body)


@flow(name="kaizen-run", persist_result=False)
def run(
    config: Config = _CONFIG,
    branch: Branch = None,
    ids: Annotated[list[str] | None, Field(description="Only these cases: ids or globs.")] = None,
    tags: Annotated[list[str] | None, Field(description="Only cases with one of these tags.")] = None,
    repeats: Repeats = None,
    max_cost: MaxCost = MAX_COST,
    timeout: Timeout = TRIALS_TIMEOUT,
    retry_delays: RetryDelays = RETRY_DELAYS,
    secrets: Secrets = None,
    dask: Dask = None,
    task_timeouts: TaskTimeouts = None,
) -> State[Any]:
    """Run the suite on the branch's newest commit, and announce stable cases that now fail."""

    flow_run = FlowRun("run", FlowOptions(config, max_cost, timeout, task_timeouts, retry_delays, secrets, dask))

    def body(context: Context) -> None:
        tip = flow_run.task(tasks.fetch)(context, branch)
        _report_run(flow_run, context, flow_run.task(tasks.run)(context, tip, ids or (), tags or (), repeats))

    return flow_run.execute(body)


@flow(name="kaizen-evaluate", persist_result=False)
def evaluate(
    config: Config = _CONFIG,
    branch: Annotated[str | None, Field(description="The branch to judge. By default the working tree.")] = None,
    base: Annotated[str | None, Field(description="By default the merge-base with the base branch.")] = None,
    failing: Annotated[list[str] | None, Field(description="The cases to repair. By default all that fail.")] = None,
    full: Annotated[bool, Field(description="Run every case on both arms.")] = False,
    max_cost: MaxCost = MAX_COST,
    timeout: Timeout = TRIALS_TIMEOUT,
    retry_delays: RetryDelays = RETRY_DELAYS,
    secrets: Secrets = None,
    dask: Dask = None,
    task_timeouts: TaskTimeouts = None,
    quick: Annotated[bool, Field(description="Look for harm only in the control sample.")] = False,
    no_worse: Annotated[bool, Field(description="Ask only whether the change does harm.")] = False,
) -> State[Any]:
    """Judge a change against its base, with fresh pairs of trials."""

    flow_run = FlowRun("evaluate", FlowOptions(config, max_cost, timeout, task_timeouts, retry_delays, secrets, dask))

    def body(context: Context) -> None:
        tip = flow_run.task(tasks.fetch)(context, branch) if branch else None
        chosen_base = base or _merge_base(flow_run, context, tip)
        evaluation = flow_run.task(tasks.evaluate)(context, tip, chosen_base, failing or (), full, quick, no_worse)
        flow_run.report(api.reports.evaluation_report(evaluation))

    return flow_run.execute(body)


@flow(name="kaizen-fix", persist_result=False)
def fix(
    config: Config = _CONFIG,
    branch: Branch = None,
    fixer: Fixer = None,
    open_pr: OpenPr = False,
    max_open_prs: MaxOpenPrs = MAX_OPEN_PRS,
    max_cost: MaxCost = MAX_COST,
    timeout: Timeout = TRIALS_TIMEOUT,
    retry_delays: RetryDelays = RETRY_DELAYS,
    secrets: Secrets = None,
    task_timeouts: TaskTimeouts = None,
    dask: Dask = None,
) -> State[Any]:
    """Propose and prove a patch for each cause of failure on the branch's newest commit."""

    flow_run = FlowRun("fix", FlowOptions(config, max_cost, timeout, task_timeouts, retry_delays, secrets, dask))

    def body(context: Context) -> None:
        tip = flow_run.task(tasks.fetch)(context, branch)
        _report_fix(flow_run, context, flow_run.task(tasks.fix)(context, tip, fixer, open_pr), open_pr, max_open_prs)

    return flow_run.execute(body)


@flow(name="kaizen-optimize", persist_result=False)
def optimize(
    config: Config = _CONFIG,
    branch: Branch = None,
    budget: Annotated[int | None, Field(gt=0, description="Trials, for the search and its proof together.")] = None,
    fixer: Proposer = None,
    open_pr: OpenPr = False,
    max_open_prs: MaxOpenPrs = MAX_OPEN_PRS,
    max_cost: MaxCost = MAX_COST,
    timeout: Timeout = TRIALS_TIMEOUT,
    retry_delays: RetryDelays = RETRY_DELAYS,
    secrets: Secrets = None,
    task_timeouts: TaskTimeouts = None,
    dask: Dask = None,
) -> State[Any]:
    """Search for a better prompt on the branch's newest commit, and test it on held-out cases."""

    flow_run = FlowRun("optimize", FlowOptions(config, max_cost, timeout, task_timeouts, retry_delays, secrets, dask))

    def body(context: Context) -> None:
        tip = flow_run.task(tasks.fetch)(context, branch)
        result = flow_run.task(tasks.optimize)(context, tip, budget, fixer)
        if open_pr and result.branch:
            result = flow_run.task(tasks.publish_optimization)(context, result, max_open_prs)
        report = api.reports.optimization_report(result)
        pull_requests = {result.branch: result.pr_url} if result.branch and result.pr_url else {}
        flow_run.report(replace(report, exit_code=0) if result.verdict else report, pull_requests)

    return flow_run.execute(body)


@flow(name="kaizen-cycle", persist_result=False)
def cycle(
    config: Config = _CONFIG,
    branch: Branch = None,
    fixer: Fixer = None,
    open_pr: OpenPr = False,
    max_open_prs: MaxOpenPrs = MAX_OPEN_PRS,
    max_cost: MaxCost = MAX_COST,
    timeout: Timeout = TRIALS_TIMEOUT,
    retry_delays: RetryDelays = RETRY_DELAYS,
    secrets: Secrets = None,
    dask: Dask = None,
    task_timeouts: TaskTimeouts = None,
) -> State[Any]:
    """Run the suite on the branch's newest commit, fix what fails, and open pull requests."""

    flow_run = FlowRun("cycle", FlowOptions(config, max_cost, timeout, task_timeouts, retry_delays, secrets, dask))

    def body(context: Context) -> None:
        tip = flow_run.task(tasks.fetch)(context, branch)
        result = flow_run.task(tasks.run)(context, tip, (), (), None)
        _report_run(flow_run, context, result)
        if _has_failures(result):
            _report_fix(
                flow_run, context, flow_run.task(tasks.fix)(context, tip, fixer, open_pr), open_pr, max_open_prs
            )

    return flow_run.execute(body)


def _has_failures(result: RunResult) -> bool:
    """Whether there are failures to act on. After the spending cap there are none."""
    return not result.stopped and any(case.status == "fail" for case in result.cases)


def _report_run(flow_run: FlowRun, context: Context, result: RunResult) -> None:
    """Report a run, then confirm its regressions, find their causes, and announce them."""
    report = api.reports.run_report(result)
    flow_run.report(replace(report, exit_code=UNFINISHED) if result.stopped else report)
    if _has_failures(result) and (regressions := flow_run.task(tasks.confirm)(context, result)):
        try:
            for index, regression in enumerate(regressions[:_MAX_BISECTED]):
                regressions[index] = replace(regression, cause="The search for its cause did not finish.")
                regressions[index] = flow_run.task(tasks.bisect)(context, result.run, regression)
        finally:  # Even after a timeout, since later runs take these regressions to have been reported.
            flow_run.report(announce(result.run, regressions))


def _report_fix(flow_run: FlowRun, context: Context, result: FixResult, open_pr: bool, max_open: int) -> None:
    """Publish the branches if that is wanted, then report them."""
    if open_pr and any(each.branch for each in result.fixes):
        result = flow_run.task(tasks.publish)(context, result, max_open)
    for each in result.fixes:
        if note := each.pr_url or each.next_step:
            context.session.watcher.note(note)
    pull_requests = {each.branch: each.pr_url for each in result.fixes if each.branch and each.pr_url}
    report = api.reports.fix_report(result)
    # A branch that could not be published is kept, and the next cycle tries again.
    has_branch = any(each.branch for each in result.fixes)
    flow_run.report(replace(report, exit_code=0) if has_branch else report, pull_requests)


def _merge_base(flow_run: FlowRun, context: Context, tip: Tip | None) -> str | None:
    """Where a branch left the newest commit of the base branch."""
    if not (tip and tip.commit):
        return None
    main = flow_run.task(tasks.fetch)(context, None).commit
    return api.merge_base(context.session, main, tip.commit) if main and main != tip.commit else None
