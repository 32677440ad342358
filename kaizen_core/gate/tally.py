"""What is known about one case."""

from dataclasses import dataclass, field
from statistics import fmean

from ..records.base import Record
from .constants import BASE_FAILURE_MARGIN, MAX_TRIES, MIN_SCORE_CHANGE, SCORE_RESOLUTION
from .plan import Result


class Counts(Record, frozen=True):
    passes: int = 0
    failures: int = 0

    @property
    def mixed(self) -> bool:
        return self.passes > 0 and self.failures > 0


NO_RESULTS, ONE_PASS, ONE_FAILURE = Counts(), Counts(passes=1), Counts(failures=1)


def value_of(result: Result | None) -> float | None:
    """From 0 to 1, or None for an error or a skip."""
    return {"pass": 1.0, "fail": 0.0}.get(result) if isinstance(result, str) else result


@dataclass(slots=True, eq=False)
class Tally:
    id: str
    declared_deterministic: bool
    scored: bool
    baseline: float | None
    """Its mean in the baseline."""
    stored: Counts
    """Its status in the baseline."""
    past: Counts
    """History, without that one result."""
    base_values: list[float] = field(default_factory=list)
    candidate_values: list[float] = field(default_factory=list)
    """Fresh results, in the order in which they were asked for."""
    base_rounds: list[int] = field(default_factory=list)
    candidate_rounds: list[int] = field(default_factory=list)
    """The round that gave each."""
    base: Counts = NO_RESULTS
    """The baseline and fresh trials. These counts only steer the search: see `recount`."""
    candidate: Counts = NO_RESULTS
    error_streak: int = 0
    """Rounds in a row in which an arm gave only errors, other than a candidate that has only ever errored."""
    candidate_only_errors: int = 0
    """Rounds in which the base gave a result, while the candidate had only ever errored."""
    has_result: bool = False
    """The candidate has given something other than an error."""
    skipped: bool = False
    """The base skips the case, so there is nothing to compare with."""

    @property
    def flaky(self) -> bool:
        """One arm has both passed and failed, the baseline included."""
        return self.base.mixed or self.candidate.mixed

    @property
    def varies(self) -> bool:
        """Fresh trials of one arm have differed."""
        arms = (self.base_values, self.candidate_values)
        return any(max(values) - min(values) >= SCORE_RESOLUTION for values in arms if values)

    @property
    def deterministic(self) -> bool:
        """The suite marks the case deterministic, and it has not been seen to be otherwise."""
        return self.declared_deterministic and not self.flaky and not self.varies

    @property
    def out_of_retries(self) -> bool:
        return self.error_streak >= MAX_TRIES

    @property
    def runnable(self) -> bool:
        return not self.skipped and self.error_streak < MAX_TRIES

    @property
    def base_mean(self) -> float | None:
        """Of its fresh trials, or else of the baseline."""
        return fmean(self.base_values) if self.base_values else self.baseline

    @property
    def change(self) -> float:
        """The candidate's mean less the base's, or 0 if either has no result."""
        base = self.base_mean
        change = fmean(self.candidate_values) - base if self.candidate_values and base is not None else 0
        return change if abs(change) >= SCORE_RESOLUTION else 0

    def looks_broken(self) -> bool:
        """Whether the candidate has only failed, on a case that used to pass.

        The base, history included, must have passed about twice as often as it failed, and must not keep failing now.
        """
        if self.deterministic or self.candidate.passes or not self.candidate.failures:
            return False
        passes, failures = self.past.passes + self.base.passes, self.past.failures + self.base.failures
        fresh_lead = (self.base.failures - self.stored.failures) - (self.base.passes - self.stored.passes)
        return passes > 0 and passes + 1 >= 2 * failures and fresh_lead < BASE_FAILURE_MARGIN

    def record(self, base: list[Result], candidate: list[Result], round_number: int) -> list[float | None]:
        """Count one round's results, and return the candidate's values as counted.

        A skip on the candidate alone counts as a failure, and so does an error that only the candidate keeps causing.
        """
        self.skipped |= "skip" in base
        self.has_result = self.has_result or any(result != "error" for result in candidate)
        base_is_down = bool(base) and all(result == "error" for result in base)
        only_candidate_errors = bool(base and candidate) and not base_is_down and not self.has_result
        self.candidate_only_errors += only_candidate_errors
        failures = ("skip", "error") if self.candidate_only_errors >= MAX_TRIES and not self.has_result else ("skip",)
        counted = [0.0 if result in failures else value_of(result) for result in candidate]
        candidate_is_down = self.has_result and bool(candidate) and all(value is None for value in counted)
        self.error_streak = self.error_streak + 1 if base_is_down or candidate_is_down else 0

        for values, rounds, new in (
            (self.base_values, self.base_rounds, map(value_of, base)),
            (self.candidate_values, self.candidate_rounds, counted),
        ):
            values.extend(value for value in new if value is not None)
            rounds.extend([round_number] * (len(values) - len(rounds)))
        self.recount()
        return counted

    def recount(self) -> None:
        """Count passes and failures. A score passes if it is nearer to the better arm's mean than to the other's."""
        cut = 0.5
        if self.scored:
            known = self.base_mean is not None and bool(self.candidate_values)
            least = SCORE_RESOLUTION if self.declared_deterministic else MIN_SCORE_CHANGE
            if known:
                cut = fmean(self.candidate_values) - self.change / 2 if abs(self.change) >= least else 0
            else:
                cut = 1 - least
            self.stored = _count([] if self.baseline is None else [self.baseline], cut)
        fresh = _count(self.base_values, cut)
        self.base = Counts(self.stored.passes + fresh.passes, self.stored.failures + fresh.failures)
        self.candidate = _count(self.candidate_values, cut)


def _count(values: list[float], cut: float) -> Counts:
    passes = sum(value >= cut for value in values)
    return Counts(passes, len(values) - passes)
