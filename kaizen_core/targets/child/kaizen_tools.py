"""For Python code whose tool calls Kaizen cannot see by itself.

Importing this module is a promise to report every call that Kaizen cannot see, so a trial with no report is known to
have made none. Outside Kaizen's processes, nothing here does anything.
"""

from __future__ import annotations

import json

import kaizen_capture
from kaizen_tap import Tap


def report(name: str, arguments: object = None, result: object = None) -> None:
    """Record one call of a tool."""
    call = {"name": str(name), "arguments": {} if arguments is None else arguments, "result": result}
    text = json.dumps(call, default=str, skipkeys=True, ensure_ascii=False).encode("utf-8", "replace")
    _tell(call=json.loads(text, parse_constant=str))


def _tell(**message: object) -> None:
    if kaizen_capture.address:
        tap = Tap()
        tap.ask(**message)
        tap.close()


_tell(reports_calls=True)
