"""Requests to run a config's own code. `targets/child/kaizen_promptfoo.py` answers them, in the project's process."""

import json
import re
from typing import Any

from .values import split_function

MODULE, FUNCTION = "kaizen_promptfoo", "run"


def file_call(reference: str, default: str | None, *arguments: Any) -> dict[str, Any]:
    """Call a function of a Python or JavaScript file. `default` is its name in Python, if the reference has none."""
    file, function = split_function(reference)
    if file.endswith(".py"):
        return {"language": "python", "file": file, "function": function or default, "arguments": arguments}
    return {"language": "javascript", "file": file, "function": function, "arguments": arguments}


def javascript(body: str, **arguments: Any) -> dict[str, Any]:
    return {"language": "javascript", "body": body, "names": list(arguments), "arguments": list(arguments.values())}


def transform_call(code: str, output: Any, context: dict[str, Any]) -> dict[str, Any]:
    if code.startswith("file://"):
        return file_call(code, "get_transform", output, context)
    return javascript(code if "\n" in code else f"return {code}", output=output, context=context)


def response_transform_call(code: str, data: Any, text: str, context: dict[str, Any]) -> dict[str, Any]:
    if code.startswith("file://"):
        return file_call(code, None, data, text, context)
    is_function = re.match(r"\(.*?\)\s*=>|function\s*\(", code.strip())
    body = f"return ({code.strip()})(json, text, context)" if is_function else f"return ({code.strip()})"
    return javascript(body, json=data, text=text, context=context)


def encode(request: dict[str, Any]) -> str:
    """Requests and replies travel as text, so that nothing on the way reads them as an agent's input or answer."""
    return json.dumps(request)
