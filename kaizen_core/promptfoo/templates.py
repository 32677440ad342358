"""Renders Nunjucks templates with Jinja's sandbox, made to print and compare values as JavaScript does.

A template reaches only the data that it is given: no attribute or method of a Python object, and no file.
"""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

import jinja2
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from .values import SPACES, parse_json, string, stringify

MAX_LENGTH = 50_000_000
_ENV_EXPRESSION = re.compile(r"\{\{\s*env[.\[][^}]*\}\}")
_LOOP_FIELDS = ("index", "index0", "revindex", "revindex0", "first", "last", "length")


class TemplateError(ValueError):
    pass


class _List(list[Any]):
    def __bool__(self) -> bool:
        return True

    __str__ = string


class _Map(dict[str, Any]):
    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items())

    __str__ = string


class _Text(str):
    """Equal to the number that it spells, which matters since every cell of a CSV is text."""

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | float):
            with contextlib.suppress(ValueError):
                return float(self.strip() or 0) == other
        return str.__eq__(self, other) is True

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%"})

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, dict) and string(argument) in obj:
            return obj[string(argument)]
        if isinstance(obj, list | str):
            if argument == "length":
                return len(obj)
            if isinstance(argument, int) and 0 <= argument < len(obj):
                return obj[argument]
        if isinstance(obj, LoopContext) and argument in _LOOP_FIELDS:
            return getattr(obj, argument)
        return self.undefined(f"`{argument}` is not supported in a template")

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        return self.binop_table[operator](float(left), float(right))  # So no text is repeated, or used as a format.


def render(template: str, variables: Mapping[str, Any]) -> str:
    if not re.search(r"\{[{%#]", template):
        return template
    parts, length = [], 0
    try:
        for part in _compile(template).generate({name: _wrapped(value) for name, value in variables.items()}):
            parts.append(part)
            if (length := length + len(part)) > MAX_LENGTH:
                raise ValueError(f"it gives over {MAX_LENGTH:,} characters")
    except (jinja2.TemplateError, ArithmeticError, TypeError, ValueError, RecursionError) as problem:
        raise TemplateError(f"the template {template[:60]!r} cannot be rendered: {problem}") from None
    return "".join(parts)


def render_all(value: Any, variables: Mapping[str, Any], *, only_env: bool = False) -> Any:
    """Render each text in some data. With `only_env`, just its `{{ env.NAME }}` expressions."""
    if isinstance(value, dict):
        return {key: render_all(item, variables, only_env=only_env) for key, item in value.items()}
    if isinstance(value, list):
        return [render_all(item, variables, only_env=only_env) for item in value]
    if isinstance(value, str) and only_env:
        return _ENV_EXPRESSION.sub(lambda found: render(found[0], variables), value)
    return render(value, variables) if isinstance(value, str) else value


def names_in(template: str) -> set[str]:
    """The variables that it reads. It raises `TemplateError` for bad syntax, or a filter that is not supported."""
    from jinja2 import meta, nodes

    try:
        tree = _environment().parse(template)
        for used in tree.find_all(nodes.Filter):
            if used.name not in _environment().filters:
                raise jinja2.TemplateError(f"the filter `{used.name}` is not supported")
        return meta.find_undeclared_variables(tree)
    except (jinja2.TemplateError, RecursionError) as problem:
        raise TemplateError(f"the template {template[:60]!r} cannot be rendered: {problem}") from None


def _wrapped(value: Any) -> Any:
    if isinstance(value, dict):
        return _Map({key: _wrapped(item) for key, item in value.items()})
    if isinstance(value, list):
        return _List(map(_wrapped, value))
    return _Text(value) if isinstance(value, str) else value


def _printed(value: Any) -> str:
    return "" if value is None else string(value)


def _replace(text: Any, old: Any, new: Any, count: int = -1) -> str:
    text, old, new = map(_printed, (text, old, new))
    if text.count(old) * len(new) > MAX_LENGTH:
        raise ValueError(f"it gives over {MAX_LENGTH:,} characters")
    return str(text.replace(old, new, count))


@functools.cache
def _environment() -> _Environment:
    environment = _Environment(undefined=jinja2.ChainableUndefined, keep_trailing_newline=True, finalize=_printed)
    environment.globals = {"range": environment.globals["range"], "null": None}
    environment.filters = {name: environment.filters[name] for name in ("default", "d", "first", "last")} | {
        "safe": lambda value: value,
        "string": _printed,
        "dump": lambda value, indent=None: "" if isinstance(value, jinja2.Undefined) else stringify(value, indent),
        "load": lambda text: _wrapped(parse_json(_printed(text))),
        "length": lambda value: len(value or ()),
        "join": lambda items, separator="": str(separator).join(map(_printed, items)),
        "trim": lambda text: _printed(text).strip(SPACES),
        "upper": lambda text: _printed(text).upper(),
        "lower": lambda text: _printed(text).lower(),
        "capitalize": lambda text: _printed(text).capitalize(),
        "title": lambda text: " ".join(map(str.capitalize, _printed(text).split(" "))),
        "replace": _replace,
        "urlencode": lambda text: quote(text or "", safe="!*'()"),
    }
    return environment


@functools.lru_cache(maxsize=512)
def _compile(template: str) -> jinja2.Template:
    return _environment().from_string(template)
