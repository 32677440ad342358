"""What running a case leaves behind."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import json

from .base import Arm, CaseKey, Metric, Record, Status, as_text, replace

RunKind = Literal["run", "baseline", "evaluate", "fix", "optimize", "race", "bisect", "rescore", "import"]

Purpose = Literal[
    "run",
    "rescore",
    "import",
    "screen",
    "pair",
    "probe",
    "confirm",
    "search",
    "shrink",
    "gate",
    "race",
    "bisect",
    "optimize",
    "proof",
]
"""Why a trial was run. docs/traces.md describes each."""

DEFAULT_VARIANT = "default"


class ToolCall(Record, frozen=True):
    name: str
    arguments: Any
    loop: int
    """The model request that asked for the call, counted from 1."""
    result: str | None = None


class Usage(Record, frozen=True):
    role: Literal["agent", "judge", "fixer", "user"]
    model: str
    input_tokens: int
    output_tokens: int
    cost: float | None
    """US dollars, or None where the price is unknown."""


class Trace(Record, frozen=True, omit_defaults=True):
    """What a target observed, before any check."""

    output: Any = None
    context: Any = None
    """What the agent retrieved, if it returned that beside its answer."""
    images: list[str] = []
    """Those in its answer, as data URLs."""
    fault: str | None = None
    """The agent's own failure: an exception, a crash, a time-out, a wrong exit code. The trial fails."""
    error: str | None = None
    """Why there is no result: an outage at the agent's provider, a missing program."""
    skipped: str | None = None
    seconds: float = 0
    log: str = ""
    tool_calls: list[ToolCall] | None = None
    """None if nothing could be observed, which differs from seeing no calls."""
    messages: list[dict[str, Any]] = []
    transcript: list[Any] = []
    """The messages that the agent returned, in its own format, for its next turn. Not stored."""
    tools_hash: str | None = None
    usage: list[Usage] = []
    variables: dict[str, Any] = {}
    """Attributes of the agent that `source: variable` asks for."""
    turns: list["Trace"] = []
    """One for each answered turn of a conversation."""
    user_message: str | None = None
    """Of a turn: what the simulated user said."""
    tests: dict[str, "Trace"] | None = None
    """From an adapter: each test by name. `fault` is then only for what failed outside any test."""
    tags: list[str] = []
    """Of a test: its file or class."""


class Score(Record, frozen=True):
    """The result of one check."""

    name: str
    status: Status
    reason: str = ""
    weight: float | None = None
    """None for an exact check, whose failure is never outweighed."""
    value: float | None = None
    """From 0 to 1: the number that a function or a `Check` gave, else 1 for a pass and 0 for a failure."""


