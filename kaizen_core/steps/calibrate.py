"""`calibrate`: has judges grade answers that people have labelled, and measures how well they agree."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from ..checks import Grader
from ..checks.criteria import judge_evidence
from ..experiment.session import Session
from ..gate.agreement import Rating, agreement, contrasts
from ..models.providers import choose
from ..records.base import as_text, digest, replace
from ..records.calibration import Calibration, Finding, JudgeResult, LabelledAnswer
from ..records.errors import KaizenError
from ..records.expect import Expect
from ..records.label import criteria_of
from ..records.suite import Case, Models
from ..records.text import count
from ..records.trial import Score, Usage
from ..redact import redact, redacted
from ..runner.threads import stream
from ..store.labels import latest_labels
from ..suite.label_file import read_labels
from ..targets.capture.observe import by_model
from .label import judged_checks


class CalibrateOptions(NamedTuple):
    file: Path | None
    models: Sequence[str]
    criterion: str | None
    columns: Mapping[str, str]
    with_stored: bool


class _Judge:
    """One model's verdicts so far, by the index of their label."""

    def __init__(self, grader: Grader) -> None:
        self.grader = grader
        self.scores: dict[int, Score] = {}
        self.usage: list[Usage] = []


def calibrate(session: Session, options: CalibrateOptions) -> Calibration:
    if not options.file and (options.criterion or options.columns):
        raise KaizenError("--criterion and --column are for a file of labels. Name one.")
    notes: list[str] = []
    labels = read_labels(options.file, session.suite, options.columns, options.criterion) if options.file else []
    if options.with_stored or not options.file:
        labels += _stored_labels(session, notes)
    if not labels:
        raise KaizenError("No label is stored yet. Label trials in `kaizen dashboard`, or name a file of labels.")
    labels = _by_majority(labels, notes)
    with contextlib.ExitStack() as stack:
        judges = {}
        for name, models in _judge_models(session, options.models).items():
            grader = Grader(models, session.env, session.suite.root, _no_functions, session.judge_cache)
            judges[name] = _Judge(stack.enter_context(contextlib.closing(grader)))
            grader.prepare(_for_the_judge(label.case) for label in labels[:1])
        _judge_all(session, list(judges.values()), labels)
    ratings = {name: _ratings(judge, labels) for name, judge in judges.items()}
    is_cut_short = any(len(judge.scores) < len(labels) for judge in judges.values())
    return Calibration(
        labels=len(labels),
        inputs=len(set(map(_input_hash, labels))),
        judges=[_result(name, judge, ratings[name], labels) for name, judge in judges.items()],
        contrasts=contrasts(ratings),
        notes=notes,
        stopped=session.budget.message() if is_cut_short else None,
    )


def _stored_labels(session: Session, notes: list[str]) -> list[LabelledAnswer]:
    """Each is judged by today's criteria, if its case still has its criterion and shows the judge the same."""
    cases = {case.id: case for case in session.suite.cases}
    labels, outdated = [], 0
    for label in latest_labels(session.store.folder, session.store.config):
        case = redacted(cases.get(label.case.id))
        if not (
            case
            and criteria_of(case).count(label.criterion) == 1
            and len(case.turns) == len(label.case.turns)
            and judge_evidence(case, label.trace) == judge_evidence(label.case, label.trace)
        ):
            case, outdated = label.case, outdated + 1
        source = f"{case.id} in run {label.run_id}"
        labels.append(LabelledAnswer(case, label.trace, label.criterion, bool(label.passed), source))
    if labels:
        notes.append("Stored labels speak for all trials only if those to label were picked whatever their verdict.")
    if outdated:
        notes.append(
            f"For {count(outdated, 'label')} the case or criterion has since changed, and the old one was used."
        )
    return labels


