"""The report of `test-all`: a run's, and after it that of `fix`."""

from collections.abc import Iterable
from pathlib import Path

from ..records.report import Heading, Report, Text
from ..records.results import FixResult, RunResult
from ..records.trial import Trial
from ..report.run import run_report
from ..report.trial import trial_report


def run_and_fix_report(
    ran: RunResult, fixed: FixResult | None, detailed: Iterable[Trial] | None, log: Path | None
) -> Report:
    """Each of the `detailed` trials that failed or was an error is shown in full."""
    report = run_report(ran, every_case=detailed is not None)
    summary, blocks, data, code = report.summary, list(report.blocks), dict(report.data), report.exit_code
    if fixed:  # The run's report ends by suggesting `kaizen fix`.
        blocks[-1] = Text(f"Stored as {ran.run.run_id}.", quiet=True)
    for trial in detailed or ():
        if trial.status in ("fail", "error"):
            detail = trial_report(ran.run.run_id, trial)
            blocks += [Heading(detail.summary), *detail.blocks]
    if fixed:
        from ..report.fix import fix_report

        report = fix_report(fixed)
        summary, blocks = f"{summary} {report.summary}", blocks + report.blocks
        data |= {"fixes": report.data["fixes"], "fix": {k: v for k, v in report.data.items() if k != "fixes"}}
        # `fix` exits 0 when its base has nothing to fix, but a case did fail here.
        code = report.exit_code if any(fix.branch for fix in fixed.fixes) else report.exit_code or code
    if log:
        blocks.append(Text(f"Saved {log}. `kaizen analyze-logs` explains it.", quiet=True))
        data["log"] = str(log)
    return Report(summary, blocks, data, code)
