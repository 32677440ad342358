"""The process that lives in an arm and runs its trials, as `kaizen run` does in the checkout.

Hooks, targets, checks and the project's own extensions all run here, so each sees the arm's files and code. Requests
are pickled. Replies are not, since this process may be running a fixer's code.
"""

import contextlib
import logging
import os
import pickle
import re
import signal
import socket
import sys
from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..records.base import Record, replace
from ..records.errors import KaizenError, Outage
from ..records.protocols import Workspace
from ..records.suite import Suite
from ..records.trial import Trial
from ..records.variant import Variant
from ..redact import learn, redact, redacted
from ..runner import Job, Provenance, TrialRunner
from ..runner.hooks import HookRunner, run_build
from ..runner.workspace import env_from_files, make_workspace
from ..sandbox.overlay import Layers, Mounts, enter
from ..targets.capture.listener import listening_port
from ..targets.process import OWNER_VARIABLE
from ..targets.python import LAYERS_VARIABLE
from .prompts import prompt_hash
from .shared_budget import SharedBudget

_NOT_WRITABLE = re.compile(r"Read-only file system|EROFS|EOVERFLOW|Value too large for defined data type")
_CANNOT_RENAME = re.compile(r"cross-device link|EXDEV", re.IGNORECASE)
NEEDS_A_COPY = "It makes a rename that an overlay cannot, and needs `gate: {isolation: copy}`."


class Setup(NamedTuple):
    """The first request. Its paths are as the arm has them."""

    suite: Suite
    top: Path
    variant: Variant
    env: dict[str, str]
    """Without what the `.env` files set, since those are read in the arm."""
    secrets: list[str]
    python: Path | None
    tracked_prompts: list[str]
    cache: Path
    hash_seed: str
    mounts: Mounts | None
    """None if the arm is a private copy."""
    for_judge: dict[str, str | None]
    """The variables that the variant sets, as they are without it. None where they are unset."""
    suite_size: int
    """`suite` is sent without its cases."""


class Batch(NamedTuple):
    jobs: list[Job]
    workers: int | None
    is_capped: bool
    only_load: bool = False
    """Run no trial, and begin to load the first job's agent."""


class Reply(Record, frozen=True, omit_defaults=True):
    """A trial, or with none the end of a request."""

    trial: Trial | None = None
    shared_files: bool = False
    """An agent's trials saw the files that the others wrote."""
    left_files: bool = False
    problem: str | None = None
    is_outage: bool = False
    no_overlay: bool = False
    setup_namespace: str | None = None
    """If the suite's `setup` has run for the whole life of the arm: the mount namespace that its servers are in."""


