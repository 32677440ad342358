"""Gives a session what a flow adds to it: secrets, and perhaps a cluster to run its trials."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..experiment.session import Session
from ..redact import learn
from ..runner.workspace import without_prefect

if TYPE_CHECKING:
    from ..experiment.remote import Cluster


def for_flow(
    session: Session, flow_run_id: str | None, secrets: Mapping[str, str], cluster: "Cluster | None"
) -> Session:
    for value in secrets.values():
        learn({"SECRET": value})  # Whatever its variable is called.
    env = without_prefect(session.env) if flow_run_id else session.env
    session = dataclasses.replace(session, env={**env, **secrets}, flow_run_id=flow_run_id)
    if cluster:
        from ..experiment.remote import RemoteExecutor

        make_executor = functools.partial(RemoteExecutor, cluster=cluster, delivered=set())
        session = dataclasses.replace(session, make_executor=make_executor)
    return session
