"""A suite's prompt files at one commit, as the lines that the search edits."""

from pathlib import Path

from ..experiment.prompts import prompt_files
from ..experiment.session import Session
from ..fixer.examples import normalise
from ..fixer.guard import secrets_in
from ..optimizer.edits import Prompt
from ..policy.policy import Policy
from ..records.agent import system_files
from ..records.base import replace
from ..records.errors import KaizenError
from ..records.suite import PROMPT_FOLDERS
from ..records.text import listed
from ..records.variant import Blob
from ..repo.repository import SYMLINK
from .texts import Text, find_texts, rewrite

MAX_CHARACTERS = 500_000
_USUAL_FOLDERS = [f"{folder}/**" for folder in PROMPT_FOLDERS]


class PromptFiles:
    def __init__(self, session: Session, commit: str) -> None:
        self._repo, self._commit = session.repo, commit
        self.paths = _editable_paths(session, commit)
        """From the top of the repository."""
        self._contents = {path: self._read(commit, path) for path in self.paths}
        self._texts = {path: find_texts(path, content) for path, content in self._contents.items()}
        self._modes = _modes(session, commit, self.paths)
        self.original: Prompt = {text.name: text.lines for text in self._all_texts()}
        if not self.original:
            raise KaizenError(
                f"There is no text to edit in {listed(self.paths)}. Kaizen edits descriptions and prompts in JSON and "
                "YAML, and triple-quoted strings in Python and TOML."
            )
        if (size := length(self.original)) > MAX_CHARACTERS:
            raise KaizenError(f"The prompts have {size:,} characters, and the limit is {MAX_CHARACTERS:,}. Name fewer.")

    def blobs(self, prompt: Prompt) -> dict[str, Blob | None]:
        """The files that differ from the commit's."""
        contents = {path: rewrite(content, self._texts[path], prompt) for path, content in self._contents.items()}
        return {
            path: Blob(self._modes[path], self._repo.write_blob(content.encode()))
            for path, content in contents.items()
            if content != self._contents[path]
        }

    def tree(self, prompt: Prompt) -> str:
        return self._repo.write_tree(self._commit, self.blobs(prompt))

    def read(self, tree: str) -> Prompt:
        """The texts as a tree has them. Whatever else differs in it is left out."""
        return {text.name: text.lines for path in self.paths for text in find_texts(path, self._read(tree, path))}

    def admitted(self, prompt: Prompt, proposal: Prompt) -> dict[str, tuple[str, ...]]:
        """The texts that a proposal changes, less any that its file could not hold, gains a secret, or only repeats."""
        changed = (
            text for text in self._all_texts() if proposal.get(text.name, prompt[text.name]) != prompt[text.name]
        )
        return {
            text.name: lines
            for text in changed
            if text.admits(lines := proposal[text.name])
            and secrets_in(lines) <= secrets_in(prompt[text.name])
            and not only_repeats(prompt[text.name], lines)
        }

    def _all_texts(self) -> list[Text]:
        return [text for texts in self._texts.values() for text in texts]

    def _read(self, tree: str, path: str) -> str:
        if (content := self._repo.read(f"{tree}:{path}")) is None:
            raise KaizenError(f"The prompt file {path} is gone.")
        try:
            return content.decode()
        except UnicodeDecodeError as problem:
            raise KaizenError(f"The prompt file {path} is not UTF-8 text: {problem}") from problem


def length(prompt: Prompt) -> int:
    return sum(len("\n".join(lines)) for lines in prompt.values())


def only_repeats(old: tuple[str, ...], new: tuple[str, ...]) -> bool:
    """Whether all that was done is to add lines that the text already has, but for case and punctuation."""
    was, now = ([words for line in lines if (words := normalise(line)).strip()] for lines in (old, new))
    return len(now) > len(was) and set(now) == set(was)


def _editable_paths(session: Session, commit: str) -> list[str]:
    """The suite's `prompts`; without that key, its agent's `system`, or else the files in the usual folders."""
    suite, policy = session.suite, Policy(session.suite, session.checkout.top)
    systems = system_files(case.agent for case in suite.cases)
    names = prompt_files(suite if suite.prompts or systems else replace(suite, prompts=_USUAL_FOLDERS), [])
    if not names:
        from ..scaffold.files import prompt_patterns

        files = session.repo.files(commit, under=suite.root.relative_to(session.checkout.top))
        example = ", ".join(prompt_patterns(list(map(Path, files)))) or "prompts/*.md"
        raise KaizenError(f"No prompt file was found. Name them in {suite.path.name}, as in `prompts: [{example}]`.")
    named = list(dict.fromkeys(policy.from_top(suite.root / name) for name in names))
    committed = _modes(session, commit, named)
    paths, refusals = [], []
    for path in named:
        if refusal := policy.refusal(path):
            refusals.append(refusal)
        elif committed.get(path, SYMLINK) == SYMLINK:
            refusals.append(f"{path} is not committed")
        else:
            paths.append(path)
    if not paths:
        raise KaizenError(f"No prompt file can be edited: {'; '.join(refusals[:5])}.")
    for refusal in refusals[:5]:
        session.watcher.note(f"Not optimising every file: {refusal}.")
    return paths


def _modes(session: Session, commit: str, paths: list[str]) -> dict[str, str]:
    inside = [f":(literal){path}" for path in paths if not path.startswith("../")]
    entries = session.repo.git("ls-tree", "-z", commit, "--", *inside).split("\0")[:-1] if inside else []
    return {path: header.split()[0] for header, _, path in (entry.partition("\t") for entry in entries)}
