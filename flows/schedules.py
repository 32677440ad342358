"""The deployments, defined once for `prefect.yaml` and `kaizen serve`. This imports no Prefect."""

import re
from typing import Any, NamedTuple

import yaml

MAX_COST = 5.0
MAX_OPEN_PRS = 3
WORK_POOL = "kaizen"

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}

DEPLOY = (
    "export DO_NOT_TRACK=1",
    f"prefect work-pool create {WORK_POOL} --type process --overwrite",
    "prefect --no-prompt deploy --all",
    f"prefect worker start --pool {WORK_POOL}",
)

_HEADER = (
    "Kaizen's schedules. From this folder, with PREFECT_API_URL set:",
    *(f"  {command}" for command in DEPLOY),
    "`max_cost` is US dollars for one flow run, and `timeout` is seconds. Keys come from the worker's environment,",
    "from .env, or from Secret blocks named in a `secrets` parameter, such as {GITHUB_TOKEN: my-block}.",
)


class ScheduleOptions(NamedTuple):
    """What is particular to a project."""

    suite: str
    config: str
    fixer: str | None = None
    open_pr: bool = True
    max_cost: float = MAX_COST
    hourly: bool = False


class Deployment(NamedTuple):
    flow: str
    name: str
    description: str
    cron: str
    """In UTC."""
    active: bool
    parameters: dict[str, Any]

    @property
    def path(self) -> str:
        """As `prefect deployment run` takes it."""
        return f"kaizen-{self.flow}/{self.name}"


def deployments(options: ScheduleOptions) -> list[Deployment]:
    # Named for the suite, so that projects can share a server.
    suite = re.sub(r"\W+", "-", options.suite).strip("-").lower() or "suite"
    long = {"config": options.config, "max_cost": options.max_cost, "timeout": 3 * 3600}
    fixing = long | {"fixer": options.fixer, "open_pr": options.open_pr, "max_open_prs": MAX_OPEN_PRS}
    short = long | {"timeout": 50 * 60}
    return [
        Deployment("baseline", f"{suite}-nightly", "Record how every case does.", "0 2 * * *", True, long),
        Deployment(
            "cycle", f"{suite}-daily", "Run, fix what fails, and open pull requests.", "0 5 * * *", True, fixing
        ),
        Deployment("run", f"{suite}-hourly", "Run, and announce regressions.", "30 * * * *", options.hourly, short),
    ]


def prefect_yaml(options: ScheduleOptions) -> str:
    pool = {"name": WORK_POOL, "job_variables": {"env": NO_TELEMETRY}}
    entries = [
        {
            "name": each.name,
            "description": each.description,
            "entrypoint": f"kaizen_flows.flows.{each.flow}",
            "schedules": [{"cron": each.cron, "timezone": "UTC", "slug": each.flow, "active": each.active}],
            "concurrency_limit": {"limit": 1, "collision_strategy": "CANCEL_NEW"},
            "parameters": each.parameters,
            "work_pool": pool,
        }
        for each in deployments(options)
    ]
    text = yaml.safe_dump({"deployments": entries}, sort_keys=False, allow_unicode=True)
    return "".join(f"# {line}\n" for line in _HEADER) + re.sub(r"(?m)(?<=^  work_pool: [&*])id\d+", "pool", text)
