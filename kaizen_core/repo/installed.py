"""Lends a checkout's installed packages to a worktree, in such a way that nothing done there changes them."""

import re
import shutil
from pathlib import Path

NAMES = (".venv", "venv", "node_modules")

_LONGEST_SCRIPT = 100_000


def lend(source: Path, target: Path, start_up: Path) -> None:
    """`start_up` is a folder whose `sitecustomize` a lent Python must run, whatever its PYTHONPATH."""
    if source.name == "node_modules":
        _lend_node_modules(source, target)
    elif (source / "pyvenv.cfg").is_file():
        _lend_venv(source, target, start_up)
    else:
        target.symlink_to(source)


def _lend_venv(source: Path, target: Path, start_up: Path) -> None:
    """An empty environment that also reads the user's. Through a link, `uv sync` would point theirs at the worktree."""
    (target / "bin").mkdir(parents=True)
    shutil.copyfile(source / "pyvenv.cfg", target / "pyvenv.cfg")
    for entry in source.iterdir():
        if entry.name not in ("bin", "lib", "lib64", "pyvenv.cfg", ".lock"):
            (target / entry.name).symlink_to(entry)
    for program in (source / "bin").iterdir():
        _lend_program(program, target / "bin" / program.name)
    for packages in source.glob("lib/*/site-packages"):
        own = target / packages.relative_to(source)
        own.mkdir(parents=True)
        line = f"import site, sys; sys.path.insert(0, {str(start_up)!a}); site.addsitedir({str(packages)!a})\n"
        (own / "kaizen.pth").write_text(line)
    (target / "lib64").symlink_to("lib")


def _lend_program(source: Path, target: Path) -> None:
    """Scripts name their environment, in their first line or as the one to activate."""
    small = source.is_file() and not source.name.startswith("python") and source.stat().st_size < _LONGEST_SCRIPT
    text = source.read_bytes() if small else b""
    if not text.startswith(b"#!") and not source.name.startswith("activate"):
        target.symlink_to(source)
        return
    home = bytes(target.parents[1])
    text = re.sub(rb"\A#!/\S+/bin/python\S*", lambda _: b"#!%b/bin/python" % home, text)
    target.write_bytes(text.replace(bytes(source.parents[1]), home))
    shutil.copymode(source, target)


def _lend_node_modules(source: Path, target: Path) -> None:
    """Package by package, since a workspace's own are relative links that must stay in this tree."""
    target.mkdir()
    for entry in source.iterdir():
        if entry.is_symlink():
            (target / entry.name).symlink_to(entry.readlink())
        elif entry.name.startswith("@"):
            _lend_node_modules(entry, target / entry.name)
        elif entry.name not in (".cache", ".vite"):
            (target / entry.name).symlink_to(entry)
