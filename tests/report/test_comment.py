from kaizen_core.records.report import Code, Grid, Heading, Report, Text
from kaizen_core.redact import shorten
from kaizen_core.report import as_markdown
from kaizen_core.report.comment import comment_body
from kaizen_core.report.disclosure import FULL, Disclosure


def test_the_body_is_the_report_and_a_footer():
    report = Report("Worse.", [Heading("Cases"), Grid(["case"], [["a|b"]]), Code("x\n  y"), Text("Ask @dana")])
    assert comment_body(report, FULL, "On abc.") == as_markdown(report) + "\n<sub>On abc.</sub>\n"


def test_a_long_report_loses_whole_blocks_and_keeps_its_verdict():
    blocks = [Code("```\n@everyone " + "é" * 40_000), Code("small"), *[Text("line " * 10)] * 2000]
    body = comment_body(Report("Worse. " + "why " * 50_000, blocks), FULL, "On abc.")
    assert 55_000 < len(body.encode()) <= 60_000
    assert body.startswith("**Worse. why") and "too long to show" in body and body.endswith("</sub>\n")
    assert "everyone" not in body and body.count("```") == 2


def test_inputs_that_an_error_quotes_are_left_out():
    short, long = "I am Dana Smith,\nof 4 Elm Road", "My diagnosis is " + "very private " * 30
    withheld = Disclosure(quotes_cases=False, withheld=[short, long, "Inconclusive verdicts", "fails"])
    summary = f"Inconclusive: refund-an-order fails ({shorten(f'ValueError: {long}', 200)})."
    body = comment_body(Report(summary, [Text(f"KeyError: {short}."), Grid(["why"], [[long]])]), withheld, "")
    assert body.startswith(r"**Inconclusive: refund-an-order fails (ValueError: \[withheld\]…).**")
    assert "Dana" not in body and "private" not in body and body.count("withheld") == 3
