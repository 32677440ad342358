"""Names the cause of each failure, so that an edit made for one can be tried on the others."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from ..records.base import as_text
from ..records.suite import Case
from ..records.trial import Trial
from ..redact import shorten
from ..runner.threads import stream

Read = Callable[[Case, Trial, Sequence[str]], str | None]
"""A model's reading of a failure: one of the causes so far, or a new one."""

_MIN_SHARING = 3
_MAX_OFFERED = 12
_DETAILS = re.compile(r"'[^']*'|\"[^\"]*\"|\d+")
_MAX_REASON = 60
"""Once its details are taken out, a longer reason is likely to be prose, which no two failures share."""


class CauseNames:
    """A cause is the check that failed, with the first of these that sets the case apart from most others:
    a tag, what the case expects, a model's reading of the failure, the wording of the check's reason.
    """

    def __init__(self, cases: Mapping[str, Case], read: Read | None, workers: int) -> None:
        self._cases, self._read, self._workers = cases, read, workers
        sizes = Counter(label for case in cases.values() for label in _labels(case))
        self._distinctive = {label for label, size in sizes.items() if _MIN_SHARING <= size <= len(cases) / 2}
        self._readings: dict[tuple[str, str], str] = {}

    def of(self, failures: Sequence[Trial]) -> list[str]:
        unread = {
            key: trial
            for trial in failures
            if (key := _key(trial)) not in self._readings and trial.checks and not self._label(trial)
        }
        if self._read and unread:
            self._read_all(list(unread.values()))
        return [self._cause(trial) for trial in failures]

    def _cause(self, trial: Trial) -> str:
        if not (trial.checks or trial.test):  # An exception or a time-out is the same whatever the case is about.
            return shorten(_DETAILS.sub("…", trial.reason), 100)
        kind = self._label(trial) or self._readings.get(_key(trial)) or _wording(trial)
        return ": ".join(filter(None, [_failed_check(trial), kind]))

    def _label(self, trial: Trial) -> str | None:
        return next((label for label in _labels(self._cases[trial.case_id]) if label in self._distinctive), None)

    def _read_all(self, failures: list[Trial]) -> None:
        """The first are read one by one, since each may name a cause that the next should be offered."""
        workers = self._workers if len(self._readings) >= _MAX_OFFERED else 1
        self._readings.update(stream(failures, self._read_one, workers))

    def _read_one(self, trial: Trial) -> list[list[tuple[tuple[str, str], str]]]:
        assert self._read
        known = [name for name, _ in Counter(filter(None, self._readings.copy().values())).most_common(_MAX_OFFERED)]
        return [[(_key(trial), self._read(self._cases[trial.case_id], trial, known) or "")]]


def _labels(case: Case) -> list[str]:
    expected = [] if case.expect.empty else [f"expects {shorten(as_text(case.expect), 200)}"]
    return [*case.tags, *expected]


def _key(trial: Trial) -> tuple[str, str]:
    return trial.case_id, _failed_check(trial)


def _failed_check(trial: Trial) -> str:
    """The first check that failed, or else the one with the lowest score."""
    worst = min(trial.checks, key=lambda check: (check.status != "fail", check.value or 0), default=None)
    return worst.name if worst else ""


def _wording(trial: Trial) -> str:
    wording = _DETAILS.sub("…", trial.reason).strip()
    return wording if len(wording) <= _MAX_REASON else ""
