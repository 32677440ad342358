"""The suite file, as the rest of Kaizen sees it whatever dialect it was written in."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, field

from .agent import Adapter, Agent, McpCall
from .base import Argv, CaseKey, Count, Metric, Record, Seconds, Share, digest, replace
from .expect import NO_CHECKS, Expect

ENV_FILES = [".env", ".env.local"]
PROMPT_FOLDERS = ("prompts", "tool_descriptions")
"""Where `optimize` looks if the suite has no `prompts`."""


class Turn(Record, frozen=True, omit_defaults=True):
    """One user message of a scripted conversation, with the checks on the reply to it."""

    input: Any
    expect: Expect = NO_CHECKS


class User(Record, frozen=True, omit_defaults=True):
    """A simulated user, whom a model plays."""

    goal: str
    max_turns: Annotated[int, Meta(ge=1, le=100)] = 8

    def __post_init__(self) -> None:
        if not self.goal.strip():
            raise ValueError("`goal` is empty. Say what the user wants, and what they know")


class Hooks(Record, frozen=True, omit_defaults=True):
    """Commands: a list runs as it is, and text runs in a shell."""

    build: str | Argv | None = None
    """Of a suite: compiles the agent, once for each version of it."""
    setup: str | Argv | None = None
    reset: str | Argv | None = None
    teardown: str | Argv | None = None
    required: bool = True
    """If not, a hook that fails only warns."""
    shared: bool = False
    """Of a suite: all trials may use what `setup` makes at the same time, on any arm."""

    @property
    def manage_state(self) -> bool:
        """Whether they set up or clear state, which trials then share."""
        return bool(self.setup or self.reset or self.teardown)


class Case(Record, frozen=True, omit_defaults=True):
    id: Annotated[str, Meta(min_length=1)]
    name: str = ""
    description: str = ""
    tags: list[str] = []
    agent: Agent | None = None
    input: Any = UNSET
    args: list[Any] | dict[str, Any] | None = None
    messages: list[dict[str, Any]] | None = None
    turns: list[Turn] = []
    user: User | None = None
    command: Argv | None = None
    exit_code: int = 0
    adapter: Adapter | None = None
    tests: list[str] = []
    """The tests that an adapter runs; by default, all."""
    task_prompt: str | None = None
    mcp_tool_call: McpCall | None = None
    expect: Expect = NO_CHECKS
    expected_output: Any = None
    """Shown to the judge, and never compared mechanically."""
    metadata: dict[str, Any] = {}
    """The user's own facts about the case, for check functions and the judge. The agent is not given them."""
    split: Literal["train", "test"] | None = None
    """A `test` case is held out: nothing that proposes a change is shown it."""
    timeout: Seconds | None = None
    deterministic: bool = False
    depends_on: list[str] = []
    hooks: Hooks | None = None
    skip: bool = False

    @property
    def hash(self) -> str:
        """Changes with the question or its grading. Labels and the agent are left out, so variants share cases."""
        return digest(replace(self, name="", description="", tags=[], split=None, deterministic=False, agent=None))

    @property
    def key(self) -> CaseKey:
        return CaseKey(self.id)

    @property
    def given(self) -> Any:
        """The case's input in whichever form it has, for a reader or a judge."""
        turns = [turn.input for turn in self.turns]
        asked = (turns or self.user, self.args, self.messages, self.command, self.task_prompt, self.mcp_tool_call)
        return self.input if self.input is not UNSET else next((part for part in asked if part is not None), None)

    @property
    def expects(self) -> list[Expect]:
        """The checks of each turn, then the case's own."""
        return [*(turn.expect for turn in self.turns), self.expect]

    @property
    def variables(self) -> list[str]:
        """The attributes of the agent that its checks may read."""
        criteria = (criterion for expect in self.expects for criterion in expect.evaluation_targets)
        return [criterion.name for criterion in criteria if criterion.source == "variable"]

    def for_test(self, name: str, tags: list[str]) -> "RunnerTest":
        """One test of this case's command, as a case of its own."""
        key = CaseKey(self.key.parent, name)
        test = replace(self, id=key.id, name="", tags=tags, tests=[name], expect=Expect())
        return RunnerTest(**_case_fields(test), parent=key.parent)


