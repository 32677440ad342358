"""Grades a made-up trace against checks written as a suite file writes them."""

from pathlib import Path

import msgspec

from kaizen_core.checks import Grader
from kaizen_core.records.suite import Case, Models
from kaizen_core.records.trial import ToolCall, Trace


def case_of(expect=None, **fields):
    return msgspec.convert({"id": "case", "expect": expect or {}, **fields}, Case)


def grader(env=None, *, cache=None, call=None, root=Path(), **models):
    return Grader(Models(**models), env or {}, root, call, cache)


def grade(expect, output=None, *, using=None, **trace):
    return (using or grader()).grade(case_of(expect, input="The question"), Trace(output, **trace))


def loops(*each):
    """One argument for each loop: a list of calls, each a name or a pair of a name and arguments."""
    pairs = [
        (loop, (call, {}) if isinstance(call, str) else call) for loop, made in enumerate(each, 1) for call in made
    ]
    return [ToolCall(name, arguments, loop) for loop, (name, arguments) in pairs]
