"""The package as users get it, away from this checkout."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.project import Project

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


@pytest.mark.slow
@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_installed_package_runs_the_demo(tmp_path, form):
    source = Project(tmp_path, git=False, name="source")
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    names = listed.split("\0")[:-1]
    source.write({name: (ROOT / name).read_bytes() for name in names})
    source.git("init", "-q")
    source.commit()
    package = f"git+{source.path.as_uri()}"
    if form == "wheel":
        subprocess.run([UV, "build", "--quiet", "--wheel", "-o", tmp_path], cwd=source.path, check=True)
        package = next(tmp_path.glob("*.whl"))
        renamed = [name if name.startswith("kaizen_core/") else f"kaizen_{name}" for name in names]
        shipped = {name for name in renamed if name.split("/")[0][7:] in ("core", "dashboards", "examples", "flows")}
        assert shipped - set(zipfile.ZipFile(package).namelist()) == set()
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, tmp_path / "env"], check=True)
    install = [UV, "pip", "install", "--quiet", "--python", tmp_path / "env", "-c", ROOT / "requirements.lock", package]
    subprocess.run(install, check=True)
    shutil.rmtree(source.path)
    demo = [tmp_path / "env/bin/kaizen", "demo", "--json", "--dir", tmp_path / "demo"]
    done = subprocess.run(demo, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["fixes"][0]["verdict"] == "fix"
