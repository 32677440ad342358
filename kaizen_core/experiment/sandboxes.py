"""Makes each variant's arm: its files, in an overlay or a private copy, and the host that runs in them."""

import contextlib
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from ..policy.patterns import SAFE_PATTERNS
from ..records.agent import system_files
from ..records.base import as_text, replace
from ..records.errors import KaizenError
from ..records.suite import Suite
from ..records.trial import Trial
from ..records.variant import Variant
from ..redact import redact
from ..repo.repository import Repository
from ..repo.scratch import remove, scratch_folder
from ..runner.workspace import (
    env_from_files,
    forge_tokens,
    project_python,
    read_env_files,
    without_forge_tokens,
    without_secrets,
)
from ..sandbox.copy import PrivateCopy
from ..sandbox.credentials import HOME_CREDENTIALS, git_config_without_credentials, without_values
from ..sandbox.files import Changes
from ..sandbox.overlay import Mounts
from ..suite.dotenv import with_variables
from ..targets.process import Processes
from .arm_files import PinnedCheckout
from .host import Batch, Setup
from .host_process import HostProcess, NoOverlay
from .session import Session

# Of this day, so that workers on other machines have it too.
_HASH_SEED = str(int(time.time() // 86400))
_CONTAINERS = re.compile(r"\b(docker|podman|docker-compose)\b")


class Sandbox:
    """One variant's files, with the host that runs its trials."""

    def __init__(self, variant: Variant, host: HostProcess, folder: Path, copy: PrivateCopy | None) -> None:
        self.variant, self.host = variant, host
        self.left_files = False
        """Whether the last trials could have shared an answer through files."""
        self._folder, self._copy = folder, copy

    def run(self, batch: Batch) -> Iterator[Trial]:
        for reply in self.host.ask(batch):
            if reply.trial:
                yield reply.trial
            else:
                left_files = self._copy.reset() if self._copy else reply.left_files
                self.left_files = left_files and reply.shared_files

    def close(self) -> None:
        self.host.close()
        remove(self._folder)


class Sandboxes:
    """Opens sandboxes for one checkout. `repo` holds the variants' trees."""

    def __init__(self, session: Session, repo: Repository) -> None:
        self._session, self._repo, self._top = session, repo, session.checkout.top
        self.no_overlay = _why_no_overlay(session)
        """Why arms are private copies, once that is known."""
        self._cleanup = contextlib.ExitStack()
        self._folder = self._cleanup.enter_context(scratch_folder(self._top, repo.common_dir))
        # A host is sent the rest of its environment, since a process can read the first one of any other.
        first_env = without_secrets(
            without_forge_tokens({name: session.env[name] for name in os.environ if name in session.env})
        )
        self._processes = self._cleanup.enter_context(contextlib.closing(Processes(first_env)))
        self._spare = HostProcess(self._processes)
        self._pinned = PinnedCheckout(self._top, repo, self._folder / "pinned")
        self._copies: dict[str, PrivateCopy] = {}

    def open(self, variant: Variant) -> Sandbox:
        """Variants of one name take turns in one private copy, so close the last one's sandbox first."""
        folder = Path(tempfile.mkdtemp(prefix="arm-", dir=self._folder))
        changes = self._pinned.changes(self._repo.tree_of(variant), folder / "changes")
        setup = self._setup(variant, folder)
        if not self.no_overlay:
            (folder / "mounts").mkdir()
            mounts = Mounts(
                self._top, folder / "mounts", self._pinned.folder, changes, self._shared(variant), self._hidden(variant)
            )
            try:
                return Sandbox(variant, self._start(setup._replace(mounts=mounts)), folder, None)
            except NoOverlay as problem:
                self.no_overlay = str(problem)
        if variant.confined:
            raise KaizenError(f"A fixer's code must run in a sandbox, and there is none here: {self.no_overlay}.")
        copy = self._copy(variant, changes)
        host = self._start(_in_copy(setup, copy))
        copy.keep()
        return Sandbox(variant, host, folder, copy)

    def close(self) -> None:
        self._cleanup.close()

    def _start(self, setup: Setup) -> HostProcess:
        host, self._spare = self._spare, HostProcess(self._processes)
        try:
            host.set_up(setup)
        except BaseException:
            host.close()
            raise
        return host

    def _copy(self, variant: Variant, changes: Changes) -> PrivateCopy:
        if variant.name not in self._copies:
            # Numbered, so that a path does not tell an agent which arm it is in.
            folder = self._folder / str(len(self._copies))
            self._copies[variant.name] = PrivateCopy(
                self._top, self._pinned.folder, _named_shared(self._session.suite), folder, self._session.env
            )
        copy = self._copies[variant.name]
        copy.switch(changes, self._hidden(variant))
        return copy

    def _setup(self, variant: Variant, folder: Path) -> Setup:
        session, suite, top = self._session, self._session.suite, self._top
        from_files = env_from_files(suite, top)
        env = without_forge_tokens(variant.environment(session.env))
        secrets = [value for value in env.values() if redact(value) != value and value not in from_files.values()]
        env = {name: value for name, value in env.items() if name in os.environ or from_files.get(name) != value}
        if variant.graded_by:
            originals = folder / "graders"
            base, tree = self._repo.tree_of(variant.graded_by), self._repo.tree_of(variant)
            changed = {each.path for each in self._repo.differences(base, tree) if each.path.endswith(".py")}
            self._repo.export(base, originals, changed.__contains__)
            env["KAIZEN_GRADERS"] = str(originals)
        if (top / ".git").is_file():  # A linked worktree may share an environment that points at the main one.
            env["KAIZEN_MAIN"] = (top / ".git").read_text().removeprefix("gitdir: ").partition("/.git/worktrees/")[0]
        prompts = self._repo.files(self._repo.tree_of(variant), SAFE_PATTERNS, under=suite.root.relative_to(top))
        prompts = [*prompts, *system_files(variant.apply(case).agent for case in suite.cases)]
        # Jobs carry their own cases. The runner takes the interpreter for check functions from the first agent.
        first_agent = [variant.apply(case) for case in suite.cases if case.agent][:1]
        suite = replace(variant.settings_in(suite), cases=first_agent)
        python = project_python(suite, top, session.env)
        variant = replace(variant, agents={}, graded_by=None)
        # A variant may send its agent to another provider, and must not take the judge along.
        own_env = without_forge_tokens(session.env)
        for_judge = {name: own_env.get(name) for name, value in variant.env.items() if value is not None}
        cache, size = session.judge_cache, len(session.suite.cases)
        return Setup(suite, top, variant, env, secrets, python, prompts, cache, _HASH_SEED, None, for_judge, size)

    def _shared(self, variant: Variant) -> list[Path]:
        session = self._session
        paths = [*_named_shared(session.suite), *map(Path, variant.shared)]
        if not variant.confined and session.store.folder.is_dir():
            session.judge_cache.mkdir(exist_ok=True)
            paths.append(session.judge_cache.resolve())
        return list(dict.fromkeys(paths))

    def _hidden(self, variant: Variant) -> dict[Path, bytes | None]:
        session, top = self._session, self._top
        files = read_env_files(session.suite, top)
        values = forge_tokens(session.env).union(*map(forge_tokens, files.values()))
        unset = {name for name, value in variant.env.items() if value is None}
        if unset:  # Its secrets are left out, so they must not be in a file either.
            values |= {
                held[name]
                for held in files.values()
                for name in held.keys() - without_secrets(held).keys()
                if held[name]
            }
        replaced = {file: without_values(file, values) for file in files}
        for file, held in files.items():
            # An agent may read such a file itself, and let it override the environment.
            if overrides := {name: value for name, value in variant.env.items() if name in held and value is not None}:
                replaced[file] = with_variables(replaced[file] or file.read_bytes(), overrides)
        # On a worker, the trees' repository is not the checkout's.
        for config in filter(Path.is_file, {self._repo.common_dir / "config", top / ".git" / "config"}):
            replaced[config] = git_config_without_credentials(config)
        hidden: dict[Path, bytes | None] = {}
        for file, content in replaced.items():
            if content is not None:
                hidden |= {file: content, file.resolve(): content}
        if variant.confined:
            private = [*(Path.home() / name for name in HOME_CREDENTIALS), session.store.folder / "prefect"]
            shared = _named_shared(session.suite)
            hidden |= {path.resolve(): None for path in private if path.exists() and path.resolve() not in shared}
        return hidden


def _named_shared(suite: Suite) -> list[Path]:
    paths = [(suite.root / Path(name).expanduser()).resolve() for name in suite.gate.shared]
    if missing := [path for path in paths if not path.exists()]:
        raise KaizenError(f"`gate.shared` names {missing[0]}, which does not exist.")
    if suite.root in paths:
        raise KaizenError("`gate.shared` names the suite's own folder, so both arms would run the same code.")
    return paths


def _why_no_overlay(session: Session) -> str | None:
    suite = session.suite
    if session.env.get("KAIZEN_ISOLATION", suite.gate.isolation) == "copy":
        return "isolation is set to `copy`"
    if sys.platform != "linux":
        return "it needs Linux"
    agents = {id(case.agent): case.agent for case in suite.cases}
    commands = [
        suite.hooks,
        *agents.values(),
        *(part for case in suite.cases for part in (case.hooks, case.command) if part),
    ]
    if _CONTAINERS.search(as_text(commands)):
        return "the suite starts containers, whose volumes would show the real checkout"
    return None


def _in_copy(setup: Setup, copy: PrivateCopy) -> Setup:
    def moved(path: Path) -> Path:
        return copy.top / path.relative_to(setup.top) if path.is_relative_to(setup.top) else path

    suite = setup.suite
    suite = replace(suite, root=moved(suite.root), path=moved(suite.path), files=list(map(moved, suite.files)))
    python = moved(setup.python) if setup.python else None
    return setup._replace(suite=suite, top=copy.top, env=copy.environment(setup.env), python=python)