class Trial(Record, frozen=True, omit_defaults=True):
    """One case, run once and graded."""

    case_id: str
    status: Status
    reason: str = ""
    repeat: int = 0
    retry: bool = False
    """Takes the place of an `error` trial of the same run, case and repeat."""
    arm: Arm | None = None
    """Set for the gate's trials."""
    name: str = ""
    tags: list[str] = []
    input: str = ""
    output: str = ""
    output_is_json: bool = False
    log: str = ""
    score: float | None = None
    checks: list[Score] = []
    tool_calls: list[ToolCall] | None = None
    detail: str | None = None
    """JSON of the trace's other fields, such as `messages`, `variables` and `turns`, for `show` and `rescore`."""
    usage: list[Usage] = []
    seconds: float = 0
    started_at: datetime | None = None
    commit: str | None = None
    dirty: bool = False
    case_hash: str = ""
    prompt_hash: str | None = None
    tools_hash: str | None = None
    test: str | None = None
    """The test's own name, if the case is one test of a runner's command."""
    variant: str = DEFAULT_VARIANT
    purpose: Purpose = "run"
    evaluation_id: str | None = None
    baseline_key: str | None = None
    """A hash of the conditions that it ran under. Only a trial that has one can serve as a baseline."""

    @property
    def key(self) -> CaseKey:
        return CaseKey.of_stored(self.case_id, self.test)

    @property
    def trace(self) -> Trace:
        """What the target observed, as far as it was stored."""
        return replace(
            json.decode(self.detail or "{}", type=Trace),
            output=json.decode(self.output) if self.output_is_json else self.output,
            seconds=self.seconds,
            log=self.log,
            tool_calls=self.tool_calls,
            tools_hash=self.tools_hash,
        )

    @property
    def called_a_model(self) -> bool:
        """Whether the agent was seen to."""
        return any(usage.role == "agent" for usage in self.usage)

    @property
    def conversation(self) -> list[tuple[str, str]]:
        """Each message's role and text. Tools' results are left out if `tool_calls` has them, beside their calls."""
        messages = json.decode(self.detail or "{}", type=Trace).messages
        if any(call.result for call in self.tool_calls or ()):
            messages = [each for each in messages if each.get("role") != "tool"]
        return [(str(each.get("role", "?")), as_text(each["content"])) for each in messages if each.get("content")]

    @property
    def agent_cost(self) -> float | None:
        """US dollars for the agent's own model use, or None if a price is unknown."""
        costs = [usage.cost for usage in self.usage if usage.role == "agent"]
        return None if None in costs else sum(filter(None, costs))

    @property
    def outcome(self) -> "Outcome":
        return Outcome(
            self.case_id,
            self.status,
            self.reason[:500],
            self.repeat,
            self.tags,
            self.seconds,
            self.case_hash,
            self.test,
            self.baseline_key,
            self.score,
            self.agent_cost,
        )


class StoredTrial(NamedTuple):
    run_id: str
    trial: Trial


class Outcome(Record, frozen=True):
    """The small part of a trial, which can be held in memory for a whole run."""

    case_id: str
    status: Status
    reason: str
    repeat: int
    tags: list[str]
    seconds: float
    case_hash: str
    test: str | None = None
    baseline_key: str | None = None
    score: float | None = None
    agent_cost: float | None = 0

    @property
    def key(self) -> CaseKey:
        return CaseKey.of_stored(self.case_id, self.test)

    def value(self, metric: Metric) -> float | None:
        """From 0 to 1, or None for an error or a skip. A trial with no score counts as 1 if it passed, else 0."""
        if self.status not in ("pass", "fail"):
            return None
        return self.score if metric == "score" and self.score is not None else float(self.status == "pass")


class Run(Record, frozen=True):
    """One command's worth of trials. It is stored when it starts, and again when it ends."""

    run_id: str
    kind: RunKind
    suite: str
    started_at: datetime
    finished_at: datetime | None = None
    """None while it runs, and if it was interrupted."""
    commit: str | None = None
    branch: str | None = None
    dirty: bool = False
    flow_run_id: str | None = None
    repeats: int = 1
    only_ids: list[str] = []
    only_tags: list[str] = []
    """The filters that chose its cases, so that it can be resumed."""
    resume_key: str | None = None
    """A hash of the code under test: a run is only resumed on the same code."""
    settings_hash: str | None = None
    """A hash of its models, hooks and environment files, which must not change half-way either."""
    code_hash: str | None = None
    """Of a run with uncommitted edits: a hash of the commit and those edits."""
    config: str | None = None
    """The suite file's name. Suites in one folder share a store, and may share a name."""
    variant: str = DEFAULT_VARIANT
    """The variant that `run --variant` named. Its runs are kept apart from the suite's own."""
    was_checked_out: bool | None = None
    """Whether its commit was the checkout's. Format 1 did not record this."""

    @property
    def is_of_another_commit(self) -> bool:
        """Whether it is a baseline that a command, such as `compare`, took of a commit that was not checked out."""
        inferred = bool(self.resume_key or self.branch)
        return self.kind == "baseline" and not (inferred if self.was_checked_out is None else self.was_checked_out)


class History(Record, frozen=True):
    """A case's recent results under its current definition, on committed code."""

    passes: int = 0
    trials: int = 0
