"""What has the gate not looked at lately?"""

from kaizen_core.api import Store, queries
from kaizen_core.records.text import count

from . import charts
from .grid import legend
from .markup import empty, figures, heading, link, put, table, tag, title, when

_TAGS, _CASES, _RUNS = 40, 20, 20


def show(store: Store, reader: queries.Reader) -> None:
    title("Coverage", "Each evaluation checks a rotating sample of the cases that its patch was not aimed at.")
    totals = queries.rotation_totals(reader)
    if not totals["cases"]:
        put(empty("No control sample yet", "The first evaluation draws one.", "kaizen evaluate"))
        return
    put(
        figures(
            ("Covered so far", f"{totals['covered'] / totals['cases']:.0%}", f"of {count(totals['cases'], 'case')}"),
            ("In the latest evaluation", f"{totals['latest']:,}", "as treatment, control or sweep"),
            ("Longest wait", f"{totals['longest_wait']:,}", "evaluations since a case was covered"),
        ),
        heading("Rotation by tag", "Cases, by how many evaluations ago they were last covered."),
    )
    charts.rotation(queries.rotation_by_tag(reader, _TAGS))
    rows = (
        [
            link(row["case_id"], "cases", case=row["case_id"]),
            ", ".join(row["tags"]),
            row["waited"],
            when(row["last_covered_at"]),
            tag("div", *(tag("i", css=split, title=split or "") for split in row["splits"]), css="strip"),
        ]
        for row in queries.longest_waiting(reader, _CASES, _RUNS)
    )
    header = [
        "Case",
        "Tags",
        "Evaluations waited",
        "Last covered",
        "Its part in each evaluation, the latest on the right",
    ]
    about = heading("Waiting longest", "The next control sample starts with the cases that have waited longest.")
    key = legend({"treatment": "treatment", "control": "control", "sweep": "sweep", "": "not run"})
    put(tag("div", about, key, css="spread"), table(header, rows))
