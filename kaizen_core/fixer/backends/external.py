"""Any coding agent as the fixer: it runs in a scratch folder, with the brief on standard input."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from typing import Literal

from ...records.errors import KaizenError
from ...records.patch import Proposal
from ...records.suite import Suite
from ...redact import FORGE_TOKENS
from ...sandbox import without
from ...targets.process import Processes, describe_exit
from ..scratch_copy import Folder
from ..task import Task
from ..truncate import truncate

Backend = Literal["command", "copilot"]

_CREDENTIALS = (
    *FORGE_TOKENS,
    *("GITLAB_TOKEN", "CI_JOB_TOKEN", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"),
    *("SSH_AUTH_SOCK", "SSH_ASKPASS"),
)
# Copilot's own GitHub tools could open a pull request with its login.
_COPILOT = ("copilot", "--silent", "--allow-all-tools", "--no-ask-user", "--no-auto-update", "--disable-builtin-mcps")
_REMEDIES = {
    "command": "Install it, or correct fixer.command in the suite file.",
    "copilot": "Install it with `npm install -g @github/copilot`, and log in.",
}


class FixerFailed(KaizenError):
    """The fixer started, then failed or ran out of time. Its edits are to be discarded."""


class ExternalFixer:
    def __init__(self, backend: Backend) -> None:
        self.name: str = backend
        self._backend: Backend = backend

    def propose(self, task: Task) -> Proposal:
        suite, folder = task.policy.suite, Folder(task.top, task.root, task.private)
        task.emit("command", _command(self._backend, suite, folder)[0], "")
        deadline = time.monotonic() + task.settings.timeout
        try:
            proposal = run_external(self._backend, suite, task.env, folder, task.brief, deadline)
        except FixerFailed as problem:
            return Proposal(gave_up=str(problem))
        if proposal.summary:
            task.emit("say", "", proposal.summary)
        return proposal


def run_external(
    backend: Backend, suite: Suite, env: Mapping[str, str], folder: Folder, brief: str, deadline: float
) -> Proposal:
    """Let the fixer edit the folder until `deadline`, by `time.monotonic`. Its usage is not known, and so is empty.

    Raises FixerFailed, or KaizenError if it cannot be started.
    """
    argv, seconds = _command(backend, suite, folder), deadline - time.monotonic()
    cannot_start = f"Cannot start the fixer {argv[0]!r}: {{}}. {_REMEDIES[backend]}"
    if not shutil.which(folder.root / argv[0] if "/" in argv[0] else argv[0], path=env.get("PATH")):
        raise KaizenError(cannot_start.replace("{}", "there is no such program, or it is not executable"))
    if folder.private and without.is_possible():
        argv = without.command(argv, folder.private)
    with (
        tempfile.TemporaryDirectory(prefix="kaizen-gh-") as empty_folder,
        contextlib.closing(Processes(_without_forge_access(env, empty_folder))) as processes,
    ):
        try:
            finished = processes.run(argv, folder.root, seconds, stdin=brief.encode("utf-8", "replace"))
        except OSError as problem:
            raise KaizenError(cannot_start.replace("{}", str(problem.strerror))) from problem
    summary = truncate(finished.stdout.strip(), 2000)
    if finished.code is None:
        raise FixerFailed(f"the fixer timed out after {round(seconds, 1):g} s (fixer.timeout)")
    if finished.code:
        failure = f"the fixer {describe_exit(finished.code)}"
        output = truncate(finished.stderr.strip(), 600) or truncate(summary, 600)
        raise FixerFailed(f"{failure}: {output}" if output else failure)
    return Proposal(summary)


def _command(backend: Backend, suite: Suite, folder: Folder) -> list[str]:
    if backend == "copilot":
        # `provider:model` is meant for the built-in fixer, and Copilot does not understand it.
        model = suite.model.fixer_model
        return [*_COPILOT, "--add-dir", str(folder.top), *(["--model", model] if model and ":" not in model else [])]
    assert suite.fixer.command
    words = suite.fixer.command
    return [*(_resolve_path(word, suite, folder) for word in words[:2]), *words[2:]]


def _without_forge_access(env: Mapping[str, str], empty_folder: str) -> dict[str, str]:
    """An environment in which a well-meaning agent cannot push or open a pull request. It is not a sandbox."""
    kept = {name: value for name, value in env.items() if name not in _CREDENTIALS and not name.startswith("GIT_")}
    return kept | {
        "GH_CONFIG_DIR": empty_folder,
        "GIT_ALLOW_PROTOCOL": "none",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "credential.helper",
        "GIT_CONFIG_VALUE_0": "",
    }


def _resolve_path(word: str, suite: Suite, folder: Folder) -> str:
    """Point a word of the command at the user's checkout if it names a file that is only there, as in `.venv`."""
    original = suite.root / word
    only_in_checkout = os.path.isfile(original) and not os.path.exists(folder.root / word)  # noqa: PTH110, PTH113
    return str(original) if only_in_checkout else word
