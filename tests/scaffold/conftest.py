from support.targets import harness_fixture  # noqa: F401
