"""Recognises a process that failed for want of an API key. It made no request, so only its output shows that."""

import re
from collections.abc import Mapping

from ..records.base import replace
from ..records.trial import Trace
from .child.kaizen_provider_errors import PROVIDER_FAILED, lacks_a_key
from .reasons import last_lines

_EXCEPTION = re.compile(
    r"""(?:^[ \t\[]*|^E\ +|:\ )  # At the start of a line, in pytest's report, or after `file:line: ` or `cause: `.
    ([\w.]*(?:Error|Exception)(?:\ \[\w+\])?\ ?:\ .*
    (?:\n\w+\n\ +Field\ required.*(?:\n\ +For\ further.*)?)*)  # pydantic lists the missing settings below.""",
    re.MULTILINE | re.VERBOSE,
)


def last_exception(log: str) -> str:
    """The type and message of the last exception in a log, or "" if there is none."""
    return "".join(_EXCEPTION.findall(log)[-1:])


def cause_of_exit(log: str) -> str:
    """Why a process says that it ended: its last exception, or else its last line."""
    return last_exception(log) or "".join(last_lines(log, 1))


def with_missing_key(trace: Trace, cause: str, env: Mapping[str, str]) -> Trace:
    """Make a failure an error if its `cause` is a key that `env` lacks."""
    if not (trace.fault and lacks_a_key(cause, env)):
        return trace
    return replace(trace, fault=None, error=f"{PROVIDER_FAILED}no key is set ({' '.join(last_lines(cause))})")
