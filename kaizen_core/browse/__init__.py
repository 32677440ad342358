"""What the dashboard's pages show: stored results, in the records and the words that the command line uses.

Nothing here runs a trial. A page opens a `Project`, asks for what it needs, and only lays that out.
"""

from ..steps.label import verdicts_to_label
from ..store.export import write_csv
from ..store.queries.manual import examples, schema
from ..store.sql_process import LIMITS, QueryResult, limited_query
from .attempts import Attempt, Whereabouts, answer, attempt, attempts, waiting_approvals
from .cases import CaseTrials, case_grid, case_trials, last_run_of
from .coverage import rotation
from .evaluations import Judged, changed_cases, evaluation, evaluations, trials_by_arm
from .project import Project, open_project, suite_files, version
from .runs import RunDetail, compare, is_priced, run_detail, tag_rows, trend
from .searches import Optimizing, optimization, optimizations, race, races, variant_runs

__all__ = [
    "LIMITS",
    "Attempt",
    "CaseTrials",
    "Judged",
    "Optimizing",
    "Project",
    "QueryResult",
    "RunDetail",
    "Whereabouts",
    "answer",
    "attempt",
    "attempts",
    "case_grid",
    "case_trials",
    "changed_cases",
    "compare",
    "evaluation",
    "evaluations",
    "examples",
    "is_priced",
    "last_run_of",
    "limited_query",
    "open_project",
    "optimization",
    "optimizations",
    "race",
    "races",
    "rotation",
    "run_detail",
    "schema",
    "suite_files",
    "tag_rows",
    "trend",
    "trials_by_arm",
    "variant_runs",
    "verdicts_to_label",
    "version",
    "waiting_approvals",
    "write_csv",
]
