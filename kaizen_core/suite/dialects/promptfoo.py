"""Translates a promptfoo config. Tests become cases, and each prompt on each provider a variant."""

import logging
from typing import Any

from ...promptfoo.providers import provider_of
from ...records.agent import CLIENT_FILES
from ...records.text import listed
from ..source import Source
from ..yamlfile import read_yaml
from .promptfoo_agents import pairs_of
from .promptfoo_assertions import Assertions
from .promptfoo_files import Files, supported_keys
from .promptfoo_tests import cases_of

_KEYS = ("description", "prompts", "providers", "targets", "tests", "defaultTest", "scenarios", "env")
_OPTION_KEYS = ("evaluateOptions", "commandLineOptions")
_OPTIONS = ("maxConcurrency", "repeat", "timeoutMs")
# These change no test's result.
_IGNORED_KEYS = (
    *("$schema", "outputPath", "sharing", "tags", "metadata", "writeLatestResults", "derivedMetrics"),
    *("assertionTemplates", "definitions"),
)
_IGNORED_OPTIONS = ("cache", "showProgressBar", "progressBar", "table", "share", "write", "verbose")
_KAIZEN_KEYS = ("name", "store", "gate", "fixer", "hooks", "env_files", "model")
_TIMEOUT_SECONDS = 300
_CONCURRENCY = 4


def translate(source: Source, files: Files) -> tuple[dict[str, Any], list[tuple[Any, Source]]]:
    """Return the suite in Kaizen's dialect, and its cases with the place where each was written."""
    document = read_yaml(source.path, as_data=True)
    raw = {key: value for key, value in document.items() if not key.startswith("x-") and key != "$schema"}
    raw = files.without_refs(raw, document, source)
    raw = supported_keys(raw, (*_KEYS, *_OPTION_KEYS, *_IGNORED_KEYS, *_KAIZEN_KEYS), "a promptfoo config", source)
    default, *others = pairs = pairs_of(raw, files, source)
    assertions = Assertions(files)
    cases = cases_of(raw, files, assertions, source)
    for pair in pairs:
        if provider_of(pair.agent["options"]["provider"]["id"]).kind == "http":
            pair.agent["options"][CLIENT_FILES] = sorted({source.path.name, *files.named})
    if assertions.asks_a_model:
        for name in raw.get("env", {}):
            if "_API_" in name or "_BASE_" in name:
                raise source.at("env").error(f"`{name}` here would not reach the model that grades. Move it to .env.")

    note = logging.getLogger("kaizen").warning
    if others:
        note(
            "%s has %d variants, and `run` runs one. `default` is %s. `race` runs all, and `--variant` takes: %s.",
            *(source.path.name, len(pairs), default.description, listed([pair.name for pair in others])),
        )
    if unchecked := sum(not case["expect"]["checks"]["promptfoo"]["assert"] for case, _ in cases):
        note("%d of %d tests have no assertion, so they pass on any answer.", unchecked, len(cases))
    if "derivedMetrics" in raw:
        note("%s: `derivedMetrics` are not computed. They pass or fail no test.", source.at("derivedMetrics"))

    suite = {
        "description": raw.get("description", ""),
        "agent": default.agent,
        "variants": {pair.name: {"agent": pair.agent} for pair in others},
        "prompts": [default.prompt_file] if default.prompt_file else None,
        "settings": _settings(raw, source),
        **{key: raw[key] for key in _KAIZEN_KEYS if key in raw},
    }
    if isinstance(model := raw.get("model", {}), dict):
        suite["model"] = (assertions.judge or {}) | model
    return suite, cases


def _settings(raw: dict[str, Any], source: Source) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key in _OPTION_KEYS:
        options |= supported_keys(raw.get(key, {}), (*_OPTIONS, *_IGNORED_OPTIONS), f"`{key}`", source.at(key))
    milliseconds = options.get("timeoutMs") or _TIMEOUT_SECONDS * 1000
    return {
        "max_workers": options.get("maxConcurrency", _CONCURRENCY),
        "repeats": options.get("repeat", 1),
        "timeout": milliseconds / 1000 if isinstance(milliseconds, int | float) else milliseconds,
    }
