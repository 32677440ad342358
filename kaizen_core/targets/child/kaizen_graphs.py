"""Calls a LangGraph graph as LangGraph's own server would."""

from __future__ import annotations

import importlib
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def is_graph_method(function: Any) -> bool:
    owner = type(getattr(function, "__self__", None))
    is_graph = any(kind.__name__ == "Pregel" and kind.__module__.startswith("langgraph") for kind in owner.__mro__)
    return is_graph and function.__name__ in ("invoke", "ainvoke")


def call_graph(method: Any, given: Any, kept: dict[str, Any]) -> Any:
    """Text or a conversation becomes the state's `messages`. The context has its defaults, and the thread is new.

    A graph with no store gets one, which `kept` holds for the length of a trial.
    """
    graph = method.__self__
    if isinstance(given, (str, list)) and "messages" in graph.channels:
        given = {"messages": [{"role": "user", "content": given}] if isinstance(given, str) else given}
    if graph.store is None:
        new_store = importlib.import_module("langgraph.store.memory").InMemoryStore()
        graph = graph.copy({"store": kept.setdefault("store", new_store)})
    options: dict[str, Any] = {"context": {}} if getattr(graph, "context_schema", None) else {}
    return getattr(graph, method.__name__)(given, {"configurable": {"thread_id": os.urandom(16).hex()}}, **options)
