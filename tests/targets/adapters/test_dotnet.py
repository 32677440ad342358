import pytest
from support.dotnet import PROJECT, dotnet_env

from kaizen_core.records.protocols import Workspace
from kaizen_core.targets.adapters.dotnet import Dotnet
from kaizen_core.targets.process import Processes

TESTS = """
namespace Shop;
public static class Tests
{
    public static void Adds() {}
    public static void Fails() { throw new Exception("2 is not 3"); }
    public static void Hangs() { Thread.Sleep(-1); }
    public static void HangsNot() {}
    public static void Crashes() { Environment.Exit(3); }
    public static void Last() {}
}
"""


def test_a_selection_joins_the_users_filter(tmp_path):
    adapter = Dotnet(Workspace(tmp_path, tmp_path, {}, "python"), Processes({}))
    argv = ["dotnet", "test", "--filter", "Category=Fast", "--results-directory=out", "--", "A.B=1"]
    assert adapter.command(argv, ["Shop.Even(i: 2)", "Shop.Even(i: 3)", "Shop.Odd (Shown name)"], tmp_path) == [
        *("dotnet", "test", "--filter", "(Category=Fast)&(FullyQualifiedName~Shop.Even|FullyQualifiedName~Shop.Odd)"),
        *("--logger", "trx", "--results-directory", str(tmp_path), "--", "A.B=1"),
    ]


@pytest.mark.optin
def test_the_real_sdk(harness, tmp_path):
    def run(**fields):
        return harness.run(5, command=["dotnet", "test"], adapter={"name": "dotnet"}, **fields)

    harness.env |= dotnet_env(tmp_path)
    harness.write(PROJECT | {"Tests.cs": TESTS})
    trace = run()
    assert trace.fault is None
    assert {name.removeprefix("Shop.Tests."): test.fault for name, test in trace.tests.items()} == {
        "Adds": None,
        "Fails": "Tests.cs:5: 2 is not 3",
        "Hangs": "The test timed out after 5 s.",
        "HangsNot": None,
        "Crashes": "The test crashed the test host.",
        "Last": None,
    }
    chosen = run(tests=["Shop.Tests.Last", "Shop.Tests.Removed"])
    assert (list(chosen.tests), chosen.fault) == (["Shop.Tests.Last"], None)
    crashed = run(tests=["Shop.Tests.Crashes"])
    assert (list(crashed.tests), crashed.fault) == (["Shop.Tests.Crashes"], None)
    harness.write({"Tests.cs": TESTS.replace("Exit(3);", "Exit(3)")})
    assert run().fault == "Tests.cs:8: error CS1002: ; expected"
    assert not (harness.root / "TestResults").exists()