class RunnerTest(Case, frozen=True, omit_defaults=True):
    """One test that a test runner reported. Suite files do not list these: see `Case.for_test`."""

    parent: str = ""
    """The id of the case whose command runs it."""

    @property
    def hash(self) -> str:
        return digest(replace(self, description="", tags=[], split=None, deterministic=False, parent=""))

    @property
    def key(self) -> CaseKey:
        return CaseKey(self.parent, self.tests[0])

    def with_siblings(self, tests: list[str]) -> Case:
        """Its command's case, limited to `tests`."""
        return replace(Case(**_case_fields(self)), id=self.parent, tests=tests)


def _case_fields(case: Case) -> dict[str, Any]:
    return {name: getattr(case, name) for name in Case.__struct_fields__}


class Settings(Record, frozen=True):
    timeout: Seconds = 60
    max_workers: Annotated[int, Meta(ge=1, le=1024)] = 8
    max_spares: Annotated[int, Meta(ge=0, le=1024)] = 64
    """Processes started ahead of their trials, for each arm, where an agent is slow to start and cannot be forked."""
    repeats: Annotated[int, Meta(ge=1, le=10_000)] = 1
    parallel: bool | None = None
    """By default agent cases run at once, and command cases one at a time."""
    min_pass_rate: Share = 1
    """The share of cases that must pass for `run` to succeed."""


class Azure(Record, frozen=True):
    endpoint: str
    api_version: str | None = None
    auth_mode: str | None = None
    use_responses_api: bool = False


class Price(Record, frozen=True):
    """US dollars for a million tokens. Cached tokens cost the same as other input, unless they have a price."""

    input: Annotated[float, Meta(ge=0)]
    output: Annotated[float, Meta(ge=0)]
    cache_read: Annotated[float, Meta(ge=0)] | None = None
    cache_write: Annotated[float, Meta(ge=0)] | None = None


class Models(Record, frozen=True):
    """Each is `provider:model`. With none named, the provider whose key is set is used."""

    judge_model: str | None = None
    fixer_model: str | None = None
    runner_model: str | None = None
    user_model: str | None = None
    base_url: str | None = None
    api: Literal["chat", "responses"] | None = None
    """Which of OpenAI's two APIs the server speaks."""
    azure: Azure | None = None
    prices: dict[str, Price] = {}
    """By model name. They come before the built-in prices."""
    max_retries: Annotated[int, Meta(ge=0)] | None = None
    """By default a request is retried until `max_wait`."""
    max_wait: Seconds = 120
    """The longest that one request waits out rate limits and outages."""
    agent_models: list[str] = []
    """Filled in by the loader: the models that the suite's agents name, for which `base_url` may be meant."""


class Gate(Record, frozen=True):
    alpha: Annotated[float, Meta(gt=0, lt=1)] = 0.05
    metric: Metric = "pass"
    margin: Annotated[float, Meta(gt=0, lt=1)] = 0.1
    """A change is no worse once an overall loss of this much is ruled out."""
    allow_trades: bool = False
    """`--no-worse` passes a change that breaks cases, if it is better overall."""
    control_fraction: Share = 0.2
    control_seconds: Annotated[float, Meta(ge=0)] = 60
    max_trials: Count | None = None
    """Bounds the paired trials of one evaluation. Screens are not counted."""
    final_sweep: bool = True
    base_branch: str | None = None
    branch_prefix: str = "kaizen/fix"
    publish_cases: bool = False
    """Whether a pull request or comment on a public repository may quote cases' inputs and answers."""
    approve_edits: bool = False
    approval_seconds: Seconds = 600
    isolation: Literal["auto", "copy"] = "auto"
    """`auto` uses overlays where the machine allows them."""
    shared: list[str] = []
    """Paths that every arm sees as they really are, and may write to."""
    copy: list[str] = []
    """Has no effect: every arm has the checkout's ignored files."""

    def trial_limit(self, cases: int) -> int:
        """The default grows with the suite: a case that differs from its baseline by chance takes a pair or two."""
        return self.max_trials or max(2000, 5 * cases)


