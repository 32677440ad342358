"""What `show` prints of a trial."""

import json

import pytest

from kaizen_core.records.trial import ToolCall, Trial
from kaizen_core.report import as_markdown, trial_report


@pytest.mark.parametrize("result", ["shipped", None])
def test_a_tools_result_is_shown_once_and_beside_its_call_if_that_has_it(result):
    said = [("user", "Where is it?"), ("assistant", ""), ("tool", "shipped"), ("assistant", "On its way.")]
    detail = json.dumps({"messages": [{"role": role, "content": text} for role, text in said]})
    trial = Trial("a", "pass", detail=detail, tool_calls=[ToolCall("find", {}, 1, result)])
    shown = as_markdown(trial_report("run", trial))
    assert shown.count("shipped") == 1 and ("tool: shipped" in shown) == (result is None)
