"""The report of `show`: one trial in full."""

import msgspec

from ..records.base import as_text
from ..records.report import Block, Code, Grid, Heading, Report, Text
from ..records.trial import DEFAULT_VARIANT, Score, Trace, Trial
from ..records.variant import PATCH_VARIANT
from .run import usage_table


def trial_report(run_id: str, trial: Trial) -> Report:
    detail = msgspec.json.decode(trial.detail or "{}", type=Trace)
    facts = {
        "run": run_id,
        "repeat": trial.repeat or None,
        "arm": trial.arm,
        "variant": None if trial.variant in (DEFAULT_VARIANT, PATCH_VARIANT) else trial.variant,
        "commit": trial.commit and trial.commit[:10] + (" with edits" if trial.dirty else ""),
        "tags": " ".join(trial.tags) or None,
        "score": None if trial.score is None else _number(trial.score),
        "images": len(detail.images) or None,
        "seconds": f"{trial.seconds:.3f}",
    }
    blocks: list[Block] = [
        Text(", ".join(f"{name} {value}" for name, value in facts.items() if value is not None), quiet=True)
    ]
    output = msgspec.json.format(trial.output) if trial.output_is_json else trial.output
    for title, text in (
        ("Reason", trial.reason),
        ("Input", trial.input),
        ("Conversation", "\n".join(f"{role}: {text}" for role, text in trial.conversation)),
        ("Output", output),
        ("Context", "" if detail.context is None else as_text(detail.context)),
    ):
        if text:
            blocks += [Heading(title), Code(text)]
    if trial.tool_calls:
        calls = [[str(call.loop), call.name, as_text(call.arguments), call.result or ""] for call in trial.tool_calls]
        blocks.append(Grid(["loop", "tool", "arguments", "result"], calls))
    if trial.checks:
        blocks.append(_check_table(trial.checks))
    blocks += usage_table(trial.usage)
    if trial.log:
        blocks += [Heading("Log"), Code(trial.log)]
    data = {"run_id": run_id, **msgspec.structs.asdict(trial), "detail": detail}
    label = f"{trial.case_id} ({trial.name})" if trial.name else trial.case_id
    return Report(f"{label}: {trial.status}", blocks, data, neutral=True)


def _check_table(checks: list[Score]) -> Grid:
    """Values are shown if any says more than its status does, and weights if they differ."""
    columns = {"check": [check.name for check in checks], "status": [str(check.status) for check in checks]}
    if any(check.value not in (None, float(check.status == "pass")) for check in checks):
        columns["value"] = [_number(check.value) for check in checks]
    if any(check.weight not in (None, 1) for check in checks):
        columns["weight"] = [_number(check.weight) for check in checks]
    columns["reason"] = [check.reason for check in checks]
    return Grid(list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"
