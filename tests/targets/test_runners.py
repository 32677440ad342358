def test_an_adapter_is_one_small_class(harness):
    adapter = """
        from kaizen_core.records.trial import Trace
        from kaizen_core.targets.runners import Runner

        class Tap(Runner):
            def read(self, scratch, output):
                lines = (line.partition(" - ") for line in output.splitlines() if " - " in line)
                return {name: Trace(fault=None if verdict.startswith("ok") else verdict) for verdict, _, name in lines}
    """
    harness.write({"tap_adapter.py": adapter})
    trace = harness.run(command=["printf", "ok 1 - a\nnot ok 2 - b\n"], adapter={"name": "tap_adapter:Tap"})
    assert {name: test.fault for name, test in trace.tests.items()} == {"a": None, "b": "not ok 2"}


def test_another_command_is_one_case(harness):
    for name in ("pytest", "dotnet"):
        assert harness.run(command=["true"], adapter={"name": name}).tests is None
        failed = harness.run(command=["sh", "-c", "echo 'a.c:3:1: error: no'; exit 1"], adapter={"name": name})
        assert (failed.tests, failed.fault) == (None, "a.c:3: error: no")
