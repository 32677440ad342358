"""Data as JavaScript reads and writes it."""

import json
import re
from decimal import Decimal
from typing import Any

import yaml

Body = dict[str, Any]
"""A JSON object: a request, a reply or a provider's settings."""

SCRIPT_SUFFIXES = (".js", ".cjs", ".mjs", ".ts", ".cts", ".mts")
SPACES = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))


class _Loader(yaml.SafeLoader):
    """YAML 1.2, in which `no` and `12:30` are text."""


_Loader.yaml_implicit_resolvers = {}
for _kind, _pattern in {
    "null": r"|~|null|Null|NULL",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(rf"({_pattern})\Z"), None)


def parse_yaml(text: str) -> Any:
    """Raises ValueError."""
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as problem:
        raise ValueError(f"not valid YAML: {problem}") from None


def parse_json(text: str, default: Any = ...) -> Any:
    """`JSON.parse`. Without a default, it raises ValueError."""
    try:
        return json.loads(text, parse_constant=int)  # `int` refuses NaN and Infinity, which are not JSON.
    except (ValueError, RecursionError) as problem:
        if default is ...:
            raise ValueError(f"not valid JSON: {problem}") from None
        return default


def stringify(value: Any, indent: int | None = None, *, sort: bool = False) -> str:
    """`JSON.stringify`."""
    separators = (",", ": " if indent else ":")
    return json.dumps(_plain(value), ensure_ascii=False, indent=indent or None, separators=separators, sort_keys=sort)


def output_text(output: Any) -> str:
    return output if isinstance(output, str) else stringify(output)


def string(value: Any) -> str:
    """`String(value)`."""
    if isinstance(value, dict):
        return "[object Object]"
    if isinstance(value, list):
        return ",".join("" if item is None else string(item) for item in value)
    if isinstance(value, float) and 1e-6 <= abs(value) < 1:
        return format(Decimal(repr(value)), "f")
    if isinstance(value, float):
        return stringify(value).replace("e-0", "e-")
    return stringify(value) if value is None or isinstance(value, bool) else str(value)


def split_function(reference: str) -> tuple[str, str | None]:
    """The file and the function of `file://checks.py:name`."""
    found = re.fullmatch(r"(.*\.(?:py|[cm]?[jt]s)):([\w.$]+)", path := reference.removeprefix("file://"))
    return (found[1], found[2]) if found else (path, None)


def is_script(reference: str) -> bool:
    return split_function(reference)[0].endswith((".py", *SCRIPT_SUFFIXES))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {string(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e21 else value
