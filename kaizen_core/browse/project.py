"""One suite, as it is now, with its part of the store."""

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..records.errors import KaizenError
from ..records.suite import Gate, Suite
from ..records.trial import DEFAULT_VARIANT, Run
from ..repo.git import run_git
from ..store import Store
from ..store.layout import Layout
from ..store.queries import runs as stored
from ..store.reader import Reader
from ..suite import load
from . import branches

Version = tuple[tuple[str, int, int], ...]
"""Some files' names, sizes and times."""

_COMMIT = re.compile("[0-9a-f]{40,64}")
_loaded: dict[Path, tuple[Version, Suite]] = {}


@dataclass(frozen=True)
class Project:
    store: Store
    reader: Reader
    """Its views hold this suite's records alone."""
    name: str
    suite: Suite | None
    problem: str | None
    """Why the suite file, though it is there, does not load."""
    branch: str | None = None
    """Whose runs the timeline holds. By default, the first of `branches`."""

    def on_branch(self, branch: str) -> "Project":
        other = replace(self, branch=branch)
        vars(other).update(runs=self.runs, received=self.received)  # They are slow to read, and the same.
        return other

    @property
    def gate(self) -> Gate:
        return self.suite.gate if self.suite else Gate()

    @functools.cached_property
    def runs(self) -> list[Run]:
        """All that can be shown or compared as a whole, newest first."""
        return stored.with_results(self.reader, self.name)

    @functools.cached_property
    def received(self) -> set[str]:
        """The ids of the runs that began on another machine."""
        return self.store.received_runs()

    @functools.cached_property
    def branches(self) -> list[str]:
        """Those that have runs: the one checked out, then the main one, then the most recently run."""
        found = branches.of_runs(self._current_runs)
        if len(found) < 2:
            return found
        first = (branches.checked_out(self.store.folder.parent), self._main_branch)
        return list(dict.fromkeys([*(name for name in first if name is not None and name in found), *found]))

    @functools.cached_property
    def timeline(self) -> list[Run]:
        """The runs that say how an agent was doing on the branch, newest first."""
        if len(self.branches) < 2:
            return self._current_runs
        return branches.history(self._current_runs, self.branch or self.branches[0], self._main_branch)

    @functools.cached_property
    def _main_branch(self) -> str | None:
        found = branches.of_runs(self._current_runs)
        return next((name for name in (self.gate.base_branch, "main", "master") if name in found), None)

    @functools.cached_property
    def _current_runs(self) -> list[Run]:
        """The runs that say how an agent was doing at the time.

        A rescored copy does not, nor a look at another commit. Nor do the uncommitted edits on another machine, unless
        this one only watches.
        """
        runs = [run for run in self.runs if run.kind != "rescore" and not run.is_of_another_commit]
        if all(run.run_id in self.received for run in runs):
            return runs
        return [run for run in runs if not (run.dirty and run.run_id in self.received)]

    @functools.cached_property
    def excluded(self) -> set[str]:
        """The ids of the runs that the timeline leaves out."""
        return {run.run_id for run in self.runs} - {run.run_id for run in self.timeline}

    @functools.cached_property
    def own_runs(self) -> list[Run]:
        """Those of the timeline that called the suite's own agent."""
        return [run for run in self.timeline if run.variant == DEFAULT_VARIANT]

    def subjects(self, runs: Iterable[Run]) -> dict[str | None, str]:
        """By commit, for those that this clone has."""
        commits = list(filter(_COMMIT.fullmatch, {run.commit for run in runs if run.commit}))
        words = ("rev-list", "--no-walk", "--ignore-missing", "--format=%s", "--stdin")
        with contextlib.suppress(KaizenError):
            listed = run_git(self.store.folder.parent, words, stdin="\n".join(commits).encode()) if commits else b""
            return dict(re.findall(r"(?m)^commit (\w+)\n(?!commit \w{40,}$)(.*)", listed.decode(errors="replace")))
        return {}


def is_whole(run: Run) -> bool:
    """In a trend, a run of only some cases would look like a change in the agent."""
    return bool(run.finished_at) and not (run.only_ids or run.only_tags) and run.kind != "rescore"


def suite_files(config: Path) -> dict[str, str]:
    """The suites that have runs in the store beside `config`: by file, each one's name. `config` comes first.

    A suite whose runs recorded no file goes by its name, unless that is the name of another here.
    """
    found = _stored_suites(_folder(config), version(config, live=True))
    files = {file: name for file, name in found if file}
    if any(file is None for file, _ in found) and (suite := _load(config)[0]):
        files.setdefault(config.name, suite.name)
    files |= {name: name for file, name in found if not file and name not in files.values()}
    return dict(sorted(files.items(), key=lambda entry: entry[0] != config.name))


@contextlib.contextmanager
def open_project(config: Path, file: str | None = None, name: str = "") -> Iterator[Project]:
    """The suite `config`, or one of its `suite_files`."""
    file = file or config.name
    suite, problem = _load(config.parent / Path(file).name)  # The name may be from another machine's runs.
    store = Store(_folder(config), file, suite.cases if suite else ())
    with store.reader(this_suite=True) as reader:
        yield Project(store, reader, suite.name if suite else name, suite, problem)


def version(config: Path, *, live: bool) -> Version:
    """Changes when a run starts or ends, or a suite is edited; if `live`, with every record. No file is opened."""
    paths = sorted(Layout(_folder(config)).paths())
    in_store = _version(paths) if live else tuple((path.name, 0, 0) for path in paths)
    suites = [file for _, suite in list(_loaded.values()) for file in suite.files]
    return in_store + _version([config, *suites])


@functools.lru_cache(maxsize=1)
def _stored_suites(folder: Path, _: Version) -> list[tuple[str | None, str]]:
    """Every page asks, and the answer changes only with the store's files."""
    with Store(folder).reader() as reader:
        return stored.suites(reader)


def _folder(config: Path) -> Path:
    return Store.beside(config).folder


def _load(path: Path) -> tuple[Suite | None, str | None]:
    """A suite is read again only when one of its files has changed."""
    if not path.is_file():
        return None, None
    if (kept := _loaded.get(path)) and kept[0] == _version(kept[1].files):
        return kept[1], None
    try:
        suite = load(path)
    except KaizenError as problem:
        return None, str(problem)
    _loaded[path] = _version(suite.files), suite
    return suite, None


def _version(paths: Sequence[Path]) -> Version:
    found = []
    for path in paths:
        with contextlib.suppress(OSError):
            status = path.stat()
            found.append((path.name, status.st_size, status.st_mtime_ns))
    return tuple(found)
