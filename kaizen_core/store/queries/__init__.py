"""The questions that the dashboard asks. Each takes a `Reader`, from `Store.reader()`."""

from ..export import write_csv
from ..reader import Reader
from ..sql_process import LIMITS, QueryResult, limited_query
from .cases import case_grid, last_pass, trial_to_show
from .coverage import longest_waiting, rotation_by_tag, rotation_totals
from .manual import examples, schema
from .trends import by_tag, run_labels, suites, trend
from .verdicts import attempt_detail, attempts, evaluation, evaluation_list, waiting_approvals

__all__ = [
    "LIMITS",
    "QueryResult",
    "Reader",
    "attempt_detail",
    "attempts",
    "by_tag",
    "case_grid",
    "evaluation",
    "evaluation_list",
    "examples",
    "last_pass",
    "limited_query",
    "longest_waiting",
    "rotation_by_tag",
    "rotation_totals",
    "run_labels",
    "schema",
    "suites",
    "trend",
    "trial_to_show",
    "waiting_approvals",
    "write_csv",
]
