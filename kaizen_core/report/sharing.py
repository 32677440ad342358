"""The report of `sync`."""

import msgspec

from ..records.report import Report, Text
from ..records.sharing import SyncResult
from ..records.text import count


def sync_report(result: SyncResult) -> Report:
    lines = [f"The place is {result.place}."]
    if result.labels_sent or result.labels_received:
        lines.append(f"Sent {count(result.labels_sent, 'label')}, and received {result.labels_received:,}.")
    if result.unfinished:
        lines.append(f"Not sent: {count(result.unfinished, 'unfinished run')}.")
    summary = f"Sent {count(result.sent, 'run')}, and received {result.received:,}."
    return Report(summary, [Text(line) for line in (*lines, *result.warnings)], msgspec.structs.asdict(result))
