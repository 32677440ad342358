"""Any coding agent as the fixer: it runs in the scratch worktree, with the brief on standard input."""

import contextlib
import os
import tempfile
from collections.abc import Mapping, Sequence

from ...records.errors import KaizenError
from ...records.patch import Proposal
from ...redact import FORGE_TOKENS
from ...targets.process import Processes, describe_exit
from ..brief import cut
from ..task import Task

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
        argv = [*(_locate(word, task) for word in self.command[:2]), *self.command[2:]]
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
        argv += ["--add-dir", str(task.top), *(["--model", self.model] if self.model else [])]
        return _run(argv, task, "Install it with `npm install -g @github/copilot`, and log in.")


def _run(argv: list[str], task: Task, remedy: str) -> Proposal:
    task.emit("command", argv[0], "")
    with (
        tempfile.TemporaryDirectory(prefix="kaizen-gh-") as empty,
        contextlib.closing(Processes(_without_forge_access(task.env, empty))) as processes,
    ):
        try:
            done = processes.run(argv, task.root, task.settings.timeout, stdin=task.brief.encode("utf-8", "replace"))
        except OSError as problem:
            raise KaizenError(f"Cannot start the fixer {argv[0]!r}: {problem.strerror}. {remedy}") from problem
    said = cut(done.stdout.strip(), 2000)
    if said:
        task.emit("say", "", said)
    if done.code is None:
        return Proposal(gave_up=f"the fixer timed out after {task.settings.timeout:g} s (fixer.timeout)")
    if done.code:
        last_words = cut(done.stderr.strip(), 600) or cut(said, 600)
        return Proposal(gave_up=f"the fixer {describe_exit(done.code)}{': ' if last_words else ''}{last_words}")
    return Proposal(said)


def _without_forge_access(env: Mapping[str, str], empty: str) -> dict[str, str]:
    """Stops a helpful agent from pushing or opening its own pull request. It is no sandbox."""
    kept = {name: value for name, value in env.items() if name not in _CREDENTIALS and not name.startswith("GIT_")}
    return kept | {
        "GH_CONFIG_DIR": empty,
        "GIT_ALLOW_PROTOCOL": "none",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "credential.helper",
        "GIT_CONFIG_VALUE_0": "",
    }


def _locate(word: str, task: Task) -> str:
    """A program or script that is not committed, such as one in `.venv`, exists only in the user's checkout."""
    original = task.policy.suite.root / word
    only_there = os.path.isfile(original) and not os.path.exists(task.root / word)  # noqa: PTH110, PTH113
    return str(original) if only_there else word
