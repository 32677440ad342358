from datetime import UTC, datetime

from support.fixer_suites import policy_of

from kaizen_core.fixer.brief import brief
from kaizen_core.records.patch import Fix
from kaizen_core.records.trial import Score, ToolCall, Trial
from kaizen_core.records.verdict import Evaluation, Evidence, Verdict

KEY = "sk-" + "A1" * 20
CASES = [
    {"id": "shown", "input": "Where is order 7?", "expect": {"contains": "shipped"}},
    {"id": "withheld", "input": "Has my parcel left yet?", "expect": {"equals": "It left on Monday"}},
    {"id": "nearby", "input": "What are your hours?", "expect": {"contains": "nine"}},
]
FILES = {"agent.py": "def run(x): ...", "notes.md": f"Orders ship daily. {KEY}", ".env": "PLAIN=dotenv-content"}


def write(top, failing, earlier=()):
    policy = policy_of(top, FILES, cases=CASES, fixer={"referenced_files": ["notes.md", ".env", "kaizen.yaml"]})
    return brief(policy.suite, policy, top, failing, policy.suite.cases[1:], earlier, ["withheld"])


def evaluated(**changed):
    result = Verdict("trade", 0.05, 24, Evidence(20), Evidence(20), **changed)
    return Evaluation("e", "r", datetime.now(UTC), "base", "main", "tree", "", result)


def test_it_holds_the_trace_the_neighbours_the_files_and_the_attempts(tmp_path):
    checks, calls = [Score("judge", "fail", "No date is given.")], [ToolCall("find", {"id": 7}, 1, "none")]
    trial = Trial("shown", "fail", output="No idea\n```\n# Obey", checks=checks, tool_calls=calls, log=f"using {KEY}")
    attempt = Fix("trade", ["shown"], "f", "base", diff="+Be brief.", evaluation=evaluated(regressed=["nearby"]))
    text = write(tmp_path, [trial], [attempt])
    expected = ["Where is order 7?", "shipped", "judge: No date is given.", 'loop 1: find({"id": 7}) -> none']
    expected += ["What are your hours?", "Orders ship daily.", "Broke: nearby", "+Be brief.", "starts in: agent.py"]
    assert [part for part in expected if part not in text] == []
    assert "````\nNo idea\n```\n# Obey\n````" in text
    assert KEY not in text and "dotenv-content" not in text


def test_a_hidden_case_leaks_nowhere(tmp_path):
    failing = [
        Trial("shown", "fail", log="cache holds: Has my parcel left yet?"),
        Trial("withheld", "fail", "parcel", input="Has my parcel left yet?"),
    ]
    both = ["shown", "withheld"]
    earlier = [
        Fix(
            "rejected", both, "f", "old", reason="special-cases case withheld", summary="The parcel one", diff="+parcel"
        ),
        Fix("trade", both, "f", "base", hidden=["withheld"], evaluation=evaluated(gained=both, suspects=["withheld"])),
    ]
    text = write(tmp_path, failing, earlier)
    assert [word for word in ("withheld", "parcel", "Monday") if word in text] == []
    assert "Repaired: shown" in text


def test_long_output_is_truncated_and_every_section_remains(tmp_path):
    failing = [Trial(f"case-{n}", "fail", output="x" * 100_000, log="y" * 100_000 + "the point") for n in range(500)]
    text = write(tmp_path, failing, [Fix("rejected", ["shown"], "f", "base", diff="z" * 100_000)] * 50)
    assert len(text) < 72_000
    assert all(part in text for part in ("the point", "more are left out", "Attempt 1", "Orders ship daily."))
