"""The baseline key: a hash of all that Kaizen knows can change a result, beside the commit and the case itself."""

import contextlib
import os
import re
import stat
import zlib
from collections.abc import Callable, Mapping

from ..models.providers import ModelName, Role, choose
from ..records.base import as_text, digest
from ..records.errors import KaizenError
from ..records.suite import Case, Models, RunnerTest
from ..records.variant import Variant
from ..runner.workspace import project_python, read_env_files, without_forge_tokens, without_secrets
from .session import Session

GRADING_RULES = 2
"""Raise it whenever a release would grade the same answer differently, so that older baselines are taken again."""

# The rest of the real environment is left out, since it differs in every shell and CI job.
_MODEL_VARIABLE = re.compile(r"MODEL|BASE_URL|TEMPERATURE|MAX_TOKENS|^PYTEST_ADDOPTS$")
_REFERENCE = re.compile(r"(?:\$\{?|\benv(?:\.|\[\W+))(\w+)")  # `${NAME}`, or promptfoo's `{{ env.NAME }}`.
_MAX_READ_FILES, _MAX_READ_BYTES = 200, 1 << 20


def baseline_keys(session: Session, variant: Variant) -> Callable[[Case], str | None]:
    """A function that gives each case's key. Trials with equal commit, case hash and key can stand for each other."""
    suite, top, env = variant.settings_in(session.suite), session.checkout.top, without_forge_tokens(session.env)
    files = read_env_files(suite, top)
    names = {name for values in files.values() for name in values} | set(filter(_MODEL_VARIABLE.search, env))
    models, python = suite.model, project_python(suite, top, env)
    shared = [
        GRADING_RULES,
        [
            suite.path.name,
            os.path.relpath(suite.root, top),
            suite.hooks,
            suite.settings.timeout,
            suite.settings.parallel,
        ],
        [models.judge_model, models.runner_model, models.base_url, models.azure],
        [variant.name, variant.files, variant.env],
        [str(python.relative_to(top) if python and python.is_relative_to(top) else python), ascii(_untracked(session))],
        ascii([sorted(without_forge_tokens(values).items()) for values in files.values()]),
        ascii(sorted((name, env[name]) for name in names if name in env)),
    ]
    by_agent: dict[int, str] = {}
    chosen = _chosen_models(models, env)

    def key(case: Case) -> str | None:
        if isinstance(case, RunnerTest):  # A few tests of a command say nothing of its others.
            return None
        agent = variant.agents.get(case.id) or case.agent
        if id(agent) not in by_agent:
            referenced = ascii([env.get(name) for name in _REFERENCE.findall(as_text(agent))])
            by_agent[id(agent)] = digest([shared, agent, referenced])
        if roles := _roles(case):
            return digest([by_agent[id(agent)], [chosen[role] for role in roles]])
        return by_agent[id(agent)]

    return key


def settings_hash(session: Session) -> str:
    """What must stay the same while a run is resumed. Secrets are left out, since a key may have to be replaced."""
    suite, env = session.suite, without_secrets(session.env)
    names = {name for values in read_env_files(suite, session.checkout.top).values() for name in values}
    variables = sorted((name, value) for name, value in env.items() if name in names or _MODEL_VARIABLE.search(name))
    chosen, roles = _chosen_models(suite.model, session.env), {role for case in suite.cases for role in _roles(case)}
    return digest([GRADING_RULES, suite.hooks, [chosen[role] for role in sorted(roles)], ascii(variables)])


def _roles(case: Case) -> list[Role]:
    """The models, other than the agent's own, that a trial of the case asks."""
    is_judged = any(expect.needs_judge for expect in case.expects) if case.turns else case.expect.needs_judge
    if case.skip or not (is_judged or case.task_prompt or case.user):
        return []
    needs: dict[Role, object] = {"judge": is_judged, "runner": case.task_prompt, "user": case.user}
    return [role for role, is_needed in needs.items() if is_needed]


def _chosen_models(models: Models, env: Mapping[str, str]) -> dict[Role, ModelName | None]:
    """A model that the suite does not name depends on which provider's key the machine has."""
    chosen: dict[Role, ModelName | None] = {"judge": None, "runner": None, "user": None}
    for role in chosen:
        with contextlib.suppress(KaizenError):
            chosen[role] = choose(role, models, env)
    return chosen


def _untracked(session: Session) -> list[tuple[str, int]]:
    """Every arm has these too. A few small files are known by their content, which another machine can match."""
    top = session.checkout.top
    stats = {name: (top / name).lstat() for name in session.checkout.untracked if os.path.lexists(top / name)}
    few = len(stats) <= _MAX_READ_FILES and sum(each.st_size for each in stats.values()) <= _MAX_READ_BYTES

    def version(name: str) -> int:
        if few and stat.S_ISREG(stats[name].st_mode) and os.access(top / name, os.R_OK):
            return zlib.crc32((top / name).read_bytes(), stats[name].st_mode & stat.S_IXUSR)
        return stats[name].st_mtime_ns

    return [(name, version(name)) for name in stats]
