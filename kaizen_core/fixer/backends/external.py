"""Any coding agent as the fixer: it runs in the scratch worktree, with the brief on standard input."""

import contextlib
import os
import tempfile
from collections.abc import Mapping, Sequence

from ...records.errors import KaizenError
from ...records.patch import Proposal
from ...redact import FORGE_TOKENS
from ...targets.process import Processes, describe_exit
from ..task import Task
from ..truncate import truncate

_CREDENTIALS = (
    *FORGE_TOKENS,
    *("GITLAB_TOKEN", "CI_JOB_TOKEN", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"),
    *("SSH_AUTH_SOCK", "SSH_ASKPASS"),
)


class CommandFixer:
    name = "command"

    def __init__(self, command: Sequence[str]) -> None:
        self.command = command

    def propose(self, task: Task) -> Proposal:
        argv = [*(_resolve_path(word, task) for word in self.command[:2]), *self.command[2:]]
        return _run(argv, task, "Install it, or correct fixer.command in the suite file.")


class CopilotFixer:
    name = "copilot"

    def __init__(self, model: str | None) -> None:
        self.model = model

    def propose(self, task: Task) -> Proposal:
        # Copilot's own GitHub tools could open a pull request with its login.
        argv = [
            "copilot",
            "--silent",
            "--allow-all-tools",
            "--no-ask-user",
            "--no-auto-update",
            "--disable-builtin-mcps",
        ]
        argv += ["--add-dir", str(task.top)]
        if self.model:
            argv += ["--model", self.model]
        return _run(argv, task, "Install it with `npm install -g @github/copilot`, and log in.")


def _run(argv: list[str], task: Task, remedy: str) -> Proposal:
    task.emit("command", argv[0], "")
    with (
        tempfile.TemporaryDirectory(prefix="kaizen-gh-") as empty_folder,
        contextlib.closing(Processes(_without_forge_access(task.env, empty_folder))) as processes,
    ):
        try:
            finished = processes.run(
                argv, task.root, task.settings.timeout, stdin=task.brief.encode("utf-8", "replace")
            )
        except OSError as problem:
            raise KaizenError(f"Cannot start the fixer {argv[0]!r}: {problem.strerror}. {remedy}") from problem
    summary = truncate(finished.stdout.strip(), 2000)
    if summary:
        task.emit("say", "", summary)
    if finished.code is None:
        return Proposal(gave_up=f"the fixer timed out after {task.settings.timeout:g} s (fixer.timeout)")
    if finished.code:
        failure = f"the fixer {describe_exit(finished.code)}"
        output = truncate(finished.stderr.strip(), 600) or truncate(summary, 600)
        return Proposal(gave_up=f"{failure}: {output}" if output else failure)
    return Proposal(summary)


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


def _resolve_path(word: str, task: Task) -> str:
    """Point a word of the command at the user's checkout if it names a file that is only there, as in `.venv`."""
    original = task.policy.suite.root / word
    only_in_checkout = os.path.isfile(original) and not os.path.exists(task.root / word)  # noqa: PTH110, PTH113
    return str(original) if only_in_checkout else word
