"""Decides whether what goes to the forge may quote the cases."""

from collections.abc import Iterator
from typing import Any

import msgspec

from .. import forge
from ..experiment.session import Session
from ..report.disclosure import FULL, Disclosure


def disclosure_for(session: Session, run_id: str | None, repo: str | None = None) -> Disclosure:
    """Cases are quoted only with `gate.publish_cases`, or where the forge says that the repository is private.

    `run_id` is the run whose trials the text is about, if there is one.
    """
    if session.suite.gate.publish_cases or forge.is_private(session.checkout.top, session.env, repo):
        return FULL
    cases = session.suite.cases
    labels = {label for case in cases for label in (case.id, *case.tags)}
    inputs = {text for case in cases for text in _texts(msgspec.to_builtins(case.given))}
    reasons = {trial.reason for trial in session.store.trials(run_id)} if run_id else set()
    return Disclosure(quotes_cases=False, withheld=(inputs | reasons) - labels)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
