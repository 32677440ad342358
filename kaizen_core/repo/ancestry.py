"""The line of commits that leads from one commit to a later one."""

from typing import NamedTuple

from .repository import Repository


class Commit(NamedTuple):
    sha: str
    tree: str
    parents: list[str]
    subject: str


def line_between(repo: Repository, old: str, new: str) -> list[Commit]:
    """From the ancestor `old` to `new`. At a merge it takes the first parent that descends from `old`."""
    commits = _read(repo, "--max-count=1", old) | _read(repo, "--ancestry-path", f"{old}..{new}")
    line = [commits[new]]
    while line[-1].sha != old:
        line.append(next(commits[parent] for parent in line[-1].parents if parent in commits))
    return line[::-1]


def _read(repo: Repository, *words: str) -> dict[str, Commit]:
    listed = repo.git_bytes("rev-list", "--format=%T%x00%P%x00%s", *words, "--").decode(errors="replace").split("\n")
    commits = {}
    for header, fields in zip(listed[:-1:2], listed[1::2], strict=True):
        sha, (tree, parents, subject) = header.removeprefix("commit "), fields.split("\0", 2)
        commits[sha] = Commit(sha, tree, parents.split(), subject)
    return commits
