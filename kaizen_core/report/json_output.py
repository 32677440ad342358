"""A report as the one JSON document that `--json` prints."""

import msgspec

from ..records.report import Report
from ..redact import redacted


def as_json(report: Report) -> str:
    text = msgspec.json.encode(redacted({"summary": report.summary, **report.data})).decode()
    # The same JSON, in which GitHub Actions finds no `##[command]`.
    return text.replace("##[", "##\\u005b")
