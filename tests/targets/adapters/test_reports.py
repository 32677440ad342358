import csv
import shutil

import pytest

from kaizen_core.records.errors import KaizenError
from kaizen_core.targets.adapters.errors import build_errors
from kaizen_core.targets.adapters.reports import read_reports

PASSING = '<testsuite><testcase classname="Cart" name="adds" time="1,200.5"/></testsuite>'
FAILING = """<testsuites><testsuite name="s">
    <testcase classname="Cart" name="adds">
      <failure message="\x1b[31m2 is not 3">at add (cart.js:4:9)</failure>
    </testcase>
    <testcase classname="Cart" name="adds"><flakyFailure/></testcase>
    <testcase classname="Cart" name="later"><skipped/></testcase>
</testsuite></testsuites>"""


def run(harness, script, report="out/report.xml", **fields):
    return harness.run(command=["sh", "-c", script], adapter={"name": "junit", "report": report}, **fields)


def test_real_reports_give_their_counts(public_data):
    rows = list(csv.DictReader((public_data / "reports/expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert rows
    for row in rows:
        tests = read_reports([public_data / "reports" / row["file"]]).values()
        counts = [len(tests), sum(bool(test.fault) for test in tests), sum(bool(test.skipped) for test in tests)]
        assert counts == [int(row[key]) for key in ("total", "failed", "skipped")], row["file"]


def test_a_report_is_read_and_not_left_behind(harness):
    harness.write({"made": FAILING})
    trace = run(harness, "mkdir out; cp made out/report.xml; exit 1")
    assert list(trace.tests) == ["Cart::adds", "Cart::adds #2", "Cart::later"]
    assert [test.fault for test in trace.tests.values()] == ["cart.js:4: 2 is not 3", None, None]
    assert (trace.fault, trace.tests["Cart::adds"].tags) == (None, ["Cart"])
    assert harness.files() == ["made"]


def test_a_stale_report_is_neither_read_nor_lost(harness):
    harness.write({"out/report.xml": PASSING, "made": FAILING})
    stale = run(harness, "true")
    assert stale.tests == {}
    assert "wrote no report at out/report.xml" in stale.fault
    assert len(run(harness, "rm -r out; mkdir out; cp made out/new.xml; exit 1", "out/*.xml").tests) == 3
    assert len(run(harness, "cp made out/report.xml; exit 1").tests) == 3
    assert (harness.root / "out/report.xml").read_text() == PASSING
    assert harness.files() == ["made", "out", "out/report.xml"]


@pytest.mark.parametrize(
    ("report", "ending", "fault"),
    [
        (PASSING, "exit 3", "exited with code 3"),
        (FAILING, "kill -9 $$", "killed by signal 9"),
        ("<testsuites/>", "", "ran no tests"),
        (PASSING[:30], "", "not well-formed"),
        ("<html/>", "", "neither JUnit XML nor TRX"),
    ],
)
def test_what_no_test_explains_is_a_fault(harness, report, ending, fault):
    harness.write({"made": report})
    assert fault in run(harness, f"cp made {{report}}; {ending}", None).fault


def test_the_report_must_be_named(harness):
    with pytest.raises(KaizenError, match="report: PATH"):
        run(harness, "true", None)


def test_tests_are_selected_through_placeholders(harness):
    harness.write({"made": FAILING})
    command = ["sh", "-c", 'cp made {report}; printf "%s\\n" "$@"', "sh", "{pattern}", "{tests}"]
    trace = harness.run(command=command, adapter={"name": "junit"}, tests=["Cart::adds #2", "Cart::a.b {report}"])
    assert trace.output.splitlines() == [r"(adds|a\.b \{report\})", "Cart::adds", "Cart::a.b {report}"]
    assert list(trace.tests) == ["Cart::adds #2"]
    many = [f"Cart::test number {n}" for n in range(50_000)]
    assert harness.run(command=command, adapter={"name": "junit"}, tests=many).output == ".*\n"


def test_a_repaired_build_passes_the_test_that_stood_for_it(harness):
    harness.write({"made": PASSING})
    trace = run(harness, "cp made {report}", None, tests=["shop/cart::[build failed]", "Cart::removed"])
    assert {name: test.fault for name, test in trace.tests.items()} == {"shop/cart::[build failed]": None}


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_nodes_own_runner(harness):
    source = """
        import { describe, it } from "node:test";
        import assert from "node:assert";
        describe("cart", () => { it("adds", () => {}); it("rounds (up)", () => assert.equal(1, 2)); });
        describe("tax", () => { it("adds", () => {}); });
    """
    harness.write({"a.test.mjs": source})
    command = ["node", "--test", "--test-reporter=junit", "--test-reporter-destination={report}"]
    trace = harness.run(command=command, adapter={"name": "junit"})
    assert list(trace.tests) == ["cart::adds", "cart::rounds (up)", "tax::adds"]
    assert trace.tests["cart::rounds (up)"].fault == "a.test.mjs:3: 1 == 2"


def test_an_adapter_is_one_small_class(harness):
    adapter = """
        from kaizen_core.records.trial import Trace
        from kaizen_core.targets.runners import Runner

        class Tap(Runner):
            def read(self, scratch, output):
                lines = (line.partition(" - ") for line in output.splitlines() if " - " in line)
                return {name: Trace(fault=None if verdict.startswith("ok") else verdict) for verdict, _, name in lines}
    """
    harness.write({"tap_adapter.py": adapter})
    trace = harness.run(command=["printf", "ok 1 - a\nnot ok 2 - b\n"], adapter={"name": "tap_adapter:Tap"})
    assert {name: test.fault for name, test in trace.tests.items()} == {"a": None, "b": "not ok 2"}


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("src/My Cart.cs(5,17): error CS1002: ; expected [/p/a.csproj]", "src/My Cart.cs:5: error CS1002: ; expected"),
        ("a.csproj : error NU1101: No package [a.sln]", "a.csproj: error NU1101: No package"),
        ("a.ts:2:7 - error TS2322: Wrong type.", "a.ts:2: error TS2322: Wrong type."),
        ("[ERROR] src/A.java:[3,9] cannot find symbol", "src/A.java:3: cannot find symbol"),
        ("./cart.go:15:2: undefined: x", "./cart.go:15: undefined: x"),
    ],
)
def test_build_errors(line, error):
    assert build_errors(f"a.cs(1,1): warning CS1: no error\n{line}\n  {line}\n") == [error]
