"""For a Python agent whose tool calls Kaizen cannot see by itself.

Importing this module is a promise to report every call, so a trial with no report is known to have made none.
"""

from __future__ import annotations

import kaizen_capture


def report(name: str, arguments: object = None, result: object = None) -> None:
    """Record one call of a tool. Outside a trial this does nothing."""
    kaizen_capture.report(name, {} if arguments is None else arguments, result)
