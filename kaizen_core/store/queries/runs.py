"""Which suites and runs a store holds."""

from ...records.trial import Run
from ..lookup import HAS_RESULTS, decoded
from ..reader import Reader


def suites(reader: Reader) -> list[tuple[str | None, str]]:
    """Each suite file with its suite's latest name, the most recently run first. Format 1 recorded only names."""
    return reader.rows("""
        SELECT config, arg_max(suite, position) FROM run_records
        GROUP BY config, if(config IS NULL, suite, NULL) ORDER BY max(position) DESC""")


def with_results(reader: Reader, suite: str) -> list[Run]:
    """The runs that can be shown or compared as a whole, newest first. Those with no suite file go by `suite`."""
    sql = f"""
        SELECT data FROM run_records WHERE {HAS_RESULTS} AND (config IS NOT NULL OR kind = 'import' OR suite = ?)
        ORDER BY position DESC"""
    return decoded(reader, Run, sql, [suite])
