"""What has the gate not looked at lately?"""

from streamlit.delta_generator import DeltaGenerator

from kaizen_core.api import browse
from kaizen_core.records.text import count

from . import charts
from .grid import legend, squares
from .markup import empty, figures, heading, link, put, table, tag, when

_TAGS, _CASES, _RUNS = 40, 20, 20


def show(project: browse.Project, bar: DeltaGenerator) -> None:
    if not (rotation := browse.rotation(project, _TAGS, _CASES, _RUNS)):
        put(empty("No control sample yet", "The first evaluation draws one.", "kaizen evaluate"))
        return
    share = f"{100 * rotation.covered // rotation.cases}%"  # Rounded down, so that 100% means all.
    put(
        figures(
            ("Covered so far", share, f"{rotation.covered:,} of {count(rotation.cases, 'case')}"),
            ("In the latest evaluation", f"{rotation.in_latest:,}", "as treatment, control or sweep"),
            ("Longest wait", f"{rotation.longest_wait:,}", "evaluations since a case was covered"),
        ),
        heading(
            "Rotation by tag",
            "Each evaluation checks a rotating sample of the cases that its patch was not aimed at. "
            "These are the cases, by how many evaluations ago they were last covered.",
        ),
    )
    charts.rotation(rotation.by_tag)
    rows = (
        [
            link(wait.case_id, "cases", case=wait.case_id),
            tag("span", f"{wait.waited:,} ago" if wait.last_covered_at else "never", title=when(wait.last_covered_at)),
            squares(tag("i", css=part, title=part or "") for part in parts),
        ]
        for wait, parts in rotation.waiting
    )
    header = ["Case", "Last covered", "Its part in each evaluation, the latest on the right"]
    about = heading("Waiting longest", "The next control sample starts with the cases that have waited longest.")
    key = legend({"treatment": "treatment", "control": "control", "sweep": "sweep", "": "not run"})
    put(tag("div", about, key, css="spread"), table(header, rows, "strips"))
