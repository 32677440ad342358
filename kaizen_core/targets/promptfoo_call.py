"""What the steps of one trial of a promptfoo provider share."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..records.trial import Trace


class NoAnswer(Exception):
    """Ends a trial early, with its fault or error."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace


@dataclass
class Call:
    variables: dict[str, Any]
    env: Mapping[str, str]
    deadline: float
    run_code: Callable[[dict[str, Any], float], Trace]
    parts: list[Trace] = field(default_factory=list)
    """What each step logged and spent."""
    latency: float = 0
    """The provider's own time, without prompt functions and transforms."""

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.001)

    def run(self, request: dict[str, Any], *, is_timed: bool = False) -> Any:
        """Run some of the config's own code, and return its value."""
        trace = self.run_code(request, self.seconds_left)
        self.parts.append(trace)
        if trace.fault or trace.error:
            raise NoAnswer(trace)
        if is_timed:
            self.latency = trace.seconds
        return trace.output
