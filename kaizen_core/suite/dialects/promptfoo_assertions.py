"""Validates promptfoo's assertions, and fills in their values. `checks/promptfoo.py` applies them."""

import re
from collections.abc import Iterable
from typing import Any

from ...promptfoo.providers import provider_of
from ...promptfoo.schemas import DRAFT, check_schema
from ...promptfoo.templates import names_in, render
from ...promptfoo.values import SPACES, is_script, parse_yaml, split_function, string, stringify
from ...records.base import as_list
from ...records.errors import suggest
from ..convert import convert
from ..source import Source
from .common import section
from .promptfoo_files import Files, errors_at, is_reference, supported_keys

_LISTS = ("contains-any", "contains-all", "icontains-any", "icontains-all")
_JUDGED = ("llm-rubric", "model-graded-closedqa", "factuality", "model-graded-factuality")
_CODE = ("javascript", "python")
_SCHEMAS = ("is-json", "contains-json")
_LIMITS = ("cost", "latency")
_CALLS = ("is-valid-openai-function-call", "is-valid-function-call", "is-valid-openai-tools-call")
_TEXTS = ("regex", "starts-with", "levenshtein", "finish-reason", *_CODE)
_TYPES = (
    *("equals", "contains", "icontains", "similar", "word-count"),
    *(*_LISTS, *_TEXTS, *_SCHEMAS, *_JUDGED, *_LIMITS, *_CALLS),
)
_KEYS = ("type", "value", "threshold", "weight", "metric", "transform", "config", "provider", "description")
_SET_KEYS = ("type", "assert", "threshold", "weight", "metric")
_ITEM = re.compile(r'\s*(?:"((?:[^"\\]|\\.|"")*)"\s*|([^",\s][^,]*)?)(?:,|\Z)', re.DOTALL)


