"""A .NET project that needs nothing but the SDK: it brings a tiny test framework in place of a NuGet package."""

import os

from support.targets import opted_in

PROJECT = {
    "nuget.config": "<configuration><packageSources><clear /></packageSources></configuration>",
    ".gitignore": "bin/\nobj/\n",
    # VSTest finds a framework by this ending of the assembly's name.
    "Shop.TestAdapter.csproj": """
<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
    <ImplicitUsings>enable</ImplicitUsings>
    <IsTestProject>true</IsTestProject>
    <GenerateDependencyFile>false</GenerateDependencyFile>
  </PropertyGroup>
  <ItemGroup>
    <Reference Include="$(MSBuildToolsPath)/Microsoft.VisualStudio.TestPlatform.ObjectModel.dll" Private="false" />
  </ItemGroup>
</Project>
""",
    "Framework.cs": """
using System.Reflection;
using Microsoft.VisualStudio.TestPlatform.ObjectModel;
using Microsoft.VisualStudio.TestPlatform.ObjectModel.Adapter;
using Microsoft.VisualStudio.TestPlatform.ObjectModel.Logging;

[FileExtension(".dll"), DefaultExecutorUri(Address), ExtensionUri(Address)]
public class Framework : ITestDiscoverer, ITestExecutor
{
    const string Address = "executor://tiny";
    public void DiscoverTests(IEnumerable<string> s, IDiscoveryContext c, IMessageLogger l, ITestCaseDiscoverySink k) {}
    public void RunTests(IEnumerable<TestCase> tests, IRunContext context, IFrameworkHandle handle) {}
    public void Cancel() {}

    public void RunTests(IEnumerable<string> sources, IRunContext context, IFrameworkHandle handle)
    {
        var filter = context.GetTestCaseFilter(["FullyQualifiedName"], _ => TestCaseProperties.FullyQualifiedName);
        foreach (var method in typeof(Shop.Tests).GetMethods(BindingFlags.Public | BindingFlags.Static))
        {
            var test = new TestCase("Shop.Tests." + method.Name, new Uri(Address), sources.First());
            if (filter?.MatchTestCase(test, _ => test.FullyQualifiedName) == false) continue;
            var result = new TestResult(test) { Outcome = TestOutcome.Passed };
            handle.RecordStart(test);
            try { method.Invoke(null, null); }
            catch (TargetInvocationException thrown)
            {
                result.Outcome = TestOutcome.Failed;
                result.ErrorMessage = thrown.InnerException.Message;
                result.ErrorStackTrace = thrown.InnerException.StackTrace;
            }
            handle.RecordResult(result);
            handle.RecordEnd(test, result.Outcome);
        }
    }
}
""",
}


def dotnet_env(home):
    root = opted_in("KAIZEN_TEST_DOTNET").resolve().parent
    return {
        "PATH": f"{root}:{os.environ['PATH']}",
        "DOTNET_ROOT": str(root),
        "DOTNET_CLI_HOME": str(home),
        "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
        "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
        "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
        "DOTNET_NOLOGO": "1",
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
    }
