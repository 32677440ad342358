"""An agent that answers a POST of JSON."""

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
from .capture.observe import observe
from .child.kaizen_provider_errors import ENDPOINT_STATUSES
from .conversation import Arguments, as_payload, converse, decode_answer
from .endpoint import Endpoint, expand_headers, has_fixed_port, turn
from .process import MAX_OUTPUT, Processes
from .reasons import TOO_LONG, last_lines, timed_out, with_log
from .service import run_on_service, service_pool


class HttpAgent:
    def __init__(self, agent: Agent, workspace: Workspace) -> None:
        self._agent = agent
        self._env = workspace.env
        self._processes = Processes(workspace.env)
        self._servers = service_pool(Endpoint, agent, workspace, self._processes, shared=not has_fixed_port(agent))
        self._lock = threading.Lock()
        self._client: httpx2.Client | None = None

    def run(self, case: Case, timeout: float) -> Trace:
        headers = httpx2.Headers({"Content-Type": "application/json", "User-Agent": "kaizen"})
        headers.update(expand_headers(self._agent.headers, self._env))

        def trial(server: Endpoint) -> Trace:
            return converse(case, timeout, partial(self._ask, server, headers))

        with turn(self._agent):
            return run_on_service(self._servers, timeout, trial)

    def close(self) -> None:
        self._processes.close()
        self._servers.close()

    def _ask(self, server: Endpoint, headers: httpx2.Headers, arguments: Arguments, timeout: float) -> Trace:
        # Built apart from the client, which would add the cookies of earlier trials.
        body, limits = msgspec.json.encode(as_payload(arguments)), httpx2.Timeout(timeout).as_dict()
        request = httpx2.Request("POST", server.url, headers=headers, content=body, extensions={"timeout": limits})
        client = self._connect(server)
        started = time.monotonic()
        try:
            trace = replace(_exchange(client, request, started + timeout), log=server.take_log())
        except httpx2.RequestError as problem:
            trace = _unanswered(server, problem, timeout)
        return observe(replace(trace, seconds=time.monotonic() - started), given=arguments)

    def _connect(self, server: Endpoint) -> httpx2.Client:
        with self._lock:
            # A connection is never reused: the server may be closing it, or may have been replaced.
            limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
            self._client = self._client or httpx2.Client(limits=limits, trust_env=not server.is_local)
            return self._client


def _exchange(client: httpx2.Client, request: httpx2.Request, deadline: float) -> Trace:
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
        return Trace(output=decode_answer(text))
    status = f"The agent answered HTTP {response.status_code} {response.reason_phrase}".rstrip()
    if response.is_redirect:
        return Trace(error=f"{status}. Redirects are not followed: set `url` to {response.headers.get('location')}.")
    reason = "\n".join([f"{status}.", *last_lines(text)])
    return Trace(error=reason) if response.status_code in ENDPOINT_STATUSES else Trace(output=text, fault=reason)


def _unanswered(server: Endpoint, problem: httpx2.RequestError, timeout: float) -> Trace:
    late = isinstance(problem, httpx2.ReadTimeout | httpx2.WriteTimeout)
    if server.child:
        how, log = server.kill(timed_out(timeout) if late else f"gave no answer ({problem})", grace=0 if late else 0.3)
        return Trace(fault=with_log(f"The agent {how}.", log), log=log)
    if late:
        return Trace(fault=f"The agent {timed_out(timeout)}.")
    return Trace(error=f"No answer from {problem.request.url.netloc.decode()}: {problem}. Is the agent running?")
