from support.targets import bench_fixture  # noqa: F401
