"""The flows. One is Completed when it has a result, even a failing case or a rejected patch, and Failed when not."""

from typing import Annotated, Any, Literal

from prefect import State, flow
from pydantic import Field

from kaizen_core.loop.running import RunOptions

from . import stages
from .schedules import MAX_COST, MAX_OPEN_PRS
from .shift import Shift, Terms, work_shift

Config = Annotated[str, Field(description="The suite file.")]
Branch = Annotated[str | None, Field(description="By default gate.base_branch, else the checked-out branch.")]
MaxCost = Annotated[float | None, Field(gt=0, description="US dollars for this flow run, with its retries.")]
Timeout = Annotated[float, Field(gt=0, le=30 * 86400, description="Seconds for this flow run, with its retries.")]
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
OpenPr = Annotated[bool, Field(description="Push each branch and open its pull request, if there is a token.")]
MaxOpenPrs = Annotated[int, Field(ge=0, description="Open no new pull request while this many of Kaizen's are open.")]

_CONFIG = "kaizen.yaml"
_TIMEOUT = 3 * 3600
_DELAYS = [60.0, 300.0, 900.0]


@flow(name="kaizen-baseline", persist_result=False)
def baseline(
    config: Config = _CONFIG,
    branch: Branch = None,
    repeats: Repeats = None,
    max_cost: MaxCost = MAX_COST,
    timeout: Timeout = _TIMEOUT,
    retry_delays: RetryDelays = _DELAYS,
    secrets: Secrets = None,
    dask: Dask = None,
) -> State[Any]:
    """Record how every case does on the branch's newest commit."""

    def body(shift: Shift) -> None:
        stages.run(shift, "baseline", stages.fetch(shift, branch), RunOptions(repeats=repeats))

    return work_shift("baseline", Terms(config, max_cost, timeout, retry_delays, secrets, dask), body)


@flow(name="kaizen-run", persist_result=False)
def run(
    config: Config = _CONFIG,
    branch: Branch = None,
    ids: Annotated[list[str] | None, Field(description="Only these cases: ids or globs.")] = None,
    tags: Annotated[list[str] | None, Field(description="Only cases with one of these tags.")] = None,
    repeats: Repeats = None,
    max_cost: MaxCost = MAX_COST,
    timeout: Timeout = _TIMEOUT,
    retry_delays: RetryDelays = _DELAYS,
    secrets: Secrets = None,
    dask: Dask = None,
) -> State[Any]:
    """Run the suite on the branch's newest commit, and announce stable cases that now fail."""

    def body(shift: Shift) -> None:
        stages.run(shift, "run", stages.fetch(shift, branch), RunOptions(ids or (), tags or (), repeats))

    return work_shift("run", Terms(config, max_cost, timeout, retry_delays, secrets, dask), body)


@flow(name="kaizen-evaluate", persist_result=False)
def evaluate(
    config: Config = _CONFIG,
    branch: Annotated[str | None, Field(description="The branch to judge. By default the working tree.")] = None,
    base: Annotated[str | None, Field(description="By default the merge-base with the base branch.")] = None,
    failing: Annotated[list[str] | None, Field(description="The cases to repair. By default all that fail.")] = None,
    full: Annotated[bool, Field(description="Run every case, not only the control sample.")] = False,
    max_cost: MaxCost = MAX_COST,
    timeout: Timeout = _TIMEOUT,
    retry_delays: RetryDelays = _DELAYS,
    secrets: Secrets = None,
    dask: Dask = None,
) -> State[Any]:
    """Judge a change against its base, with fresh pairs of trials."""

    def body(shift: Shift) -> None:
        stages.evaluate(shift, branch, base, failing or (), full)

    return work_shift("evaluate", Terms(config, max_cost, timeout, retry_delays, secrets, dask), body)


@flow(name="kaizen-fix", persist_result=False)
def fix(
    config: Config = _CONFIG,
    branch: Branch = None,
    fixer: Fixer = None,
    open_pr: OpenPr = False,
    max_open_prs: MaxOpenPrs = MAX_OPEN_PRS,
    max_cost: MaxCost = MAX_COST,
    timeout: Timeout = _TIMEOUT,
    retry_delays: RetryDelays = _DELAYS,
    secrets: Secrets = None,
) -> State[Any]:
    """Propose and prove a patch for each cause of failure on the branch's newest commit."""

    def body(shift: Shift) -> None:
        stages.fix(shift, stages.fetch(shift, branch), fixer, open_pr, max_open_prs)

    return work_shift("fix", Terms(config, max_cost, timeout, retry_delays, secrets), body)


@flow(name="kaizen-cycle", persist_result=False)
def cycle(
    config: Config = _CONFIG,
    branch: Branch = None,
    fixer: Fixer = None,
    open_pr: OpenPr = False,
    max_open_prs: MaxOpenPrs = MAX_OPEN_PRS,
    max_cost: MaxCost = MAX_COST,
    timeout: Timeout = _TIMEOUT,
    retry_delays: RetryDelays = _DELAYS,
    secrets: Secrets = None,
    dask: Dask = None,
) -> State[Any]:
    """Run the suite on the branch's newest commit, fix what fails, and open pull requests."""

    def body(shift: Shift) -> None:
        tip = stages.fetch(shift, branch)
        if stages.has_failures(stages.run(shift, "run", tip, RunOptions())):
            stages.fix(shift, tip, fixer, open_pr, max_open_prs)

    return work_shift("cycle", Terms(config, max_cost, timeout, retry_delays, secrets, dask), body)
