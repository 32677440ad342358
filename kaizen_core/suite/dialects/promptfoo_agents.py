"""Makes an agent of each prompt of a promptfoo config on each of its providers."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, NamedTuple

from ...promptfoo.prompts import FILE_SUFFIXES, check_template, read_prompts
from ...promptfoo.providers import check_settings, provider_of
from ...promptfoo.values import is_script, split_function, string
from ...records.base import as_list
from ...records.trial import DEFAULT_VARIANT
from ...records.variant import PATCH_VARIANT
from ...redact import learn
from ..source import Source
from .common import section
from .promptfoo_files import DATA_SUFFIXES, Files, errors_at, is_reference, supported_keys

MAX_PAIRS = 1000
_PROVIDER_KEYS = ("id", "label", "config", "prompts", "transform", "env")
_CODE_SETTINGS = ("transformResponse", "responseParser")


class Pair(NamedTuple):
    name: str
    description: str
    agent: dict[str, Any]
    prompt_file: str | None
    """A file that holds its prompt and no other, and so may be rewritten."""


class _Prompt(NamedTuple):
    name: str
    labels: list[str]
    """What a provider's `prompts` may call it."""
    options: dict[str, Any]


def pairs_of(raw: dict[str, Any], files: Files, source: Source) -> list[Pair]:
    """In promptfoo's order: the prompts of the first provider, then those of the next."""
    prompts = _prompts(raw.get("prompts") or ["{{prompt}}"], files, source.at("prompts"))
    key = "providers" if "providers" in raw else "targets"
    providers = list(_providers(raw.get(key), files, source.at(key)))
    if not providers or len(providers) * len(prompts) > MAX_PAIRS:
        raise source.at(key).error(
            f"a config needs a provider, and at most {MAX_PAIRS:,} pairs of provider and prompt."
        )
    pairs, used = [], Counter([DEFAULT_VARIANT, PATCH_VARIANT])
    for given, at in providers:
        provider = _provider(given, section(raw, "env", source), files, at)
        label = string(given.get("label") or _short_name(given["id"]))
        for prompt in _allowed(prompts, given.get("prompts"), at):
            with errors_at(at.at("config")):
                check_settings(provider_of(provider["id"]), provider["config"] | prompt.options["config"])
            parts = [part for part, among in ((label, providers), (prompt.name, prompts)) if len(among) > 1]
            name = "/".join(re.sub(r"[^\w.:]+", "-", part).strip("-") for part in parts)
            used[name] += 1
            agent: dict[str, Any] = {"target": "promptfoo", "options": {"provider": provider, "prompt": prompt.options}}
            if python := provider["config"].get("pythonExecutable"):
                agent["python"] = python
            file = prompt.options.get("file")
            pairs.append(
                Pair(
                    name if used[name] == 1 else f"{name}-{used[name]}",
                    f"{prompt.name} on {label}",
                    agent,
                    file if file and not is_script(file) and len(read_prompts(files.path(file))) == 1 else None,
                )
            )
    return pairs


def _short_name(provider: str) -> str:
    """A name that shows no password, token or query that a URL may hold."""
    return re.sub(r"^https?://([^/]*@)?([^/?]*).*|^file://", r"\2", provider)


def _allowed(prompts: list[_Prompt], wanted: Any, source: Source) -> list[_Prompt]:
    if wanted is None:
        return prompts
    chosen = []
    for name in map(string, as_list(wanted)):
        start = name[:-1] if name.endswith("*") else f"{name}:"
        found = [p for p in prompts if any(label == name or label.startswith(start) for label in p.labels)]
        if not found:
            raise source.at("prompts").error(f"no prompt has the label {name!r}.")
        chosen += found
    if not chosen:
        raise source.at("prompts").error("this provider has no prompt to run. Name one, or remove the provider.")
    return [prompt for prompt in prompts if prompt in chosen]


def _prompts(raw: Any, files: Files, source: Source) -> list[_Prompt]:
    entries = [{"id": text, "label": label} for text, label in raw.items()] if isinstance(raw, dict) else as_list(raw)
    prompts: list[_Prompt] = []
    for index, entry in enumerate(entries):
        at = source.at(index)
        entry = supported_keys(
            {"raw": entry} if isinstance(entry, str) else entry, ("id", "raw", "label", "config"), "a prompt", at
        )
        text, label = entry.get("raw") or entry.get("id"), string(entry.get("label", ""))
        if not isinstance(text, str) or re.match(r"exec:|(langfuse|portkey|helicone)://", text):
            raise at.error(f"the prompt {text!r} is not supported. Give its text, or a file.")
        config = _with_files(section(entry, "config", at), files, at)
        with errors_at(at):
            for name, own_label, options in list(_templates(text, files, at)):
                name = own_label or label or name or f"prompt-{len(prompts) + 1}"
                labels = [name, label, text, string(entry.get("id", "")), options.get("file", "")]
                prompts.append(_Prompt(name, labels, options | {"label": name, "config": config}))
    return prompts


