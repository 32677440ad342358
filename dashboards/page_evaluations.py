"""Should I merge this patch?"""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from kaizen_core.api import browse, reports, shorten
from kaizen_core.records.report import Grid
from kaizen_core.records.text import count, listed
from kaizen_core.records.trial import StoredTrial, Trial
from kaizen_core.records.verdict import Verdict

from . import charts, comparison
from .blocks import blocks
from .controls import choose, choose_newest, hold
from .grid import squares
from .interval import interval
from .markup import Html, diff, empty, facts, folded, heading, link, pair, put, quiet, sentence, tag, when
from .page_fixes import headline, whereabouts
from .trial import ask_about_the_judge, whole_trial

_VIEWS = ("Verdicts", "Compare runs")
_CASES, _TRIALS, _KINDS = 500, 400, 20


def show(project: browse.Project, bar: DeltaGenerator) -> None:
    with bar:
        view = st.segmented_control(
            "View",
            _VIEWS,
            default=_VIEWS[0],
            required=True,
            key="view",
            bind="query-params",
            label_visibility="collapsed",
        )
    if view != _VIEWS[0]:
        comparison.show(project)
        return
    options = {
        row.evaluation_id: " · ".join(
            filter(None, [row.outcome, shorten(listed(row.cases, 2), 90), when(row.at), row.evaluation_id])
        )
        for row in browse.evaluations(project, st.query_params.get("id"))
    }
    if not options:
        put(empty("No evaluations yet", "Edit the agent, then ask whether the edit helps.", "kaizen evaluate"))
        return
    with st.container():
        judged = browse.evaluation(project, choose_newest("Evaluation", "id", options, clears=("case",)))
    evaluation, fix = judged.evaluation, judged.fix
    put(
        headline(judged.summary, judged.outcome, judged.whereabouts),
        sentence(fix.reason, "reason") if fix and fix.reason else None,
    )
    # A link to a case puts its trials first. Choosing another case there, or further down, moves nothing.
    linked_case = hold(f"case in {evaluation.evaluation_id}", st.query_params.get("case", ""))
    first, second = st.container(), st.container()
    trials, patch = (first, second) if linked_case else (second, first)
    with patch:
        put(_overall(evaluation.result, judged.outcome), _patch(judged))
    with trials:
        _trials(project, judged)
    _tests(evaluation.result)


def _overall(result: Verdict, outcome: str) -> Html | None:
    if not (overall := result.overall):
        return None
    report = reports.overall_blocks(result)
    words = blocks(block for block in report if not isinstance(block, Grid))
    if overall.against:
        # Better or no worse overall is no good news in a patch that is refused.
        is_refused = overall.finding in ("better", "no-worse") and outcome not in ("fix", "no-worse")
        tone = "unclear" if is_refused else overall.finding
        change = (overall.estimate, overall.low, overall.high)
        words.append(interval(*change, tone, margin=overall.margin, score=result.metric == "score"))
    return pair(words, [heading("Each arm"), *blocks(block for block in report if isinstance(block, Grid))])


def _patch(judged: browse.Judged) -> Html:
    evaluation, fix = judged.evaluation, judged.fix

    def to_trials(case_id: str) -> Html:
        return link(case_id, "evaluations", id=evaluation.evaluation_id, case=case_id)

    return pair(
        [
            *blocks(reports.case_blocks(evaluation.result), to_trials),
            *blocks([reports.carries_over(fix)] if fix and fix.branch else []),
            heading("What was not checked"),
            *blocks([*reports.limits(evaluation), *(reports.remaining(fix) if fix else [])]),
        ],
        [
            heading("The patch", fix.summary if fix else None),
            diff(evaluation.diff) if evaluation.diff else quiet("No file differs."),
            facts(
                base=f"{evaluation.base[:10]} ({evaluation.base_label})",
                **whereabouts(fix, judged.whereabouts) if fix else {},
            ),
        ],
    )


def _trials(project: browse.Project, judged: browse.Judged) -> None:
    evaluation = judged.evaluation
    changes = browse.changed_cases(evaluation.result)
    wanted = st.query_params.get("case")
    shown = [name for number, name in enumerate(changes) if number < _CASES or name == wanted]
    if not shown:
        return
    put(heading("Trials, by arm"))
    case_id = str(choose("Case", "case", {name: f"{name} · {changes[name]}" for name in shown}))
    put(quiet("Every trial is here, paired or not. Only the pairs count as evidence."))
    arms = browse.trials_by_arm(project, judged, case_id, _TRIALS)
    for column, arm, other in zip(st.columns(2, gap="medium"), arms, reversed(arms), strict=True):
        with column:
            if arms[arm]:
                against = arms[other][0][0] if arms[other] else None
                put(*_arm(arm.capitalize(), evaluation.run_id, arms[arm], against))
                ask_about_the_judge(project, StoredTrial(evaluation.run_id, arms[arm][0][0]), arm)
            else:
                put(quiet(f"The gate did not run it on the {arm}."))
    if sum(len(same) for kinds in arms.values() for same in kinds) == _TRIALS:
        put(quiet(f"Only its first {_TRIALS} trials are shown."))


def _arm(name: str, run_id: str, kinds: list[list[Trial]], against: Trial | None) -> list[Html | None]:
    """Trials that did the very same are shown once."""
    trials = [trial for same in kinds for trial in same]
    cards = [
        whole_trial(f"{name}: {len(same):,} of {count(len(trials), 'trial')}", StoredTrial(run_id, same[0]), against)
        for same in kinds[:_KINDS]
    ]
    others = (
        folded(f"{count(len(same), 'other trial')}: {same[0].status}", card)
        for same, card in zip(kinds[1:], cards[1:], strict=False)
    )
    rest = sum(map(len, kinds[_KINDS:]))
    return [
        squares((tag("i", css=trial.status, title=f"{trial.purpose}: {trial.status}") for trial in trials), wrap=True),
        cards[0],
        *others,
        quiet(f"{count(rest, 'more trial')}, each different, not shown.") if rest else None,
    ]


def _tests(result: Verdict) -> None:
    tests = {"Gain": result.gain, "Loss": result.loss}
    if result.no_worse and not result.gain.pairs:
        del tests["Gain"]
    for column, (name, test) in zip(st.columns(2, gap="medium"), tests.items(), strict=False):
        with column:
            put(*blocks(reports.evidence_blocks(name, test, result)))
            if test.pairs:
                charts.evidence(test, name.lower())
    put(*blocks([reports.totals(result)]))
