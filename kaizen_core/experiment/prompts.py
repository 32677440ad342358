"""The hash of the prompt files, which each trial records."""

import glob
import hashlib
import os

from ..records.suite import Suite


def prompt_hash(suite: Suite, tracked_prompts: list[str]) -> str | None:
    """Of the files that `prompts` names, or else of the tracked files in the safe tier."""
    root = suite.root
    own = {os.path.relpath(file, suite.root) for file in suite.files}
    names = set(tracked_prompts) - own if suite.prompts is None else set()
    for pattern in suite.prompts or ([] if names else ["prompts/**"]):
        names.update(glob.glob(pattern, root_dir=root, recursive=True))  # noqa: PTH207
    files = [name for name in sorted(names) if (root / name).is_file()]
    total = hashlib.sha256()
    for name in files:
        total.update(os.fsencode(name) + b"\0" + (root / name).read_bytes() + b"\0")
    return total.hexdigest()[:16] if files else None