def _templates(text: str, files: Files, source: Source) -> Iterator[tuple[str, str | None, dict[str, Any]]]:
    """For each prompt of an entry: a name from its file, the label that the file gives it, and where its text is."""
    file, function = split_function(text)
    is_path = "\n" not in text and (is_reference(text) or file.endswith(FILE_SUFFIXES) or is_script(file))
    if not is_path or not (is_reference(text) or " " not in text or files.names(file)):
        check_template(text)
        yield "", None, {"text": text}
        return
    for name in files.find(file, source):
        if is_script(name) and (function or not name.endswith(".py")):
            reference = f"{name}:{function}" if function else name
            yield PurePath(reference).name, None, {"file": reference}
            continue
        if not name.endswith(FILE_SUFFIXES):
            raise ValueError(f"a prompt from {name} is not supported. Name a template, or a function as FILE:NAME")
        if not (templates := read_prompts(files.path(name))):
            raise ValueError(f"{name} holds no prompt")
        for index, template in enumerate(templates):
            check_template(template.text)
            number = f":{index + 1}" if len(templates) > 1 else ""
            yield PurePath(name).name + number, template.label, {"file": name, "index": index}


def _providers(
    raw: Any, files: Files, source: Source, *, is_nested: bool = False
) -> Iterator[tuple[dict[str, Any], Source]]:
    for index, entry in enumerate(as_list(raw)):
        at = source.at(index)
        if is_reference(entry) and entry.endswith(DATA_SUFFIXES) and not is_nested:
            for name in files.find(entry, at):
                yield from _providers(files.data(name), files, Source(files.path(name)), is_nested=True)
            continue
        if isinstance(entry, dict) and len(entry) == 1 and isinstance(body := next(iter(entry.values())), dict):
            entry = {"label": body.get("id")} | body | {"id": next(iter(entry))}
        entry = supported_keys({"id": entry} if isinstance(entry, str) else entry, _PROVIDER_KEYS, "a provider", at)
        if not isinstance(entry.get("id"), str):
            raise at.error("this provider has no `id`. Add one, such as openai:gpt-4.1.")
        yield entry, at


def _provider(given: dict[str, Any], shared_env: dict[str, Any], files: Files, source: Source) -> dict[str, Any]:
    with errors_at(source):
        kind, name = provider_of(given["id"])
    config = _with_files(section(given, "config", source), files, source, has_scripts=kind == "python")
    if kind == "http" and not (config.get("url") or "://" in name):
        raise source.error("this provider has no address. Add `config: {url: ...}`.")
    if kind == "http" and "body" in config and "method" not in config:
        raise source.error("with no `method`, promptfoo sends a GET and leaves out the `body`. Add `method: POST`.")
    env = {key: string(value) for key, value in (shared_env | section(given, "env", source)).items()}
    written = env | {"API_KEY": config.get("apiKey", "")} | section(config, "headers", source)
    if kind == "http":
        written |= {"URL": config.get("url") or name} | section(config, "queryParams", source)
    learn({key: value for key, value in written.items() if isinstance(value, str) and "{{" not in value})
    provider = {"id": files.script(name, source) if kind == "python" else given["id"], "config": config, "env": env}
    if transform := given.get("transform"):
        provider["transform"] = files.script(transform, source) if is_reference(transform) else string(transform)
    return provider | ({"label": string(given["label"])} if "label" in given else {})


def _with_files(value: Any, files: Files, source: Source, *, has_scripts: bool = False) -> Any:
    """Settings, with each file's content in place of its name. A script stays a name, since loading runs no code."""
    if isinstance(value, dict):
        return {
            key: _with_files(item, files, source, has_scripts=has_scripts or key in _CODE_SETTINGS)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_with_files(item, files, source, has_scripts=has_scripts) for item in value]
    if not is_reference(value):
        return value
    if has_scripts and is_script(value):
        return files.script(value, source)
    content = files.content(value, source)
    if "'file://" in repr(content):
        raise source.error(f"a `file://` reference inside {value} is not supported. Put its content there.")
    return content