class Assertions:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.judge: dict[str, str] | None = None
        """The suite's `model` settings for the grader that the config names. None until an assertion needs one."""
        self._valid_schemas: set[str] = set()
        self.asks_a_model = False

    def of(self, test: dict[str, Any], variables: dict[str, Any], source: Source) -> dict[str, Any]:
        """The argument of a case's check."""
        options = test["options"]
        listed = [self._assertion(raw, variables, options, at) for raw, at in test["assert"]]
        check: dict[str, Any] = {"assert": listed, **_numbers(test, ["threshold"], source)}
        if transform := options.get("transform") or options.get("postprocess"):
            check["transform"] = self._code(transform, source)
        leaves = [leaf for each in listed for leaf in each.get("assert", [each])]
        code = [part.get("transform", "") for part in (check, *leaves)]
        code += [leaf["value"] for leaf in leaves if leaf["type"] in _CODE]
        if scripts := sorted({split_function(each)[0] for each in code if is_reference(each)}):
            check["scripts"] = scripts
        if any(leaf["type"] in _JUDGED for leaf in leaves):
            check["needs_judge"] = True
        return check

    def _assertion(
        self, raw: Any, variables: dict[str, Any], options: dict[str, Any], source: Source
    ) -> dict[str, Any]:
        if isinstance(raw, dict) and raw.get("type") == "assert-set":
            given = supported_keys(raw, _SET_KEYS, "an assert-set", source)
            inner = [self._assertion(each, variables, options, source) for each in as_list(given.get("assert"))]
            if not inner or any("assert" in each for each in inner):
                raise source.error("an assert-set needs assertions, and cannot hold another set.")
            return {"type": "assert-set", "assert": inner, **_numbers(given, ("threshold", "weight"), source)}
        written = string(raw.get("type")) if isinstance(raw, dict) else string(raw)
        kind = written.removeprefix("not-")
        if kind not in _TYPES:
            raise source.error(f"the assertion `{written}` is not supported. {suggest(kind, _TYPES)}")
        given = supported_keys(raw, _KEYS, "an assertion", source)
        assertion = {"type": kind, "not": kind != written, **_numbers(given, ("threshold", "weight"), source)}
        with errors_at(source):
            assertion["value"] = self._value(kind, self._filled(kind, given.get("value"), variables, source))
            if kind in _JUDGED:
                self._record_judge(given.get("provider") or options.get("provider"), source)
            elif kind == "similar":
                assertion["model"] = _embedding_model(given.get("provider") or options.get("provider"))
        if kind in _LIMITS and "threshold" not in assertion:
            raise source.error(f"`{kind}` needs a `threshold`. Add one.")
        if "transform" in given:
            assertion["transform"] = self._code(given["transform"], source)
        self.asks_a_model |= kind in (*_JUDGED, "similar")
        return assertion | ({"config": given["config"]} if "config" in given else {})

    def _code(self, code: Any, source: Source) -> str:
        return self._files.script(code, source) if is_reference(code) else string(code)

    def _filled(self, kind: str, value: Any, variables: dict[str, Any], source: Source) -> Any:
        if isinstance(value, list):
            return [self._filled("", item, variables, source) if isinstance(item, str) else item for item in value]
        if not isinstance(value, str):
            return value
        if is_reference(value) and kind in _CODE and is_script(value):
            return self._code(value, source)
        if is_reference(value):
            content = self._files.content(value, source, for_cases=True)
            return content.strip(SPACES) if isinstance(content, str) else content
        if value.startswith("package:") or ("env" in value and "env" in names_in(value) - variables.keys()):
            raise ValueError("`package:` and `env` are not supported in an assertion's value")
        return render(value, variables)

    def _value(self, kind: str, value: Any) -> Any:
        """The value in the one form that the check expects."""
        if kind in (*_LIMITS, *_CALLS):
            return None
        if kind in _SCHEMAS:
            return self._schema(parse_yaml(value) if isinstance(value, str) else value) if value else None
        if value is None or (value in ("", []) and kind != "equals"):
            raise ValueError(f"`{kind}` has an empty `value`, so it checks nothing")
        if kind in _LISTS:
            return list(map(string, as_list(value))) if not isinstance(value, str) else _items(value)
        if kind == "word-count":
            limits = value if isinstance(value, dict) else {"min": float(value), "max": float(value)}
            if (
                not limits
                or limits.keys() - {"min", "max"}
                or any(type(n) not in (int, float) for n in limits.values())
            ):
                raise ValueError("`word-count` takes a number, or a `min` and a `max`")
            return limits
        if kind == "similar":
            return list(map(string, as_list(value)))
        if isinstance(value, dict | list) and kind in ("equals", "llm-rubric"):
            return value if kind == "equals" else stringify(value)
        if isinstance(value, dict | list) or (not isinstance(value, str) and kind in _TEXTS):
            raise ValueError(f"the `value` of `{kind}` must be text. Put it in quotes")
        return string(value)

    def _schema(self, schema: Any) -> dict[str, Any]:
        if not isinstance(schema, dict):
            raise ValueError("this `value` must be a JSON Schema")
        if (text := stringify(schema)) not in self._valid_schemas:
            check_schema(schema)
            self._valid_schemas.add(text)
        return schema | {"$schema": DRAFT}

    def _record_judge(self, provider: Any, source: Source) -> None:
        judge = {}
        if provider is not None:
            provider = {"id": provider} if isinstance(provider, str) else provider
            given = supported_keys(provider, ("id", "label", "config"), "a grader", source)
            config = supported_keys(
                section(given, "config", source), ("apiBaseUrl", "temperature"), "a grader's config", source
            )
            kind, model = provider_of(string(given.get("id")))
            if not kind.startswith(("openai", "anthropic", "ollama")) or "{{" in stringify(given):
                raise ValueError(f"the grader {given['id']!r} is not supported. Name a model, with no template")
            judge = {"judge_model": f"{kind.partition(':')[0]}:{model}"}
            judge |= {"base_url": config["apiBaseUrl"]} if "apiBaseUrl" in config else {}
        if self.judge not in (None, judge):
            raise ValueError("a second grader is not supported. Name one for all, in `defaultTest.options.provider`")
        self.judge = judge


def _numbers(given: dict[str, Any], keys: Iterable[str], source: Source) -> dict[str, float]:
    return {key: convert(given[key], float, source.at(key)) for key in keys if key in given}


def _embedding_model(provider: Any) -> str:
    if provider is None:
        return "text-embedding-3-large"
    if not (found := re.fullmatch(r"openai:embeddings?:(.+)", string(provider))):
        raise ValueError("for `similar`, only a provider written as openai:embedding:MODEL is supported")
    return found[1]


def _items(text: str) -> list[str]:
    """The items of a comma-separated list. One in double quotes may hold commas."""
    items, at = [], 0
    while at < len(text):
        if not (found := _ITEM.match(text, at)):
            raise ValueError(f"the quotes in {text!r} do not close before a comma")
        if found[1] is not None:
            items.append(re.sub(r'\\(["\\])|"(")', r"\1\2", found[1]))
        elif found[2]:
            items.append(found[2].strip())
        at = found.end()
    if not items:
        raise ValueError("this list is empty, so it checks nothing")
    return items
