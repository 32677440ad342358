"""Small projects, loaded as a user's would be."""

import yaml

from kaizen_core.policy.policy import Policy
from kaizen_core.suite import load

AGENT = {"module": "agent", "method": "run"}
CASE = {"id": "one", "input": "x", "expect": {"equals": "x"}}


def write_files(top, files):
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def policy_of(top, files=None, *, at=".", **keys):
    """`files` are from the top, and `keys` are those of the suite file in the folder `at`."""
    suite = yaml.safe_dump({"agent": AGENT, "cases": [CASE]} | keys)
    write_files(top, (files or {f"{at}/agent.py": "def run(x):\n    return x\n"}) | {f"{at}/kaizen.yaml": suite})
    return Policy(load(top / at / "kaizen.yaml"), top)
