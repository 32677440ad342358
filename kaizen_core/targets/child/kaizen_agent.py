"""Imports a Python agent and calls it."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Awaitable
from time import CLOCK_MONOTONIC, clock_gettime, perf_counter  # Bound now, since an agent may patch them.

from kaizen_graphs import call_graph, is_graph_method
from kaizen_provider_errors import provider_error
from kaizen_values import build_argument, escape_surrogates, resolve, resolve_result, to_json_data

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(__file__)


class LoadedAgent:
    def __init__(self, spec: dict[str, Any]) -> None:
        """Import the agent. With no module in `spec`, the worker only runs the project's check functions."""
        root = os.getcwd()
        folders = [os.path.normpath(os.path.join(root, folder)) for folder in (*spec.get("path", ()), ".", "src")]
        sys.path[:0] = filter(os.path.isdir, folders)
        self.class_name, self.method = spec.get("class"), spec.get("method")
        self.instance: Any = None
        self.kept: dict[str, Any] = {}
        self.loop: Any = None
        if "module" in spec:
            self.module = _import(spec["module"])
            _member(self.module, self.class_name or self.method or "")

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        """Run one call. Return the fields of a `Trace`, and the time at which it `ended`."""
        started = perf_counter()
        pid = os.getpid()
        try:
            output = resolve_result(self.call(request), self.wait)
            reply = {"seconds": perf_counter() - started, "output": to_json_data(output)}
            found = [name for name in request["variables"] if hasattr(self.instance, name)]
            reply["variables"] = {name: to_json_data(getattr(self.instance, name)) for name in found}
        except BaseException as problem:  # noqa: BLE001 - whatever the agent raises is the trial's result.
            error = provider_error(problem) or missing_dependency(problem, "")
            reply = {"seconds": perf_counter() - started}
            if error:
                reply["error"] = error
            else:
                reply["fault"] = describe_exception(problem)
        if os.getpid() != pid:  # The agent forked, and this is its child, which must not reply too.
            os._exit(0)
        reply["ended"] = clock_gettime(CLOCK_MONOTONIC)
        return reply

    def check(self, name: str, values: dict[str, Any]) -> dict[str, Any]:
        """Call a check function with the output, and with whichever other values its signature names."""
        import inspect

        try:
            function = resolve(name)
            wanted = list(inspect.signature(function).parameters.values())[1:]
        except BaseException as problem:  # noqa: BLE001 - importing runs the project's code.
            return {"error": f"cannot load {name}: {describe_exception(problem)}"}
        output = values.pop("output")
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted):
            values = {parameter.name: values[parameter.name] for parameter in wanted if parameter.name in values}
        try:
            result = function(output, **values)
            return {"output": to_json_data(self.wait(result) if isinstance(result, Awaitable) else result)}
        except BaseException as problem:  # noqa: BLE001
            return {"fault": describe_exception(problem)}

    def call(self, request: dict[str, Any]) -> Any:
        if request["first"]:
            self.kept = {}
            self.instance = getattr(self.module, self.class_name)() if self.class_name else self.module
        function = _member(self.instance, self.method) if self.method else self.instance
        arguments = request["arguments"]
        if isinstance(arguments, dict):
            return function(**{name: build_argument(value) for name, value in arguments.items()})
        if len(arguments) == 1 and is_graph_method(function):
            return call_graph(function, build_argument(arguments[0]), self.kept)
        return function(*map(build_argument, arguments))

    def wait(self, awaitable: Awaitable[Any]) -> Any:
        import asyncio

        # One loop for the worker's life, since a client made at import is tied to the first loop that uses it.
        self.loop = self.loop or asyncio.new_event_loop()
        return self.loop.run_until_complete(_await(awaitable))


def missing_dependency(problem: BaseException, agent_module: str) -> str | None:
    """The error for an import of a package that is not installed. That says nothing of the agent's own code."""
    name = problem.name if isinstance(problem, ModuleNotFoundError) else None
    if not name or "." in name or name == agent_module.partition(".")[0]:
        return None
    return (
        f"No module named {name!r} is installed for {sys.executable}. Install it there, activate the project's "
        "environment, or name its interpreter in `agent.python`."
    )


def describe_exception(problem: BaseException) -> str:
    """Return one line with the exception and its location in the project, and write the traceback to the log."""
    import traceback

    frames = [
        frame
        for frame in traceback.extract_tb(problem.__traceback__)
        if not frame.filename.startswith((_HERE, "<frozen"))
    ]
    lines = traceback.format_exception_only(type(problem), problem)
    here = os.path.join(os.getcwd(), "")
    text = "".join(["Traceback (most recent call last):\n", *traceback.format_list(frames), *lines])
    os.write(2, escape_surrogates(text.replace(here, "")).encode())
    project_frames = [
        frame for frame in frames if frame.filename.startswith(here) and "/site-packages/" not in frame.filename
    ]
    location = (
        f" ({os.path.relpath(project_frames[-1].filename)}:{project_frames[-1].lineno} in {project_frames[-1].name})"
        if project_frames
        else ""
    )
    return escape_surrogates(f"{type(problem).__name__}: {problem}".replace(here, "") + location)


async def _await(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def _member(owner: Any, name: str) -> Any:
    """The attribute, which may be one of another, as in `graph.ainvoke`."""
    name, _, rest = name.partition(".")
    if not hasattr(owner, name):
        import difflib

        close = difflib.get_close_matches(name, [other for other in dir(owner) if not other.startswith("_")], n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "Check `agent` in the suite file."
        raise AttributeError(f"{getattr(owner, '__name__', type(owner).__name__)} has no {name!r}. {hint}")
    return _member(getattr(owner, name), rest) if rest else getattr(owner, name)


def _import(module: str) -> Any:
    if module in sys.modules and os.path.isfile(f"{module}.py"):
        raise ImportError(f"{module}.py has the name of one of Python's own modules. Rename it")
    if not module.endswith(".py"):
        return importlib.import_module(module)
    # A file is imported as part of its package, so that its relative imports work.
    file = os.path.abspath(module)
    if not os.path.isfile(file):
        raise ModuleNotFoundError(f"there is no file {module}")
    folder, name = os.path.split(file[: -len(".py")])
    sys.path.insert(0, folder)
    while os.path.exists(os.path.join(folder, "__init__.py")) and os.path.basename(folder).isidentifier():
        folder, package = os.path.split(folder)
        name = f"{package}.{name}"
    sys.path.insert(0, folder)
    return importlib.import_module(name)
