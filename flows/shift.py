"""One flow run: its session, deadline, credentials, retries and report."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import quote

from prefect import State, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.blocks.system import Secret
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run
from prefect.states import Completed, Failed
from prefect.utilities.timeout import timeout

from kaizen_core.loop.session import Session, open_session
from kaizen_core.loop.shards import without_prefect
from kaizen_core.records.errors import KaizenError, Outage
from kaizen_core.records.report import Report
from kaizen_core.records.watcher import Watcher
from kaizen_core.redact import learn, printable
from kaizen_core.report.markdown import escape, markdown

T = TypeVar("T")

_OUTAGE, _REFUSED = "Outage", "Refused"
UNTOLD = 3
"""The exit code of work that was not done. A failing case or a rejected patch is a result."""


class Terms(NamedTuple):
    """The parameters that every flow has."""

    config: str
    max_cost: float | None
    timeout: float
    retry_delays: Sequence[float]
    secrets: Mapping[str, str] | None
    dask: str | None = None


class Shift:
    def __init__(self, session: Session, retry_delays: Sequence[float], pages: list[tuple[Report, str]]) -> None:
        self.session = session
        self._retry_delays = retry_delays
        self._pages = pages

    def stage(self, name: str, work: Callable[[], T], outage: Callable[[T], str | None] = lambda _: None) -> T:
        """Do `work` as a task, and again after each delay while it raises `Outage` or its result tells of an `outage`.

        Gives the last result. The work and its result pass Prefect by, so neither a key nor a cached result can.
        """
        ends: list[T | KaizenError] = []

        def attempt() -> State[Any] | None:
            try:
                ends.append(result := work())
            except KaizenError as problem:
                ends.append(problem)
                return Failed(
                    message=printable(str(problem)), name=_OUTAGE if isinstance(problem, Outage) else _REFUSED
                )
            return Failed(message=printable(why), name=_OUTAGE) if (why := outage(result)) else None

        as_task = task(
            name=name,
            retries=len(self._retry_delays),
            retry_delay_seconds=list(self._retry_delays),
            retry_condition_fn=lambda task, task_run, state: state.name == _OUTAGE,
            cache_policy=NO_CACHE,
            persist_result=False,
        )
        last = as_task(attempt)(return_state=True)
        if last.is_failed() and last.name not in (_OUTAGE, _REFUSED):
            last.result()  # Raises what no step should have.
        if isinstance(ends[-1], KaizenError):
            raise ends[-1]
        return ends[-1]

    def report(self, report: Report, links: Mapping[str, str] | None = None) -> None:
        """Add to the flow run's artifact. `links` are pull requests, by branch."""
        self.session.watcher.note(report.summary)
        lines = (
            f"- [Pull request for {escape(name)}]({quote(url, safe=':/')})\n" for name, url in (links or {}).items()
        )
        self._pages.append((report, "".join(lines)))


def work_shift(kind: str, terms: Terms, body: Callable[[Shift], object]) -> State[Any]:
    """Gives the flow run's last state. Whatever was reported becomes an artifact, however the run ends."""
    pages: list[tuple[Report, str]] = []
    key = f"kaizen-{kind}"
    try:
        with timeout(terms.timeout), contextlib.ExitStack() as stack:
            session = _open(terms, stack)
            key = "-".join([key, *re.findall("[a-z0-9]+", session.suite.name.lower())])
            body(Shift(session, terms.retry_delays, pages))
    except KaizenError as problem:
        get_run_logger().error(printable(str(problem)))
        pages.append((Report(str(problem), exit_code=UNTOLD), ""))
    except TimeoutError:
        pages.append((Report(f"Timed out after {terms.timeout:g} s. Finished trials are stored."), ""))
        return Failed(message=_summary(pages), name="TimedOut")
    finally:
        if pages:
            text = "\n---\n\n".join(f"{links}\n{markdown(report)}" for report, links in pages)
            create_markdown_artifact(text, key, escape(_summary(pages)))
    done = all(report.exit_code != UNTOLD for report, _ in pages)
    return (Completed if done else Failed)(message=_summary(pages))


def _summary(pages: list[tuple[Report, str]]) -> str:
    return printable(" ".join(report.summary for report, _ in pages))


def _open(terms: Terms, stack: contextlib.ExitStack) -> Session:
    session = open_session(Path(terms.config), _Log(), terms.max_cost)
    env = without_prefect(session.env) | {name: _secret(name, block) for name, block in (terms.secrets or {}).items()}
    session = dataclasses.replace(session, env=env, flow_run_id=flow_run.id)
    if not terms.dask:
        return session
    try:
        from .cluster import connect
    except ModuleNotFoundError as problem:
        raise KaizenError("`dask` needs prefect-dask. Install Kaizen with its `dask` extra.") from problem
    return dataclasses.replace(session, remote=stack.enter_context(connect(terms.dask)))


def _secret(name: str, block: str) -> str:
    try:
        value = str(cast(Secret[Any], Secret.load(block)).get())
    except ValueError:
        # The name is not repeated, since a common slip is to give the secret itself.
        raise KaizenError(f"`secrets` names no Secret block for {name}. Create one, and give its name.") from None
    learn({"SECRET": value})  # Whatever its variable is called.
    return value


class _Log(Watcher):
    def __init__(self) -> None:
        self._logger = get_run_logger()  # Now, since the threads that run trials have no Prefect context.

    def note(self, text: str) -> None:
        self._logger.info(printable(text))

    def stage(self, name: str, total: int | None = None) -> None:
        self.note(name if total is None else f"{name}: {total:,} to run")
