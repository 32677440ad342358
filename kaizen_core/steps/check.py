"""`check`: loads and validates a suite, without the network or the agent."""

from pathlib import Path

from ..records.suite import Suite
from ..suite import load


def check(config: Path) -> Suite:
    suite = load(config)
    if suite.store.remote:
        from .sync import check_remote

        check_remote(suite.store.remote)
    if suite.variants:
        from ..experiment.variants import check_variant
        from . import start

        session = start.open_session(config)
        for name in suite.variants:
            check_variant(session, name)
    return suite
