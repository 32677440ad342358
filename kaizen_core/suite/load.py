"""Loads a suite file, and the files of cases that it names."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..records.base import as_list, replace
from ..records.errors import KaizenError
from ..records.expect import Expect
from ..records.suite import Case, CaseFile, Models, Suite, SuiteFile
from . import cases
from .case_files import read_cases
from .convert import convert
from .dialects.detect import read_suite_file
from .source import Relocate, Source, matching_paths
from .variants import check_variants, convert_variants


def load(path: Path, relocate: Relocate = Path) -> Suite:
    """Load and validate a suite, without importing or running any of the project's code.

    A file that is missing where `relocate` points is read from the checkout. The paths in the returned suite are
    always the checkout's.
    """
    path = path.parent.resolve() / path.name
    source = Source(relocate(path) if relocate(path).exists() else path)
    if not source.path.is_file():
        raise missing_suite_error(path)
    raw, root, cases_key, translated, case_files = read_suite_file(source, path, relocate)
    files = [path, *case_files]
    if "variants" in raw:
        raw["variants"] = convert_variants(raw["variants"], source.at("variants"))
    file = convert(raw, SuiteFile, source)
    shared_checks = convert(file.expect, Expect, source.at("expect"))

    def entries() -> Iterator[tuple[Any, Source]]:
        yield from translated
        seen: set[tuple[Path, str | None]] = {(path, None)}
        for index, entry in enumerate(as_list(file.cases)):
            at = source.at(cases_key, index)
            if not (isinstance(entry, str) or (isinstance(entry, dict) and "file" in entry)):
                yield entry, at
                continue
            named = CaseFile(entry) if isinstance(entry, str) else convert(entry, CaseFile, at)
            for name, found in _find_case_files(named.file, root, relocate, at).items():
                if (name, named.sheet) not in seen:
                    seen.add((name, named.sheet))
                    files.append(name)
                    yield from read_cases(found, named)
                elif named.columns is not None:
                    raise at.error(f"{name.name} is already read above, without these `columns`. Name it once.")

    built = cases.build(entries(), file, shared_checks)
    if not built:
        raise source.at(cases_key).error("the suite has no cases. Add one, such as {id: tests, command: [pytest, -q]}.")
    shared = {name: getattr(file, name) for name in ("prompts", "env_files", "hooks", "settings", "gate", "fixer")}
    shared |= {"store": file.store, "is_named": bool(file.name)}
    shared["model"] = _with_agent_models(file, built)
    suite = Suite(
        file.name or root.name,
        path,
        root,
        built,
        list(dict.fromkeys(files)),
        variants=file.variants,
        agent=file.agent,
        **shared,
    )
    check_variants(suite, source.at("variants"))
    return suite


def unmatched_paths(suite: Suite) -> list[str]:
    """A warning for each pattern that matches no file. Not an error, since a fixer may be meant to create it."""
    named = {
        "prompts": suite.prompts or [],
        "files_to_fix": suite.fixer.files_to_fix,
        "referenced_files": suite.fixer.referenced_files,
    }
    return [
        f"`{key}` names {pattern!r}, which matches no file in {suite.root}."
        for key, patterns in named.items()
        for pattern in patterns
        if not matching_paths(pattern, suite.root)
    ]


def missing_suite_error(path: Path) -> KaizenError:
    """The error for a missing suite file. It suggests one of the same name in a parent folder, or promptfoo's."""
    above = [*(folder / path.name for folder in path.absolute().parents), path.with_name("promptfooconfig.yaml")]
    if found := next((other for other in above if other.is_file()), None):
        hint = f"Did you mean --config {os.path.relpath(found)}?"
    else:
        hint = "Name one with --config, or run `kaizen init`."
    return KaizenError(f"There is no suite file at {path.absolute()}. {hint}")


def _with_agent_models(file: SuiteFile, built: list[Case]) -> Models:
    agents = [file.agent, *(case.agent for case in built), *(variant.agent for variant in file.variants.values())]
    names = dict.fromkeys(agent.model for agent in agents if agent and agent.model)
    return replace(file.model, agent_models=list(names))


def _find_case_files(pattern: str, root: Path, relocate: Relocate, source: Source) -> dict[Path, Path]:
    """Map each matching file's path in the checkout to the path from which to read it."""
    for folder in (relocate(root), root):
        names = matching_paths(pattern, folder)
        if found := {Path(os.path.normpath(root / name)): folder / name for name in sorted(names)}:
            return found
    raise source.error(
        f"no file matches {pattern!r} in {root}. A case is a map with an `id`, or a path to a file of them."
    )
