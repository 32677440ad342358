"""The commands, logs and importers of Kaizen Agent and KaizenAI. docs/migrating.md says what differs."""

from .access import access_report
from .analyze_logs import analyze_logs_report
from .augment import augment_report
from .import_traces import import_report
from .run_and_fix import AutoFixOptions, auto_fix_report
from .setup import environment_report, example_report

__all__ = [
    "AutoFixOptions",
    "access_report",
    "analyze_logs_report",
    "augment_report",
    "auto_fix_report",
    "environment_report",
    "example_report",
    "import_report",
]