def _by_majority(labels: list[LabelledAnswer], notes: list[str]) -> list[LabelledAnswer]:
    """One label for each answer and criterion. On an even split, the judge can be neither right nor wrong."""
    votes = defaultdict(list)
    for label in labels:
        # Two cases may each have a target of this name, and mean different things by it.
        targets = [t for e in label.case.expects for t in e.evaluation_targets if label.criterion.endswith(t.name)]
        shown = [judge_evidence(label.case, label.trace), label.trace.variables]
        votes[digest([shown, label.criterion, targets])].append(label)
    kept, split = [], 0
    for same in votes.values():
        passes, failures = ([label for label in same if label.passed is passed] for passed in (True, False))
        split += bool(passes and failures)
        if len(passes) != len(failures):
            kept.append(max(passes, failures, key=len)[0])
    if not kept:
        raise KaizenError("The labels of every answer are evenly split, so there is nothing to agree with.")
    if repeated := sum(len(same) > 1 for same in votes.values()):
        notes.append(
            f"Labelled more than once, and counted once by majority: {repeated:,}. People differed on {split:,} of "
            f"them. Left out as evenly split: {len(votes) - len(kept):,}."
        )
    return kept


def _judge_models(session: Session, names: Sequence[str]) -> dict[str, Models]:
    """The settings of each judge, by its full name. `base_url` is only for the provider of the suite's own judge."""
    suite_models, own_provider = session.suite.model, None
    with contextlib.suppress(KaizenError):  # The suite need not have a judge, if others are named.
        own_provider = choose("judge", suite_models, session.env).provider
    found = {}
    for models in [replace(suite_models, judge_model=name) for name in names] or [suite_models]:
        chosen = choose("judge", models, session.env)
        found[":".join(chosen)] = models if own_provider in (None, chosen.provider) else replace(models, base_url=None)
    return found


def _judge_all(session: Session, judges: list[_Judge], labels: list[LabelledAnswer]) -> None:
    """Every judge gets one answer before the next, so that the spending cap leaves them with the same labels."""
    by_answer = defaultdict(list)
    for index, label in enumerate(labels):
        by_answer[digest([label.case, label.trace])].append(index)

    def grade(work: tuple[_Judge, list[int]]) -> Iterator[list[Usage]]:
        judge, indexes = work
        if session.budget.refusal():
            return
        first = labels[indexes[0]]
        graded = judge.grader.grade(_for_the_judge(first.case), first.trace)
        scores = {score.name: score for score in judged_checks(first.case, redacted(graded.checks))}
        for index in indexes:
            name = redact(labels[index].criterion)
            judge.scores[index] = scores.get(name) or Score(name, "error", graded.reason)
        judge.usage.extend(graded.usage)
        yield graded.usage

    session.watcher.stage(f"Judging {count(len(by_answer), 'answer')}")
    work = [(judge, indexes) for indexes in by_answer.values() for judge in judges]
    for usage in stream(work, grade, session.suite.settings.max_workers):
        session.budget.spend([usage], session.watcher)


def _for_the_judge(case: Case) -> Case:
    """Only the checks that put a question to the judge, so that its request is a run's and no other code runs."""

    def judged(expect: Expect) -> Expect:
        targets = [target for target in expect.evaluation_targets if not target.function]
        return Expect(judge=expect.judge, tools=expect.tools, evaluation_targets=targets)

    turns = [replace(turn, expect=judged(turn.expect)) for turn in case.turns]
    return replace(case, turns=turns, expect=judged(case.expect), skip=False)


def _no_functions(*_: object) -> NoReturn:
    raise AssertionError("calibration runs no check function")


def _input_hash(label: LabelledAnswer) -> str:
    return digest(redacted([label.case.given, label.case.messages]))


def _ratings(judge: _Judge, labels: list[LabelledAnswer]) -> dict[int, Rating]:
    return {
        index: Rating(_input_hash(labels[index]), labels[index].passed, score.status == "pass")
        for index, score in sorted(judge.scores.items())
        if score.status in ("pass", "fail")
    }


def _result(name: str, judge: _Judge, ratings: dict[int, Rating], labels: list[LabelledAnswer]) -> JudgeResult:
    def finding(index: int) -> Finding:
        case, trace, criterion, passed, source = labels[index]
        return redacted(
            Finding(source, criterion, passed, as_text(case.given), as_text(trace.output), judge.scores[index].reason)
        )

    by_criterion = defaultdict(list)
    for index, rating in ratings.items():
        by_criterion[redact(labels[index].criterion)].append(rating)
    return JudgeResult(
        model=name,
        overall=agreement(list(ratings.values())),
        by_criterion={criterion: agreement(own) for criterion, own in by_criterion.items()},
        disagreements=[finding(index) for index, rating in ratings.items() if rating.person != rating.judge],
        errors=[finding(index) for index in sorted(judge.scores) if index not in ratings],
        usage=by_model(judge.usage),
    )
