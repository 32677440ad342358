import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]
OWN = {"kaizen_core", "kaizen_dashboards", "kaizen_flows"}
# prefect-dask and anthropic[vertex] are declared, and are how matching versions of these are installed.
BROUGHT_BY_AN_EXTRA = {"distributed", "google"}


def normalised(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_import_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {
        normalised(each)
        for group in (project["dependencies"], *project["optional-dependencies"].values())
        for each in group
    }
    imported = set()
    for file in (file for folder in ("kaizen_core", "flows", "dashboards") for file in (ROOT / folder).rglob("*.py")):
        if "child" not in file.parts:  # Those run in the user's environment.
            for node in ast.walk(ast.parse(file.read_text())):
                if isinstance(node, ast.Import):
                    imported |= {alias.name.partition(".")[0] for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    imported.add(node.module.partition(".")[0])
    providers = packages_distributions()
    third_party = imported - set(sys.stdlib_module_names) - OWN - BROUGHT_BY_AN_EXTRA
    assert [name for name in third_party if declared.isdisjoint(map(normalised, providers[name]))] == []