class _Host:
    def __init__(self, setup: Setup, layers: Layers | None, budget: SharedBudget) -> None:
        self._setup, self._layers, self._budget = setup, layers, budget
        listening_port()  # Now, so that its threads see the arm's files, and not a layer that will be thrown away.
        # A project's own `Target` or `Model` reads the environment of this process.
        os.environ.update(setup.env)
        for secret in setup.secrets:
            learn({"SECRET": secret})
        env = setup.variant.environment(env_from_files(setup.suite, setup.top) | setup.env)
        env |= {OWNER_VARIABLE: os.environ[OWNER_VARIABLE], "KAIZEN_TREE": str(setup.top)}
        if layers:
            env[LAYERS_VARIABLE] = "1"
        env.pop("PYTHONPYCACHEPREFIX", None)  # Bytecode there could be another arm's.
        self._workspace = make_workspace(setup.suite, setup.top, env, setup.python)
        self._build_failure = run_build(self._workspace, setup.suite.hooks)
        variant, prompts = setup.variant, prompt_hash(setup.suite, setup.tracked_prompts)
        self._provenance = Provenance(variant.commit, variant.dirty, prompts, variant.name)
        self._arm_runner: TrialRunner | None = None
        self._suite, self._lasting = setup.suite, contextlib.ExitStack()
        self.setup_namespace: str | None = None
        if layers and setup.suite.hooks.shared:
            self._set_up_for_good()

    def run(self, batch: Batch) -> Generator[Reply, None, None]:
        budget = self._budget if batch.is_capped else None
        with contextlib.ExitStack() as stack:
            layer = stack.enter_context(self._layers.fresh()) if self._layers else None
            if batch.jobs[0].arm:
                # Kept from round to round, so that the agent is imported once.
                runner = self._arm_runner = self._arm_runner or self._open_runner(self._fresh_workspace(), None)
            else:
                runner = stack.enter_context(self._open_runner(self._workspace, self._setup.cache))
            if batch.only_load:
                runner.start_ahead(batch.jobs[0].case, budget)
            trials = runner.run([] if batch.only_load else batch.jobs, budget, batch.workers)
            for trial in stack.enter_context(contextlib.closing(trials)):
                if budget:
                    budget.spend(trial.usage)
                yield Reply(redacted(_excused(trial) if self._layers else trial))
            left_files = bool(self._layers and layer and self._layers.left_files(layer))
        yield Reply(shared_files=runner.shared_files, left_files=left_files)

    def close(self) -> None:
        try:
            with self._lasting:
                if self._arm_runner:
                    self._arm_runner.close()
        except Outage as problem:
            logging.getLogger("kaizen").warning(redact(str(problem)))

    def _set_up_for_good(self) -> None:
        """Run `setup` beneath every layer, so that each trial starts from the files that it wrote."""
        self._lasting.enter_context(HookRunner(self._workspace, self._suite.hooks))
        self.setup_namespace = str(Path("/proc/thread-self/ns/mnt").readlink())
        self._suite = replace(self._suite, hooks=replace(self._suite.hooks, setup=None, teardown=None))

    def _fresh_workspace(self) -> Workspace:
        env = self._workspace.env
        # Forks share their parent's hash seed, so unless both arms have the same, one draw of it looks like a patch.
        if env.get("PYTHONHASHSEED", "random") == "random":
            env = env | {"PYTHONHASHSEED": self._setup.hash_seed}
        return replace(self._workspace, env=env, fresh=True)

    def _open_runner(self, workspace: Workspace, cache: Path | None) -> TrialRunner:
        layer = self._layers.fresh if self._layers else None
        judge_env = {
            name: value for name, value in (workspace.env | self._setup.for_judge).items() if value is not None
        }
        return TrialRunner(
            self._suite,
            workspace,
            self._provenance,
            cache=cache,
            layer=layer,
            build_failure=self._build_failure,
            judge_env=judge_env,
            suite_size=self._setup.suite_size,
        )


def _excused(trial: Trial) -> Trial:
    """A write that the overlay refused is not the agent's fault."""
    said = trial.reason + trial.log[-2000:] + trial.output[-2000:] if trial.status == "fail" else ""
    if _CANNOT_RENAME.search(said):
        return replace(trial, status="error", reason=f"{NEEDS_A_COPY} {trial.reason}", score=None)
    if _NOT_WRITABLE.search(said):
        reason = f"It writes where an arm may not. List that path under `gate.shared`. {trial.reason}"
        return replace(trial, status="error", reason=reason, score=None)
    return trial


def serve(channel: socket.socket, budget: SharedBudget) -> None:
    requests = channel.makefile("rb")

    def send(reply: Reply) -> None:
        channel.sendall(msgspec.json.encode(reply) + b"\n")

    setup: Setup = pickle.load(requests)
    try:
        layers = enter(setup.mounts) if setup.mounts else None
    except OSError as problem:
        return send(Reply(problem=problem.strerror or str(problem), no_overlay=True))
    os.chdir(setup.suite.root)
    with contextlib.ExitStack() as stack:
        try:
            host = stack.enter_context(contextlib.closing(_Host(setup, layers, budget)))
            send(Reply(setup_namespace=host.setup_namespace))
            while True:
                batch: Batch = pickle.load(requests)
                with contextlib.closing(host.run(batch)) as replies:
                    for reply in replies:
                        send(reply)
        except KaizenError as problem:
            return send(Reply(problem=redact(str(problem)), is_outage=isinstance(problem, Outage)))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that teardown hooks run.
    channel, budget_channel = (socket.socket(fileno=int(fd)) for fd in sys.argv[1:])
    channel.set_inheritable(False)
    budget_channel.set_inheritable(False)
    with contextlib.suppress(KeyboardInterrupt, EOFError, ConnectionError):
        serve(channel, SharedBudget(budget_channel))
    sys.stdout.flush()
    os._exit(0)
