"""One flow run: its session, deadline, credentials and report."""

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast
from urllib.parse import quote

from prefect import State, Task, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.blocks.system import Secret
from prefect.runtime import flow_run
from prefect.states import Completed, Failed
from prefect.utilities.timeout import timeout

from kaizen_core import api
from kaizen_core.records.errors import KaizenError
from kaizen_core.records.report import Report
from kaizen_core.records.watcher import Watcher

from .tasks import TRIALS_TIMEOUT, Context, Incomplete

P = ParamSpec("P")
R = TypeVar("R")

UNFINISHED = 3
"""The exit code of work that was not done. A failing case or a rejected patch is a result."""


class FlowOptions(NamedTuple):
    """The parameters that every flow has."""

    config: str
    max_cost: float | None
    timeout: float
    task_timeouts: Mapping[Any, float] | None
    retry_delays: Sequence[float]
    secrets: Mapping[str, str] | None
    dask: str | None


class _TaskTimedOut(Exception):
    pass


class FlowRun:
    def __init__(self, kind: str, options: FlowOptions) -> None:
        self._key = f"kaizen-{kind}"
        self._options = options
        self._reports: list[Report] = []
        self._pages: list[str] = []

    def execute(self, body: Callable[[Context], object]) -> State[Any]:
        """Returns the flow run's last state. Whatever was reported becomes an artifact, however the run ends."""
        try:
            with timeout(self._options.timeout), contextlib.ExitStack() as stack:
                session = _open_session(self._options, stack)
                self._key = "-".join([self._key, *re.findall("[a-z0-9]+", session.suite.name.lower())])
                body(Context(session))
        except KaizenError as problem:
            get_run_logger().error(api.printable(str(problem)))
            self._add(Report(str(problem), exit_code=UNFINISHED))
        except (TimeoutError, _TaskTimedOut) as problem:
            what = problem if isinstance(problem, _TaskTimedOut) else f"Timed out after {self._options.timeout:g} s."
            self._add(Report(f"{what} Finished trials are stored."))
            return Failed(message=self._summary(), name="TimedOut")
        finally:
            if self._pages:
                text = "\n---\n\n".join(self._pages)
                create_markdown_artifact(text, self._key, api.reports.escape_markdown(self._summary()))
        if any(report.exit_code == UNFINISHED for report in self._reports):
            return Failed(message=self._summary())
        return Completed(message=self._summary())

    def task(self, task: Task[P, R]) -> Callable[P, R]:
        """The task, with this flow run's retry delays and timeouts. If retries run out, its last result stands."""
        options = self._options
        seconds = task.timeout_seconds or options.timeout
        if seconds == TRIALS_TIMEOUT:  # A flow run that is given longer may spend it all on trials.
            seconds = max(seconds, options.timeout)
        seconds = (options.task_timeouts or {}).get(task.name, seconds)
        delays = list(options.retry_delays)
        configured = task.with_options(retries=len(delays), retry_delay_seconds=delays, timeout_seconds=seconds)

        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                return configured(*args, **kwargs)
            except Incomplete as incomplete:
                return cast(R, incomplete.result)
            except TimeoutError:
                raise _TaskTimedOut(f"Timed out after {seconds:g} s in the task `{task.name}`.") from None

        return call

    def report(self, report: Report, pull_requests: Mapping[str, str] | None = None) -> None:
        """Log a report's summary, and add it to the artifact. `pull_requests` are addresses, by branch."""
        get_run_logger().info(api.printable(report.summary))
        links = "".join(
            f"- [Pull request for {api.reports.escape_markdown(branch)}]({quote(url, safe=':/')})\n"
            for branch, url in (pull_requests or {}).items()
        )
        self._add(report, links)

    def _add(self, report: Report, links: str = "") -> None:
        self._reports.append(report)
        self._pages.append(f"{links}\n{api.reports.as_markdown(report)}")

    def _summary(self) -> str:
        return api.printable(" ".join(report.summary for report in self._reports))


def _open_session(options: FlowOptions, stack: contextlib.ExitStack) -> api.Session:
    secrets = {name: _load_secret(name, block) for name, block in (options.secrets or {}).items()}
    cluster = None
    if options.dask:
        try:
            from .cluster import DaskCluster
        except ModuleNotFoundError as problem:
            raise KaizenError("`dask` needs prefect-dask. Install Kaizen with its `dask` extra.") from problem
        cluster = stack.enter_context(contextlib.closing(DaskCluster(options.dask)))
    return api.open_session(
        options.config, _FlowLog(), options.max_cost, flow_run_id=flow_run.id, secrets=secrets, cluster=cluster
    )


def _load_secret(name: str, block: str) -> str:
    try:
        return str(cast(Secret[Any], Secret.load(block)).get())
    except ValueError:
        # The block's name is not repeated, since a common slip is to give the secret itself.
        raise KaizenError(f"`secrets` names no Secret block for {name}. Create one, and give its name.") from None


class _FlowLog(Watcher):
    def __init__(self) -> None:
        self._logger = get_run_logger()  # Now, since other threads have no Prefect context.

    def note(self, text: str) -> None:
        self._logger.info(api.printable(text))

    def stage(self, name: str, total: int | None = None) -> None:
        self.note(name if total is None else f"{name}: {total:,} to run")
