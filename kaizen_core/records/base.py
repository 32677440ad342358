"""What every record shares."""

import contextlib
import hashlib
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace as replace

Status = Literal["pass", "fail", "error", "skip"]
"""`fail` is the agent's fault. `error` means that the trial has no result, and is never a pass."""

Metric = Literal["pass", "score"]
"""What verdicts are about: whether trials pass, or their scores."""
Arm = Literal["base", "candidate"]

Argv = Annotated[list[str], msgspec.Meta(min_length=1)]
Count = Annotated[int, msgspec.Meta(ge=1)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=1_000_000)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]

POLL_SECONDS = 0.1
"""Long waits are made in steps this short, so that a timeout raised into the thread, as Prefect's is, gets through."""


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Unknown keys are errors, since a mistyped check would otherwise pass silently."""


class CaseKey(NamedTuple):
    """A case's identity. An id is only its label, and is never parsed: any case's id may contain `::`."""

    parent: str
    """The id of a case in the suite file."""
    test: str | None = None
    """For a test runner's command, one of its tests."""

    @classmethod
    def of_stored(cls, case_id: str, test: str | None) -> "CaseKey":
        """From a trial's columns, in which a test's `case_id` ends in its name."""
        return cls(case_id) if test is None else cls(case_id.removesuffix(cls("", test).id), test)

    @property
    def id(self) -> str:
        return self.parent if self.test is None else f"{self.parent}::{self.test}"


def digest(value: Any) -> str:
    """A short hash of a record or of plain data, the same whatever the order of map keys."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def decoded(value: Any, default: Any = ...) -> Any:
    """The data in JSON text. For anything else, `default` if one is given, and otherwise the value as it is."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return msgspec.json.decode(value)
    return value if default is ... else default


def as_list(value: Any) -> list[Any]:
    """Suite files may give one item where a list is meant."""
    return value if isinstance(value, list) else [] if value is None else [value]
