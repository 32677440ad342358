"""The event that announces a regression."""

from prefect.events import emit_event

from kaizen_core import api
from kaizen_core.records.report import Grid, Report
from kaizen_core.records.results import Regression
from kaizen_core.records.text import listed
from kaizen_core.records.trial import Run

REGRESSION = "kaizen.regression"
_CASES_IN_EVENT = 100


def announce(run: Run, found: list[Regression]) -> Report:
    """Emit one event for the run, however many cases broke, and return the same news as a report."""
    since = found[0].last_passed
    assert run.commit
    commits = f"{since[:10]}..{run.commit[:10]}"
    causes = list(dict.fromkeys(each.commit for each in found if each.commit))
    summary = f"{run.suite}: {listed([each.case_id for each in found], 5)} stopped passing"
    if causes:
        first_of_each = [next(each for each in found if each.commit == commit) for commit in causes]
        summary += f". {'. '.join(each.cause.rstrip('.') for each in first_of_each)}."
    elif since == run.commit:
        summary += " with no new commit: look outside the repository."
    else:
        summary += f" somewhere in {commits}, and no one commit can be named. {found[0].cause}"
    cases = [
        {
            "id": each.case_id,
            "last_passed": each.last_passed,
            "reason": api.shorten(each.reason, 300),
            "commit": each.commit,
            "cause": each.cause,
        }
        for each in found[:_CASES_IN_EVENT]
    ]
    payload = {
        "summary": summary,
        "suite": run.suite,
        "branch": run.branch,
        "run_id": run.run_id,
        "commit": run.commit,
        "commits": commits,
        "caused_by": causes,
        "count": len(found),
        "cases": cases,
    }
    resource = {"prefect.resource.id": f"kaizen.suite.{run.suite}", "prefect.resource.name": run.suite}
    emit_event(REGRESSION, resource, payload=api.redacted(payload))
    rows = [
        [
            each.case_id,
            each.last_passed[:10],
            each.commit[:10] if each.commit else each.cause,
            api.shorten(each.reason, 300),
        ]
        for each in found[:_CASES_IN_EVENT]
    ]
    return Report(summary, [Grid(["case", "last passed on", "cause", "reason"], rows)])
