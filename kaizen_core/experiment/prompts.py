"""The suite's prompt files, and their hash, which each trial records."""

import glob
import hashlib
import os

from ..records.agent import system_files
from ..records.suite import Suite


def prompt_files(suite: Suite, tracked_prompts: list[str]) -> list[str]:
    """Those that `prompts` names, or else any agent's `system` and the tracked files in the safe tier."""
    names: set[str] = set()
    if suite.prompts is None:
        own = {os.path.relpath(file, suite.root) for file in suite.files}
        names = {*tracked_prompts, *system_files(case.agent for case in suite.cases)} - own
    for pattern in suite.prompts or ([] if names else ["prompts/**"]):
        names.update(glob.glob(pattern, root_dir=suite.root, recursive=True))  # noqa: PTH207
    return [name for name in sorted(names) if (suite.root / name).is_file()]


def prompt_hash(suite: Suite, tracked_prompts: list[str]) -> str | None:
    files = prompt_files(suite, tracked_prompts)
    total = hashlib.sha256()
    for name in files:
        total.update(os.fsencode(name) + b"\0" + (suite.root / name).read_bytes() + b"\0")
    return total.hexdigest()[:16] if files else None
