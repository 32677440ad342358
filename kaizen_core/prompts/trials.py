"""Runs cases with edited prompts."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from ..experiment.experiment import Experiment, Request
from ..optimizer.edits import Prompt
from ..optimizer.search import Batch
from ..records.base import digest, replace
from ..records.errors import Outage
from ..records.trial import Purpose, Trial
from ..records.variant import Variant
from ..redact import shorten
from ..suite.select import with_dependencies
from .prompt_files import PromptFiles

_MAX_ERRORS_IN_A_ROW = 16


class PromptTrials:
    """Each prompt is a variant of the base. One that is tried again keeps its arm, and so its running agent."""

    def __init__(self, experiment: Experiment, base: Variant, files: PromptFiles) -> None:
        self.count = 0
        """Every trial that was run, those of dependencies included."""
        self._experiment, self._base, self._files = experiment, base, files
        self._errors_in_a_row = 0
        self._original = digest(files.original)
        self._open: dict[str, Variant] = {}
        """By the prompt's hash, with the one that was used longest ago first."""

    def needed_for(self, ids: Sequence[str]) -> int:
        """The most trials that these cases can take."""
        cases = self._experiment.cases
        return sum(
            len(with_dependencies(list(cases.values()), [cases[name]])) if cases[name].depends_on else 1 for name in ids
        )

    def run(self, purpose: Purpose, batches: Sequence[Batch]) -> list[list[Trial | None]]:
        """A trial for each case of each batch. It is None for a test that its runner did not report.

        Raises Outage after many trials with no result.
        """
        keys = [digest(batch.prompt) for batch in batches]
        repeats: Counter[tuple[str, str]] = Counter()
        wanted: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        variants = {}
        slots: list[list[tuple[str, str, int]]] = []
        for key, batch in zip(keys, batches, strict=True):
            variants[key] = self._variant(key, batch.prompt, in_use=keys)
            slots.append([])
            for case in batch.cases:
                slots[-1].append((variants[key].name, case, repeats[key, case]))
                wanted[key][repeats[key, case]].append(case)
                repeats[key, case] += 1
        requests = [Request(variants[key], ids, repeat=repeat) for key in wanted for repeat, ids in wanted[key].items()]
        trials = {}
        for trial in self._experiment.trials(purpose, *requests):
            self.count += 1
            trials[trial.variant, trial.case_id, trial.repeat] = trial
        self._check_for_outage(list(trials.values()), sum(map(len, slots)))
        return [list(map(trials.get, own)) for own in slots]

    def _check_for_outage(self, trials: list[Trial], wanted: int) -> None:
        self._errors_in_a_row += wanted
        if any(trial.status in ("pass", "fail") for trial in trials):
            self._errors_in_a_row = 0
        elif self._errors_in_a_row >= _MAX_ERRORS_IN_A_ROW:
            last = f"{trials[-1].case_id}: {shorten(trials[-1].reason, 300)}" if trials else "None was reported."
            raise Outage(f"{self._errors_in_a_row} trials in a row had no result. {last}")

    def _variant(self, key: str, prompt: Prompt, in_use: Sequence[str]) -> Variant:
        if key == self._original:
            return self._base
        if not (variant := self._open.pop(key, None)):
            # A variant takes over the arm of the one whose name it takes.
            unused = next((old for old in self._open if old not in in_use), None)
            is_full = len(self._open) > len(in_use)
            name = self._open.pop(unused).name if unused and is_full else f"prompt-{len(self._open) + 1}"
            variant = replace(self._base.patched(self._files.tree(prompt)), name=name)
        self._open[key] = variant
        return variant
