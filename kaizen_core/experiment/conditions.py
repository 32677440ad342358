"""The baseline key: a hash of all that Kaizen knows can change a result, beside the commit and the case itself."""

import os
import re
from collections.abc import Callable

from ..records.base import as_text, digest
from ..records.suite import Case, RunnerTest
from ..records.variant import Variant
from ..runner.workspace import read_env_files, without_forge_tokens
from .session import Session

# The rest of the real environment is left out, since it differs in every shell and CI job.
_MODEL_VARIABLE = re.compile(r"MODEL|BASE_URL")
_REFERENCE = re.compile(r"\$\{?(\w+)")


def baseline_keys(session: Session, variant: Variant) -> Callable[[Case], str | None]:
    """A function that gives each case's key. Trials with equal commit, case hash and key can stand for each other."""
    suite, top, env = session.suite, session.checkout.top, without_forge_tokens(session.env)
    files = read_env_files(suite, top)
    names = {name for values in files.values() for name in values} | set(filter(_MODEL_VARIABLE.search, env))
    models = suite.model
    shared = [
        [
            suite.path.name,
            os.path.relpath(suite.root, top),
            suite.hooks,
            suite.settings.timeout,
            suite.settings.parallel,
        ],
        [models.judge_model, variant.runner_model or models.runner_model, models.base_url, models.azure],
        [variant.name, variant.files, variant.env, suite.gate.copy],
        ascii([sorted(without_forge_tokens(values).items()) for values in files.values() if values]),
        ascii(sorted((name, env[name]) for name in names if name in env)),
    ]
    by_agent: dict[int, str] = {}

    def key(case: Case) -> str | None:
        if isinstance(case, RunnerTest):  # A few tests of a command say nothing of its others.
            return None
        agent = variant.agents.get(case.id) or case.agent
        if id(agent) not in by_agent:
            referenced = ascii([env.get(name) for name in _REFERENCE.findall(as_text(agent))])
            by_agent[id(agent)] = digest([shared, agent, referenced])
        return by_agent[id(agent)]

    return key
