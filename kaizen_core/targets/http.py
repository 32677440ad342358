"""An agent behind an HTTP endpoint that accepts a JSON POST."""

import threading
import time
from functools import partial

import httpx2
import msgspec

from ..records.agent import Agent
from ..records.base import replace
from ..records.protocols import Workspace
from ..records.suite import Case
from ..records.trial import Trace
from .answers import decode_answer
from .capture.observe import observe
from .child.kaizen_provider_errors import ENDPOINT_STATUSES, lacks_a_key
from .child.kaizen_values import data_url
from .conversation import Arguments, as_payload, run_conversation
from .endpoint import Endpoint, expand_headers
from .missing_key import last_exception, with_missing_key
from .process import MAX_OUTPUT, Processes
from .reasons import TOO_LONG, last_lines, timed_out, with_log
from .service import run_on_service, service_pool

_TRACEBACK_SECONDS = 0.1
"""How long to wait for the log of a failed request. uvicorn prints the traceback after it has answered."""


class HttpAgent:
    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        self._agent = agent
        self._env = workspace.env
        self._processes = Processes(workspace.env)
        self._servers = service_pool(Endpoint, agent, workspace, self._processes, shared=not agent.has_fixed_port)
        self._lock = threading.Lock()
        self._client: httpx2.Client | None = None
        self._missing_key = ""
        """The exception by which the server said so. Kept, since trials that share a server share its log."""

    def run(self, case: Case, timeout: float) -> Trace:
        headers = httpx2.Headers({"Content-Type": "application/json", "User-Agent": "kaizen"})
        headers.update(expand_headers(self._agent.headers, self._env))

        def trial(server: Endpoint) -> Trace:
            return run_conversation(case, timeout, partial(self._ask, server, headers))

        return run_on_service(self._servers, timeout, trial)

    def close(self) -> None:
        self._processes.close()
        self._servers.close()

    def _ask(self, server: Endpoint, headers: httpx2.Headers, arguments: Arguments, timeout: float) -> Trace:
        body = msgspec.json.encode(as_payload(arguments))
        limits = httpx2.Timeout(timeout).as_dict()
        # Not built by the client, which would add the cookies of earlier trials.
        request = httpx2.Request("POST", server.url, headers=headers, content=body, extensions={"timeout": limits})
        client = self._get_client(server)
        started = time.monotonic()
        try:
            trace = _send(client, request, started + timeout)
        except httpx2.RequestError as problem:
            trace = _request_failure(server, problem, timeout)
        trace = replace(trace, seconds=time.monotonic() - started)
        if server.child and not server.stopped:
            trace = self._with_log(trace, server)
        return observe(trace, server.traffic.take(), arguments, server.workspace.models.prices)

    def _with_log(self, trace: Trace, server: Endpoint) -> Trace:
        """Add the server's log. A failed request is an error if the log or the response says that a key is missing."""
        if trace.fault:
            time.sleep(_TRACEBACK_SECONDS)
        with self._lock:
            log = server.take_log()
            if lacks_a_key(exception := last_exception(log), self._env):
                self._missing_key = exception
        return with_missing_key(replace(trace, log=log), self._missing_key or trace.fault or "", self._env)

    def _get_client(self, server: Endpoint) -> httpx2.Client:
        with self._lock:
            # A connection is never reused: the server may be closing it, or may have been replaced.
            limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
            self._client = self._client or httpx2.Client(limits=limits, trust_env=not server.is_local)
            return self._client


def _send(client: httpx2.Client, request: httpx2.Request, deadline: float) -> Trace:
    response = client.send(request, stream=True, follow_redirects=False)
    body = bytearray()
    try:
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > MAX_OUTPUT:
                return Trace(fault=TOO_LONG)
            if time.monotonic() > deadline:
                raise httpx2.ReadTimeout("the answer did not end")
    finally:
        response.close()
    text = body.decode(response.encoding or "utf-8", "backslashreplace")
    if response.is_success:
        kind = response.headers.get("content-type", "")
        return Trace(output=(kind.startswith("image/") and data_url(body)) or decode_answer(text, kind))
    status = f"The agent answered HTTP {response.status_code} {response.reason_phrase}".rstrip()
    if response.is_redirect:
        return Trace(error=f"{status}. Redirects are not followed: set `url` to {response.headers.get('location')}.")
    reason = "\n".join([f"{status}.", *last_lines(text)])
    return Trace(error=reason) if response.status_code in ENDPOINT_STATUSES else Trace(output=text, fault=reason)


def _request_failure(server: Endpoint, problem: httpx2.RequestError, timeout: float) -> Trace:
    is_timeout = isinstance(problem, httpx2.ReadTimeout | httpx2.WriteTimeout)
    if server.child:
        if is_timeout:
            how, log = server.kill(timed_out(timeout))
        else:
            how, log = server.kill(f"gave no answer ({problem})", grace=0.3)
        return Trace(fault=with_log(f"The agent {how}.", log), log=log)
    if is_timeout:
        return Trace(fault=f"The agent {timed_out(timeout)}.")
    return Trace(error=f"No answer from {problem.request.url.netloc.decode()}: {problem}. Is the agent running?")
