"""Each command's result as a `Report`, and the forms that a report is printed in."""

from ..records.report import Report
from ..records.results import RunResult
from .bisect import bisect_report, bisect_summary
from .calibration import calibration_report
from .comparison import comparison_report
from .fix import attempt_heading, carries_over, fix_report, remaining
from .harvest import harvest_report
from .json_output import as_json
from .markdown import escape as escape_markdown
from .markdown import markdown as as_markdown
from .optimization import optimization_report
from .overall import overall_blocks
from .race import race_report
from .run import run_figures, run_report, run_summary, usage_table
from .sharing import sync_report
from .trial import trial_report
from .verdict import case_blocks, evaluation_report, evidence_blocks, limits, totals, verdict_summary

__all__ = [
    "as_json",
    "as_junit",
    "as_markdown",
    "attempt_heading",
    "bisect_report",
    "bisect_summary",
    "calibration_report",
    "carries_over",
    "case_blocks",
    "comparison_report",
    "escape_markdown",
    "evaluation_report",
    "evidence_blocks",
    "fix_report",
    "harvest_report",
    "limits",
    "optimization_report",
    "overall_blocks",
    "print_to_terminal",
    "race_report",
    "remaining",
    "run_figures",
    "run_report",
    "run_summary",
    "sync_report",
    "totals",
    "trial_report",
    "usage_table",
    "verdict_summary",
]


# These two load their libraries only when they are used.


def as_junit(result: RunResult) -> bytes:
    from .junit import junit

    return junit(result)


def print_to_terminal(report: Report) -> None:
    from .terminal import show

    show(report)
