"""Any runner that writes JUnit XML or TRX."""

import re
from pathlib import Path

from ...records.errors import KaizenError
from ...records.suite import Case
from ...records.trial import Trace
from ..runners import Runner
from .reports import DUPLICATE_SUFFIX


class JUnit(Runner):
    """Fills in `{report}`, and selects tests through `{tests}` or `{pattern}` if the command has them."""

    def run(self, case: Case, timeout: float, scratch: Path) -> Trace:
        assert case.command and case.adapter
        if not case.adapter.report and not any("{report}" in arg for arg in case.command):
            raise KaizenError(
                f"Case {case.id!r} does not say where its report is. Write `adapter: {{name: junit, report: PATH}}`"
                ", or put {report} in the command where the path goes."
            )
        return super().run(case, timeout, scratch)

    def command(self, argv: list[str], tests: list[str], scratch: Path) -> list[str]:
        names = list(dict.fromkeys(DUPLICATE_SUFFIX.sub("", name) for name in tests))
        # Only the escapes that every dialect of regular expression accepts.
        # Vitest reports a test as `suite > title` but matches `suite title`, so only the title is given.
        titles = (re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", re.split("::| > ", name)[-1]) for name in names)
        values = {"{report}": str(scratch / "report.xml"), "{pattern}": f"({'|'.join(titles)})" if names else ".*"}
        filled = []
        for arg in argv:
            if arg == "{tests}":
                filled += names
            else:
                filled.append(re.sub(r"\{(report|pattern)\}", lambda match: values[match[0]], arg))
        return filled
