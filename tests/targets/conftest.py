from support.targets import harness_fixture  # noqa: F401
from support.traffic import provider_fixture  # noqa: F401
