"""What `kaizen harvest` prints."""

import msgspec

from ..records.harvest import Harvest
from ..records.report import Block, Report, Text
from ..records.text import count


def harvest_report(done: Harvest) -> Report:
    drafts, conversations = count(len(done.cases), "draft case"), count(done.conversations, "conversation")
    summary = f"Wrote {drafts} to {done.path}, from {conversations}."
    places = "; ".join(done.first_unreadable)
    facts = (
        (done.failed, f"Failed, and so first in the file: {done.failed:,}."),
        (done.skipped, f"Skipped until you say what is right: {done.skipped:,}."),
        (done.duplicates, f"Left out as duplicates: {done.duplicates:,}."),
        (done.over_limit, f"Left out past the limit, which `--limit` raises: {done.over_limit:,}."),
        (done.without_question, f"Left out with no message of a user's: {done.without_question:,}."),
        (done.unreadable, f"Left out as torn or in an unknown format: {done.unreadable:,} ({places})."),
    )
    blocks: list[Block] = [Text(text) for number, text in facts if number]
    blocks.append(Text(f"Read the drafts, then list {done.path} under `cases` in the suite."))
    return Report(summary, blocks, msgspec.structs.asdict(done) | {"path": str(done.path)})
