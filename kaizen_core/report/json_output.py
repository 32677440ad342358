"""A report as the one JSON document that `--json` prints."""

import msgspec

from ..records.report import Report
from ..redact import redacted


def as_json(report: Report) -> str:
    return msgspec.json.encode(redacted({"summary": report.summary, **report.data})).decode()
