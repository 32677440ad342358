"""Turns the name of one of the suite's `variants` into a `Variant`."""

import difflib
import os
from pathlib import Path

from ..policy.policy import Policy
from ..records.base import replace
from ..records.errors import KaizenError, suggest
from ..records.suite import VariantSettings
from ..records.trial import DEFAULT_VARIANT
from ..records.variant import Blob, Variant
from ..runner.workspace import without_forge_tokens
from ..targets.endpoint import expand_variables
from .graders import changed_graders, needed_in_the_arm
from .session import Session
from .versions import commit_variant, suite_at_if_valid

# A name this much like that of a file beside it is taken for a slip, and not for a new file.
_LIKE_A_TYPO = 0.85


def working_tree_variant(session: Session) -> Variant:
    """The `default` variant: the working tree as it is now, uncommitted edits included, to be run in an arm."""
    repo, commit = session.repo, session.checkout.commit
    assert commit
    tree = repo.snapshot()
    return Variant(commit=commit, dirty=tree != repo.tree(commit), tree=tree)


def named_variant(session: Session, name: str) -> Variant:
    """The working tree, or the variant's `ref`, with its overrides. It runs in an arm, under today's checks."""
    check_variant(session, name)
    today = working_tree_variant(session)
    if name == DEFAULT_VARIANT:
        return today
    settings = session.suite.variants[name]
    base = commit_graded_by(session, session.repo.resolve(settings.ref), today) if settings.ref else today
    files = {
        _from_top(session, target): _blob(session, session.suite.root / source)
        for target, source in settings.files.items()
    }
    agents = {case.id: settings.agent for case in session.suite.cases_of_its_agent if settings.agent}
    return replace(
        base,
        name=name,
        files=base.files | files,
        env=_environment(session, name, settings),
        agents=base.agents | agents,
        graded_by=today,
    )


def commit_graded_by(session: Session, commit: str, today: Variant) -> Variant:
    """A commit's own agent, with the tests and check functions of `today`.

    A file that could as well be part of the agent stays as the commit has it, unless the commit lacks it.
    """
    repo, policy = session.repo, Policy(session.suite, session.checkout.top)
    changes = [
        change
        for change in repo.differences(commit, repo.tree_of(today))
        if not (change.old and policy.may_be_the_agents(change.path))
    ]
    own = commit_variant(session, commit, suite_at_if_valid(session, commit))
    added = {change.path for change in changes if not change.old}
    return replace(own, files=needed_in_the_arm(policy, changed_graders(policy, changes), added), graded_by=today)


def check_variant(session: Session, name: str) -> None:
    """Raise KaizenError unless the suite has this variant, and its files and its ref are there."""
    variants = session.suite.variants
    if name == DEFAULT_VARIANT:
        return
    if name not in variants:
        hint = suggest(name, variants) if variants else f"Add it to {session.suite.path.name}, under `variants`."
        raise KaizenError(f"There is no variant {name!r}. {hint}")
    settings = variants[name]
    problems = [
        _ref_problem(session, settings.ref) if settings.ref is not None else None,
        *(_source_problem(session, source) for source in settings.files.values()),
        *(_target_problem(session, target, settings.ref) for target in settings.files),
        _server_problem(session, settings),
    ]
    if problem := next(filter(None, problems), None):
        raise KaizenError(f"The variant {name!r} {problem}")


def _ref_problem(session: Session, ref: str) -> str | None:
    repo = session.repo
    if repo.commit(ref):
        return None
    refs = repo.git("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/tags", "refs/remotes").split()
    shallow = (repo.common_dir / "shallow").exists()
    hint = "This clone is shallow: `git fetch --unshallow` may bring it." if shallow else suggest(ref, refs)
    return f"has the ref {ref!r}, which is no commit, branch or tag. {hint}"


def _source_problem(session: Session, source: str) -> str | None:
    file = session.suite.root / source
    if problem := _outside_problem(session, source, Path(os.path.realpath(file))):
        return problem
    if file.is_dir():
        return f"names the folder {source}. List each file under `files`."
    if not file.is_file():
        hint = _similar_file(session, source, 0.6) or "Write each as FILE_TO_REPLACE: REPLACEMENT, from the suite."
        return f"takes a file from {source}, which does not exist. {hint}"
    return None


def _target_problem(session: Session, target: str, ref: str | None) -> str | None:
    file = _real_path(session, target)
    if problem := _outside_problem(session, target, file):
        return problem
    if file.is_dir():
        return f"names the folder {target}. List each file under `files`."
    if file in session.suite.files:
        return f"replaces {target}, but all variants share the suite and its cases. Use `agent` or `env` instead."
    is_at_ref = ref and session.repo.read(f"{ref}:{_from_top(session, target)}") is not None
    if not (file.exists() or is_at_ref) and (hint := _similar_file(session, target, _LIKE_A_TYPO)):
        return f"replaces {target}, which does not exist. {hint}"
    return None


def _outside_problem(session: Session, name: str, file: Path) -> str | None:
    top = session.checkout.top
    if file.is_relative_to(top) and ".git" not in file.relative_to(top).parts:
        return None
    return f"names {name}, which is outside the repository's files in {top}. Paths start from the suite's folder."


def _server_problem(session: Session, settings: VariantSettings) -> str | None:
    """Other files cannot reach a server that Kaizen does not start."""
    agents = [case.agent for case in session.suite.cases]
    if settings.files and all(agent and agent.address and not agent.start for agent in agents) and not settings.agent:
        return "replaces files, but the agent is a server that Kaizen does not start. Give it a `start` command."
    return None


def _similar_file(session: Session, name: str, likeness: float) -> str | None:
    root = session.suite.root
    folder = (root / name).parent
    known = [os.path.relpath(file, root) for file in folder.iterdir()] if folder.is_dir() else []
    if not known and session.checkout.commit:
        known = session.repo.files("HEAD", under=root.relative_to(session.checkout.top))
    close = difflib.get_close_matches(os.path.normpath(name), known, n=1, cutoff=likeness)
    return f"Did you mean {close[0]!r}?" if close else None


def _real_path(session: Session, name: str) -> Path:
    """Links among its folders are followed, since git holds no file below a link."""
    file = Path(os.path.normpath(session.suite.root / name))
    return Path(os.path.realpath(file.parent)) / file.name


def _from_top(session: Session, name: str) -> str:
    return _real_path(session, name).relative_to(session.checkout.top).as_posix()


def _blob(session: Session, file: Path) -> Blob:
    return Blob("100755" if os.access(file, os.X_OK) else "100644", session.repo.write_blob(file.read_bytes()))


def _environment(session: Session, name: str, settings: VariantSettings) -> dict[str, str | None]:
    env = without_forge_tokens(session.env)
    try:
        return {variable: expand_variables(value, env) for variable, value in settings.env.items()}
    except KaizenError as problem:
        raise KaizenError(f"In the variant {name!r}: {problem}") from problem
