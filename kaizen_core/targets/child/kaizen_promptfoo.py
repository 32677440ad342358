"""Runs the code of a promptfoo config: its providers, prompt functions, transforms and assertions."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
import importlib.util
import inspect
import json
import os
import re
import subprocess
import sys
import time
from typing import Any

from kaizen_agent import describe_exception, missing_dependency
from kaizen_provider_errors import provider_error

_NODE_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "kaizen_promptfoo.cjs")
_ANSI_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[@-Z\\-_])")


def run(encoded: str) -> str:
    """The reply has a `value`, or says what the code `threw`, or has an `error` that is not the code's own fault."""
    request = json.loads(encoded)
    reply = {"python": _python, "javascript": _javascript, "exec": _exec}[request["language"]](request)
    # Escaped, so that an image in the reply is not taken out of it on the way.
    return json.dumps(reply, default=_as_data).replace("data:", "data\\u003a")


def _python(request: dict[str, Any]) -> dict[str, Any]:
    try:
        function = _function(request)
        started = time.monotonic()
        value = function(*request["arguments"])
        if inspect.isawaitable(value):
            value = _event_loop().run_until_complete(value)
        return {"value": value, "seconds": time.monotonic() - started}
    except Exception as problem:  # noqa: BLE001 - Whatever the project's code raises is its result.
        error = provider_error(problem) or missing_dependency(problem, "")
        return {"error": error} if error else {"threw": describe_exception(problem)}


def _function(request: dict[str, Any]) -> Any:
    if "file" in request:
        return functools.reduce(getattr, request["function"].split("."), _module(os.path.abspath(request["file"])))
    code = request["body"]
    lines = code.split("\n") if "\n" in code else [f"return {code}"]
    names: dict[str, Any] = {"json": json}
    exec("\n    ".join(["def main(output, context):", *lines]), names)
    return names["main"]


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _module(file: str) -> Any:
    sys.path.insert(0, os.path.dirname(file))
    spec = importlib.util.spec_from_file_location(f"promptfoo_script_{len(sys.modules)}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _event_loop() -> Any:
    """One for all calls, since a provider's client may be bound to it."""
    return asyncio.new_event_loop()


class _Node:
    """A Node.js process. It ends when its requests do."""

    def __init__(self) -> None:
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        self._requests, self._replies = open(requests, "wb"), open(replies, "rb")  # noqa: SIM115
        theirs = (their_requests, their_replies)
        try:
            self.process = subprocess.Popen(
                ["node", _NODE_SCRIPT, *map(str, theirs)], stdin=subprocess.DEVNULL, pass_fds=theirs
            )
        finally:
            for fd in theirs:
                os.close(fd)

    def ask(self, request: dict[str, Any], *, is_last: bool) -> dict[str, Any]:
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(json.dumps(request).encode() + b"\n")
            self._requests.flush()
            if is_last:
                self._requests.close()
        line = self._replies.readline()
        code = self.process.wait() if is_last or not line else None
        return json.loads(line) if line else {"error": f"Node.js ended with exit code {code} and no result."}


_node_for_snippets = functools.lru_cache(maxsize=None)(_Node)


def _javascript(request: dict[str, Any]) -> dict[str, Any]:
    """Starting Node.js takes far longer than a snippet does, so snippets share a process. A file gets its own."""
    try:
        if "file" in request:
            return _Node().ask(request, is_last=True)
        if _node_for_snippets().process.poll() is not None:
            _node_for_snippets.cache_clear()
        return _node_for_snippets().ask(request, is_last=False)
    except OSError as problem:
        return {"error": f"JavaScript needs Node.js, and `node` cannot be started: {problem.strerror}."}


def _exec(request: dict[str, Any]) -> dict[str, Any]:
    command, started = request["command"], time.monotonic()
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except (OSError, ValueError) as problem:
        return {"error": f"Cannot start {command[0]}: {problem}."}
    output, log = (_ANSI_CODE.sub("", part.decode(errors="replace").strip()) for part in (done.stdout, done.stderr))
    if log:
        print(log, file=sys.stderr)
    if done.returncode or (log and not output):
        last_line = log.rpartition("\n")[2]
        return {"threw": f"{command[0]} gave no answer (exit code {done.returncode}): {last_line}"}
    return {"value": output, "seconds": time.monotonic() - started}


def _as_data(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    method = next((name for name in ("model_dump", "tolist") if hasattr(value, name)), None)
    return getattr(value, method)() if method else str(value)
