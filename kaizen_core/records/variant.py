"""A version of the agent."""

from collections.abc import Mapping
from typing import NamedTuple

from .agent import Agent
from .base import Record, replace
from .suite import Case, Suite
from .trial import DEFAULT_VARIANT

PATCH_VARIANT = "patch"


class Blob(NamedTuple):
    """A file in a git tree."""

    mode: str
    sha: str


class Variant(Record, frozen=True):
    """The checkout, a commit, a patch or a named variant: a git tree, with overrides. Cases are no part of it."""

    name: str = DEFAULT_VARIANT
    commit: str | None = None
    """The commit that it is, or that it is based on."""
    dirty: bool = False
    """Its code differs from that commit's."""
    tree: str | None = None
    """A git tree or commit. None is the user's checkout, which is run in place."""
    files: dict[str, Blob | None] = {}
    """Put over the tree, by path from the top of the repository. None deletes a file."""
    env: dict[str, str | None] = {}
    """Put over the environment. None unsets a variable."""
    agents: dict[str, Agent] = {}
    """By case id, where its agent is not the one that the case names."""
    runner_model: str | None = None
    """The model behind an MCP agent, if it is not the suite's."""
    build: str | list[str] | None = None
    """Its own build hook, if that is not the suite's."""
    confined: bool = False
    """It may hold a fixer's code, so it runs only in a sandbox, with the home folder's credentials hidden."""
    shared: list[str] = []
    """Files outside it that its trials write for Kaizen to read."""
    graded_by: "Variant | None" = None
    """The variant whose code its check functions import, if not its own."""

    def apply(self, case: Case) -> Case:
        """The case with this variant's agent."""
        agent = self.agents.get(case.id)
        return replace(case, agent=agent) if agent else case

    def settings_in(self, suite: Suite) -> Suite:
        """The suite with this variant's build hook and runner model. Its cases are left as they are."""
        models = replace(suite.model, runner_model=self.runner_model or suite.model.runner_model)
        return replace(suite, model=models, hooks=replace(suite.hooks, build=self.build or suite.hooks.build))

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in {**env, **self.env}.items() if value is not None}

    def patched(self, tree: str) -> "Variant":
        """A candidate with this variant as its base. The base grades it, so a patch cannot change its own checks."""
        return replace(self, name=PATCH_VARIANT, dirty=True, tree=tree, files={}, graded_by=self)


class Tip(Record, frozen=True):
    """The newest commit of a branch."""

    branch: str | None
    commit: str | None
    """None outside a git repository, where the folder is tested as it is."""
