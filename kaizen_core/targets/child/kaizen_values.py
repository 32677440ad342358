"""Builds a Python agent's arguments from JSON, and converts its results to JSON."""

from __future__ import annotations

import importlib
import math
import re
from collections.abc import Mapping
from enum import Enum

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_DEPTH = 100
MAX_NODES = 2_000_000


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
            return f"<bytes {value.decode('utf-8', 'backslashreplace')}>"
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
        if isinstance(value, Mapping):
            return {
                escape_surrogates(str(self.to_json_data(key))): self.to_json_data(item) for key, item in value.items()
            }
        if isinstance(value, (list, tuple, set, frozenset)):
            items = [self.to_json_data(item) for item in value]
            return items if isinstance(value, (list, tuple)) else sorted(items, key=repr)
        for method in ("model_dump", "tolist", "isoformat"):
            if hasattr(kind, method):
                return self.to_json_data(getattr(value, method)())
        names = getattr(kind, "__dataclass_fields__", None)
        if names is None and kind.__str__ is object.__str__:
            names = getattr(value, "__dict__", None) or getattr(kind, "__slots__", None)
        if names:
            return {name: self.to_json_data(getattr(value, name, None)) for name in names if not name.startswith("_")}
        # An address would make equal outputs differ.
        return escape_surrogates(re.sub(r" at 0x[0-9a-f]+>", ">", str(value)))
