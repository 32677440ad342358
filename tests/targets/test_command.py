import msgspec
import pytest

from kaizen_core.records.agent import Agent


def script(code):
    return {"command": ["python", "-S", "-c", code]}


def test_a_command_passes_on_its_exit_code(harness):
    command = ["sh", "-c", "echo err >&2; echo out; exit 2"]
    trace = harness.run(command=command, exit_code=2)
    assert (trace.fault, trace.output) == (None, "out\nerr\n")
    assert harness.run(command=command).fault == "The command exited with code 2."
    assert harness.run(command=["true"], exit_code=2).fault == "The command exited with code 0, not 2."


def test_a_hang_fails_and_a_missing_program_is_an_error(harness):
    assert harness.run(0.1, command=["sleep", "60"]).fault == "The command timed out after 0.1 s."
    missing = harness.run(command=["no-such-program"])
    assert missing.fault is None
    assert "'no-such-program'" in missing.error


@pytest.mark.parametrize(
    ("given", "answer"),
    [
        ({"input": "café $HOME"}, "café $HOME"),
        ({"args": [1, 2]}, [1, 2]),
        ({"args": {"a": None}}, {"a": None}),
        ({"input": 7}, "7"),
    ],
)
def test_an_agent_reads_json(harness, given, answer):
    assert harness.run(agent={"command": ["cat"]}, **given).output == answer


def test_text_that_only_looks_like_json_stays_text(harness):
    assert harness.run(agent={"command": ["echo", "[1] is the source"]}, input="").output == "[1] is the source"


def test_standard_error_is_the_log_and_names_a_crash(harness):
    trace = harness.run(agent=script("print('half'); raise KeyError('order')"), input="")
    assert trace.fault == "The agent exited with code 1: KeyError: 'order'"
    assert "Traceback" in trace.log


@pytest.mark.parametrize("code", ["raise SystemExit(75)", "raise SystemExit('anthropic.RateLimitError: 429')"])
def test_a_provider_error_is_an_error(harness, code):
    trace = harness.run(agent=script(code), input="")
    assert trace.error
    assert trace.fault is None


def test_tool_calls_are_read_from_a_returned_transcript(harness):
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"n": 7}'}}
    transcript = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "found"},
        {"role": "assistant", "content": "Shipped."},
    ]
    trace = harness.run(agent={"command": ["echo", msgspec.json.encode(transcript).decode()]}, input="Where is 7?")
    assert trace.output == "Shipped."
    assert [(made.name, made.arguments) for made in trace.tool_calls] == [("find", {"n": 7})]


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ({"module": "a", "url": "http://localhost"}, "one kind"),
        ({"command": ["a"], "method": "run"}, "`method` goes with `module`"),
        ({"mcp": {"command": "a"}, "start": ["a"]}, "`start` goes with `url`"),
        ({"url": "localhost:80"}, "must begin with http"),
        ({"url": "http://localhost:{port}"}, "needs a `start`"),
        ({"mcp": {}}, "either `command` or `url`"),
    ],
)
def test_a_contradictory_agent_is_rejected(agent, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert(agent, Agent)


def test_output_that_was_cut_cannot_show_that_a_text_is_absent(harness):
    command = ["sh", "-c", "{ echo warning; yes | head -c 100000; } >&2"]
    assert harness.run(command=command).error is None
    assert "cannot tell" in harness.run(command=command, expect={"not_contains": "warning"}).error


SHELL = ["sh", "-c", "no-such-program {report}"]


@pytest.mark.parametrize(
    "case",
    [
        {"command": SHELL},
        {"command": SHELL, "exit_code": 2},
        {"agent": {"command": SHELL}, "input": ""},
        *({"command": SHELL, "adapter": {"name": name}} for name in ("pytest", "junit", "dotnet")),
    ],
)
def test_a_program_that_a_shell_cannot_find_is_an_error(harness, case):
    trace = harness.run(**case)
    assert trace.fault is None
    assert "no-such-program" in trace.error


@pytest.mark.parametrize("adapter", [None, {"name": "pytest"}])
def test_a_case_may_expect_a_program_to_be_missing(harness, adapter):
    trace = harness.run(command=SHELL, exit_code=127, adapter=adapter)
    assert (trace.fault, trace.error) == (None, None)
