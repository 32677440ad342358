"""Builds a Python agent's arguments from JSON, waits for its results, and converts them to JSON."""

from __future__ import annotations

import binascii
import importlib
import math
import re
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator, Mapping
from enum import Enum

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_DEPTH = 100
MAX_NODES = 2_000_000
STREAM = "$stream"
"""The one key of a map that holds a stream's parts, which Kaizen then assembles."""
ANSWER_KEYS = ("output", "answer", "result", "response", "reply", "text")
"""Where a map that holds other things too has the answer."""

_IMAGE_SIGNATURES = {"png": rb"\x89PNG\r\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"RIFF....WEBP"}

# Frameworks' results also hold the prompts and the state of the run. By package and class: how to get the answer.
_RESULTS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("agents", "RunResultStreaming"): lambda result: _finish_run(result),
    ("agents", "RunResult"): lambda result: result.final_output,
    ("pydantic_ai", "AgentRunResult"): lambda result: result.output,
    ("pydantic_ai", "StreamedRunResult"): lambda result: result.get_output(),
    ("pydantic_ai", "StreamedRunResultSync"): lambda result: result.get_output(),
    ("llama_index", "Response"): lambda result: _with_nodes(result.response, result),
    ("llama_index", "StreamingResponse"): lambda result: _with_nodes(result.response_gen, result),
    ("llama_index", "AgentChatResponse"): lambda result: _with_nodes(result.response, result),
    ("starlette", "StreamingResponse"): lambda result: result.body_iterator,
    ("botocore", "EventStream"): iter,
}
# How the names end of the context managers that give a stream, as the SDKs' `stream` methods return them.
_STREAM_MANAGERS = ("StreamManager", "GeneratorContextManager", "StreamEventsContext")


class TooLarge(ValueError):
    pass


def resolve(name: str) -> Any:
    """The object named by `package.module.attr` or `package.module:attr`."""
    module, _, attrs = name.partition(":") if ":" in name else name.rpartition(".")
    found = importlib.import_module(module or name)
    for attr in attrs.split(".") if module else ():
        found = getattr(found, attr)
    return found


def build_argument(value: Any) -> Any:
    """An argument, with its `$object`, `$import` or `$pickle` turned into the Python object that it stands for."""
    if not isinstance(value, dict):
        return value
    if "$object" in value:
        return resolve(value["$object"])(**{name: build_argument(item) for name, item in value.get("args", {}).items()})
    if "$import" in value:
        return resolve(value["$import"])
    if "$pickle" in value:
        import pickle

        with open(value["$pickle"], "rb") as file:
            return pickle.load(file)
    return value


def resolve_result(result: Any, wait: Callable[[Awaitable[Any]], Any]) -> Any:
    """Await a coroutine, take the answer out of a framework's result, and read a stream to its end."""
    if type(result) in (str, list):
        return result
    if type(result) is dict:
        return {key: resolve_result(item, wait) if key in ANSWER_KEYS else item for key, item in result.items()}
    if isinstance(result, Awaitable):
        return resolve_result(wait(result), wait)
    for kind in type(result).__mro__:
        if unwrap := _RESULTS.get((str(kind.__module__).partition(".")[0], kind.__name__)):
            return resolve_result(unwrap(result), wait)
    if type(result).__name__.endswith(_STREAM_MANAGERS):
        if hasattr(result, "__aenter__"):
            return resolve_result(_read_within(result), wait)
        with result as stream:
            return resolve_result(stream, wait)
    if not isinstance(result, (AsyncIterable, Iterator)):
        return result
    parts = list(result) if isinstance(result, Iterator) else wait(_collect(result))
    if parts and all(isinstance(part, (bytes, bytearray)) for part in parts):
        whole = b"".join(parts)  # A character may be split between two parts.
        return {STREAM: [data_url(whole) or whole.decode("utf-8", "backslashreplace")]}
    return {STREAM: [resolve_result(part, wait) for part in parts]}


async def _collect(stream: AsyncIterable[Any]) -> list[Any]:
    return [part async for part in stream]


async def _read_within(manager: Any) -> Any:
    async with manager as stream:
        return await stream.get_output() if hasattr(stream, "get_output") else iter(await _collect(stream))


async def _finish_run(result: Any) -> Any:
    await _collect(result.stream_events())
    return result.final_output


def _with_nodes(answer: Any, result: Any) -> dict[str, Any]:
    return {"output": answer, "context": [node.get_content() for node in result.source_nodes]}


def data_url(data: bytes | bytearray) -> str | None:
    """The data URL of a PNG, JPEG, GIF or WebP image, or None for anything else."""
    for kind, signature in _IMAGE_SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return f"data:image/{kind};base64,{binascii.b2a_base64(data, newline=False).decode()}"
    return None


def escape_surrogates(text: str) -> str:
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def to_json_data(value: Any) -> Any:
    """Convert a value to JSON data. What JSON cannot hold becomes text in angle brackets, to mark it as lossy."""
    return escape_surrogates(value) if type(value) is str else _JsonConverter().to_json_data(value)


class _JsonConverter:
    def __init__(self) -> None:
        self.path: list[int] = []
        self.nodes = 0

    def to_json_data(self, value: Any) -> Any:
        self.nodes += 1
        if self.nodes > MAX_NODES:
            raise TooLarge(f"the output holds more than {MAX_NODES:,} values")
        if isinstance(value, Enum):
            return self.to_json_data(value.value)
        if isinstance(value, str):
            return escape_surrogates(value)
        if isinstance(value, float) and not math.isfinite(value):
            return f"<float {value}>"
        if value is None or isinstance(value, (bool, int, float)):
            return value
        if isinstance(value, (bytes, bytearray)):
            return data_url(value) or f"<bytes {value.decode('utf-8', 'backslashreplace')}>"
        if id(value) in self.path:
            return "<cycle>"
        if len(self.path) >= MAX_DEPTH:
            return "<nested too deep>"
        self.path.append(id(value))
        try:
            return self.compound(value)
        finally:
            self.path.pop()

    def compound(self, value: Any) -> Any:
        kind: Any = type(value)
        if hasattr(kind, "_asdict"):
            return self.to_json_data(value._asdict())
        if isinstance(value, (list, tuple, set, frozenset)):
            items = [self.to_json_data(item) for item in value]
            return items if isinstance(value, (list, tuple)) else sorted(items, key=repr)
        if isinstance(value, Mapping):
            return {
                escape_surrogates(str(self.to_json_data(key))): self.to_json_data(item) for key, item in value.items()
            }
        for method in ("model_dump", "tolist", "isoformat", "_repr_png_"):
            if hasattr(kind, method):
                return self.to_json_data(getattr(value, method)())
        if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):
            return self.to_json_data(dict(value))
        if names := _field_names(value):
            return {name: self.to_json_data(getattr(value, name, None)) for name in names}
        if hasattr(kind, "to_dict"):
            return self.to_json_data(value.to_dict())
        # An address would make equal outputs differ.
        return escape_surrogates(re.sub(r" at 0x[0-9a-f]+>", ">", str(value)))


def _field_names(value: Any) -> list[str]:
    """The public fields of a dataclass, or of an object that has no text of its own."""
    kind: Any = type(value)
    names = getattr(kind, "__dataclass_fields__", None)
    if names is None and kind.__str__ is object.__str__:
        names = getattr(value, "__dict__", None) or getattr(kind, "__slots__", None)
    return [name for name in names or () if not name.startswith("_")]
