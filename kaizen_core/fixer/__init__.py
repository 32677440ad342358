"""Proposes patches: the back ends that implement `Fixer`, and the rules that every patch must follow."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..records.errors import KaizenError, suggest
from ..records.suite import Suite

if TYPE_CHECKING:
    from .task import Fixer

NAMES = ("model", "command", "mutate", "copilot")

_WITHOUT_A_MODEL = """\
Or fix without a model:
  set `fixer: {command: [your-coding-agent]}` in the suite file, to use any coding agent
  run `kaizen fix --fixer mutate`, which tries one-token edits of Python code and needs no key"""


def choose(name: str | None, suite: Suite, env: Mapping[str, str]) -> "Fixer":
    """The fixer called `name`. The default is the suite's choice, or else the model.

    `mutate` runs unreviewed edits of the user's code, so it is never a default.
    """
    match name or suite.fixer.backend or ("command" if suite.fixer.command else "model"):
        case "model":
            from ..models import connect
            from .backends.builtin import ModelFixer

            try:
                return ModelFixer(connect("fixer", suite.model, env, suite.root))
            except KaizenError as problem:
                raise KaizenError(f"{problem}\n{_WITHOUT_A_MODEL}") from problem
        case "command":
            from .backends.external import ExternalFixer

            if not suite.fixer.command:
                raise KaizenError("The suite names no fixer command. Add `fixer: {command: [your-coding-agent]}`.")
            return ExternalFixer("command")
        case "copilot":
            from .backends.external import ExternalFixer

            return ExternalFixer("copilot")
        case "mutate":
            from .backends.mutate import MutateFixer

            return MutateFixer()
        case unknown:
            raise KaizenError(f"There is no fixer {unknown!r}. {suggest(unknown, NAMES)}")
