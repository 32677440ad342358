import json

from kaizen_core.targets.capture.framing import documents_in
from kaizen_core.targets.capture.streams import whole_reply


def test_streamed_calls_that_share_an_index_stay_apart():
    pieces = [{"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    stream = "".join(f"data: {json.dumps({'choices': [{'delta': {'tool_calls': [p]}}]})}\r\n\r\n" for p in pieces)
    reply = whole_reply(documents_in(stream.encode() + b'data: {"cho'))
    assert [call["name"] for call in reply["tool_calls"]] == ["a", "b"]
