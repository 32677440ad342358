import shutil

import pytest

from kaizen_core.records.errors import KaizenError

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
