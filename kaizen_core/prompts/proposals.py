"""Asks the suite's fixer for edits, several at a time."""

from collections.abc import Callable, Collection, Sequence

from ..experiment.session import Session
from ..fixer import choose
from ..models import connect
from ..optimizer.edits import Prompt
from ..records.errors import KaizenError, Outage
from ..records.suite import Case
from ..records.trial import Trial, Usage
from ..runner.threads import stream
from .external import ExternalProposer
from .model import ModelProposer, NoProposal
from .prompt_files import PromptFiles

Changes = dict[str, tuple[str, ...]]
"""The texts that a proposal changes."""

_MAX_FAILURES_IN_A_ROW = 8


class Proposals:
    def __init__(self, session: Session, fixer: str | None, files: PromptFiles, cases: Collection[Case]) -> None:
        self.usage: list[Usage] = []
        self.asked = self.failed = 0
        self._session, self._files = session, files
        self._failures_in_a_row = 0
        self.proposer = _open(session, fixer, files, cases, self._spend)

    def ask(self, prompt: Prompt, failures: Sequence[tuple[Case, Trial]]) -> list[Changes]:
        """Raises Outage if the proposer keeps failing, which must not pass for there being no better prompt."""

        def propose(at: int) -> list[list[tuple[int, Prompt | NoProposal]]]:
            self._session.budget.check()
            try:
                return [[(at, self.proposer.propose(prompt, *failures[at]))]]
            except NoProposal as problem:
                return [[(at, problem)]]

        changes: list[Changes] = [{} for _ in failures]
        for at, proposal in stream(range(len(failures)), propose, self._session.suite.settings.max_workers):
            self.asked += 1
            if isinstance(proposal, NoProposal):
                self._note_failure(proposal)
            else:
                self._failures_in_a_row = 0
                changes[at] = self._files.admitted(prompt, proposal)
        return changes

    def close(self) -> None:
        self.proposer.close()

    def _note_failure(self, problem: NoProposal) -> None:
        self.failed += 1
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _MAX_FAILURES_IN_A_ROW:
            raise Outage(f"The proposer failed {self._failures_in_a_row} times in a row. The last time, {problem}.")
        if self.failed == 1:
            self._session.watcher.note(f"The proposer gave no edit: {problem}.")

    def _spend(self, usage: Usage) -> None:
        self.usage.append(usage)
        self._session.budget.spend([usage], self._session.watcher)


def _open(
    session: Session, fixer: str | None, files: PromptFiles, cases: Collection[Case], spend: Callable[[Usage], None]
) -> ModelProposer | ExternalProposer:
    suite = session.suite
    if fixer == "mutate":
        raise KaizenError("`mutate` edits code, and not prompts. Use a model, or `fixer: {command: [...]}`.")
    match choose(fixer, suite, session.env).name:
        case "command" | "copilot" as backend:
            return ExternalProposer(backend, session, files, cases)
        case _:
            return ModelProposer(connect("fixer", suite.model, session.env, suite.root), spend)