class FixerSettings(Record, frozen=True):
    backend: Literal["model", "command", "copilot"] | None = None
    """`mutate` cannot be named here: it runs only when asked for on the command line."""
    command: Argv | None = None
    max_retries: Count = 3
    """Attempts for one group of failures."""
    max_turns: Count = 30
    timeout: Seconds = 900
    max_cost: Annotated[float, Meta(gt=0)] = 2.0
    """US dollars for one attempt."""
    max_mutants: Count = 400
    files_to_fix: list[str] = []
    referenced_files: list[str] = []
    safe: list[str] = []
    locked: list[str] = []
    sweep_each: bool = False
    """Run every case on each patch, and not once on all of a run's patches together."""
    sandbox: bool = True
    """Whether code that a fixer wrote must run in a sandbox, or else be approved first."""


class StoreSettings(Record, frozen=True):
    remote: Annotated[str, Meta(min_length=1)] | None = None
    """A folder or URL with which commands share their history. `${NAME}` stands for a variable."""


class VariantSettings(Record, frozen=True):
    """Another version of the agent: the working tree, or `ref`, with these overrides."""

    env: dict[str, str] = {}
    files: dict[str, str] = {}
    """For each file to replace, the file of the working tree that takes its place."""
    agent: Agent | None = None
    """Takes the place of the suite's `agent`. A case that names another keeps it."""
    ref: str | None = None


class CaseFile(Record, frozen=True):
    """An entry of `cases` that says how to read a table."""

    file: str
    columns: dict[str, str] | None = None
    """For a key of a case, the heading that the table has for it."""
    sheet: str | None = None


class SuiteFile(Record, frozen=True):
    """The keys of `kaizen.yaml`."""

    name: str = ""
    description: str = ""
    agent: Agent | None = None
    adapter: Adapter | None = None
    cases: list[Any] | str = []
    expect: dict[str, Any] = {}
    """Checks for every agent case. A case's own check of the same name replaces the suite's."""
    prompts: list[str] | None = None
    env_files: list[str] = field(default_factory=ENV_FILES.copy)
    hooks: Hooks = Hooks()
    settings: Settings = Settings()
    model: Models = Models()
    gate: Gate = Gate()
    fixer: FixerSettings = FixerSettings()
    variants: dict[str, VariantSettings] = {}
    store: StoreSettings = StoreSettings()


class Suite(Record, frozen=True):
    """A loaded suite. Every case carries its own agent and adapter."""

    name: str
    path: Path
    root: Path
    """The folder that paths are relative to, and that agents run in."""
    cases: list[Case]
    files: list[Path] = []
    """The suite file, and every file that cases were read from."""
    prompts: list[str] | None = None
    env_files: list[str] = field(default_factory=ENV_FILES.copy)
    hooks: Hooks = Hooks()
    settings: Settings = Settings()
    model: Models = Models()
    gate: Gate = Gate()
    fixer: FixerSettings = FixerSettings()
    variants: dict[str, VariantSettings] = {}
    agent: Agent | None = None
    """That of the cases which name none."""
    store: StoreSettings = StoreSettings()
    is_named: bool = False
    """Whether `name` was given, and is not just the folder's."""

    @property
    def cases_of_its_agent(self) -> list[Case]:
        return [case for case in self.cases if case.agent and case.agent == self.agent]

    @property
    def cases_hash(self) -> str:
        """Changes with any case, and with any case's agent."""
        return digest([(case.hash, case.agent) for case in self.cases])
