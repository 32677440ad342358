"""Rejects the variants that could not run. Their files and refs are looked for only when they are used."""

from typing import Any

from ..records.base import replace
from ..records.suite import Suite, VariantSettings
from ..records.trial import DEFAULT_VARIANT
from ..records.variant import PATCH_VARIANT
from .cases import find_problem
from .convert import convert
from .source import Source

_RESERVED = {DEFAULT_VARIANT: "the suite's own agent", PATCH_VARIANT: "the change that the gate judges"}


def convert_variants(raw: Any, source: Source) -> Any:
    """Convert each by itself, so that an error names its line. Anything but a map is left for the caller to reject."""
    if not isinstance(raw, dict):
        return raw
    return {name: convert(each, VariantSettings, source.at(name)) for name, each in raw.items()}


def check_variants(suite: Suite, source: Source) -> None:
    for name, settings in suite.variants.items():
        if problem := _find_problem(suite, name, settings):
            raise source.at(name).error(f"the variant {name!r} {problem}")


def _find_problem(suite: Suite, name: str, settings: VariantSettings) -> str | None:
    if not name.strip():
        return "needs a name."
    if name in _RESERVED:
        return f"has the name that Kaizen gives to {_RESERVED[name]}. Rename it."
    for variable, value in settings.env.items():
        if not variable or "=" in variable or "\0" in variable + value:
            return f"sets {variable!r}, which an environment cannot hold. Write each as NAME: value."
    if not settings.agent:
        return None
    if not (cases := suite.cases_of_its_agent):
        return "replaces the suite's `agent`, which no case uses. Give the suite an `agent`, or use `env` or `files`."
    for case in cases:
        if problem := find_problem(replace(case, agent=settings.agent)):
            return f"replaces the whole `agent`, and then the case {case.id!r} {problem}"
    return None
