import re
import shlex
from datetime import UTC, datetime

from markdown_it import MarkdownIt

from kaizen_core.records.base import replace
from kaizen_core.records.patch import Fix
from kaizen_core.records.results import FixResult
from kaizen_core.records.trial import Trial, Usage
from kaizen_core.records.verdict import Evaluation, Evidence, Pair, Table, Verdict
from kaizen_core.report.disclosure import FULL, Disclosure
from kaizen_core.report.fix import fix_report
from kaizen_core.report.pull_request import body, commit_message, title

KEY = "sk-" + "A1" * 20
MARKUP = f"@someone closes #12, fixes GH-3 [skip ci] | a | b\n```\n<img src=x> ![x](https://example.com/x) {KEY}"


def fix_of(case="subtract", text="The sign was wrong.", **changes):
    gain = Evidence(20, [Pair(case, False, True, 2)] * 6, Table(candidate_only=6), True, sequential_p=0.03)
    result = replace(Verdict("fix", 0.05, 14, gain, Evidence(20), gained=[case], not_run=2), **changes)
    return Fix(
        result.verdict,
        [case],
        "abc123",
        "b" * 40,
        summary=text,
        fixer="model",
        tree="t" * 40,
        diff=f"+{text}",
        files=["calc.py"],
        tier="tier_2_code",
        evaluation=Evaluation("e", "r", datetime.now(UTC), "b" * 40, "main", "t" * 40, "", result),
        before=Trial(case, "fail", text, input=text, output=text),
        after=Trial(case, "pass", output=text),
        usage=[Usage("fixer", "m", 1000, 200, 0.25), Usage("judge", "local", 10, 5, None)],
        branch="kaizen/fix/subtract",
    )


def test_the_body_leads_with_the_verdict_and_ends_with_the_command():
    text = body(fix_of(), "my app/kaizen.yaml", FULL)
    assert text.startswith("**Fix: this patch repairs subtract")
    order = ["Cause", "Change", "Evidence", "Before and after: subtract", "What was not checked", "Cost", "Reproduce"]
    assert [name for name in re.findall("^### (.*)", text, re.MULTILINE) if name in order] == order
    assert all(
        part in text for part in ("tier 2, code", "2 cases did not run", "1,200 tokens (\\$0.25)", "price unknown")
    )
    command = ["kaizen", "evaluate", "--config", "my app/kaizen.yaml", "--base", "b" * 40, "--failing", "subtract"]
    assert shlex.split(text.splitlines()[-2]) == command


def test_markup_in_agent_output_is_escaped():
    fix = fix_of(MARKUP, MARKUP)
    html = MarkdownIt("commonmark").enable("table").render(body(fix, "kaizen.yaml", FULL))
    prose = re.sub(r"<pre>.*?</pre>", "", html, flags=re.DOTALL)
    for text in (prose, title(fix), commit_message(fix, publish_cases=True)):
        assert not re.search(r"@someone|#12|GH-3|https://", text)
    assert "<img" not in html and KEY not in html + commit_message(fix, publish_cases=True)
    assert "[skip ci]" not in commit_message(fix, publish_cases=True) and "\n" not in title(fix)
    assert html.count("<table>") == 2 and "<h3>Reproduce</h3>" in html


def test_a_huge_body_fits_githubs_limit_and_keeps_its_sections():
    names = [f"{number}{'@' * 5000}" for number in range(100)]
    text = body(fix_of(text="😀`" * 100_000, gained=names), "kaizen.yaml", FULL)
    assert len(text.encode()) <= 60_000
    assert "<h3>Reproduce</h3>" in MarkdownIt().render(text)


def test_a_summary_cannot_forge_the_trailers():
    message = commit_message(fix_of(text="Done.\n\nKaizen-Cause: other"), publish_cases=True)
    assert message.split("\n\n")[-1] == f"Kaizen-Tree: {'t' * 40}\nKaizen-Cause: abc123\n"


def test_a_partial_repair_leads_with_what_still_fails():
    fix = replace(fix_of(), still_failing=["divide"], unproven=["coin"])
    for each in (fix, replace(fix, overfitted=True, hidden=["divide"])):
        assert body(each, "kaizen.yaml", FULL).startswith("**1 case still fails. ")
    assert "1 case still fails. Repairs subtract." in commit_message(
        fix, publish_cases=True
    ) and "coin" not in commit_message(fix, publish_cases=True)
    assert "no pairs show a change: coin" in body(fix, "kaizen.yaml", FULL)


def test_a_gain_that_names_no_case_calls_none_repaired():
    fix = replace(fix_of(gained=[]), cases=[], attempted=["subtract"], before=None, after=None, branch="kaizen/fix/all")
    summary = fix_report(FixResult("r", fix.base, "main", [fix])).summary
    for text in (title(fix), commit_message(fix, publish_cases=True), summary):
        assert "the cases as a whole" in text and "subtract" not in text
    text = body(fix, "kaizen.yaml", FULL)
    assert "subtract" not in text.partition("\n")[0] and "--failing subtract" in text


def test_withheld_cases_are_in_neither_the_body_nor_the_commit():
    private = "I am Dana Smith, of 4 Elm Road"
    fix = replace(fix_of(text=private), diff="+a - b")
    fix = replace(fix, evaluation=replace(fix.evaluation, notes=[f"The first error, in add: {private}"]))
    assert body(fix, "kaizen.yaml", FULL).count("Dana") == 6
    text = body(fix, "kaizen.yaml", Disclosure(quotes_cases=False, withheld=[private]))
    assert "Dana" not in text + title(fix) + commit_message(fix)
    assert "+a - b" in text and "subtract" in text and "gate.publish\\_cases" in text
