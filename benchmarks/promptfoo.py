"""Runs promptfoo configs through promptfoo and Kaizen against one scripted server, and compares every result.

    python benchmarks/promptfoo.py FOLDER --promptfoo node_modules/.bin/promptfoo

FOLDER holds one folder for each example, with a promptfooconfig.yaml. Each is run in a copy. The only edit points an
HTTP provider's address at the server. Examples' own code is run, so use only ones that you trust.
"""

import argparse
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from promptfoo_server import Server

from kaizen_core import api
from kaizen_core.promptfoo.values import output_text
from kaizen_core.records.errors import KaizenError
from kaizen_core.suite import load

CONFIG = "promptfooconfig.yaml"
_SWITCHES = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION", "REDTEAM_REMOTE_GENERATION")


class Result(NamedTuple):
    status: str
    output: str
    reason: str


Results = dict[tuple[int, int], Result]
"""By the number of the variant, and of the test."""


def environment(server: Server, home: Path) -> dict[str, str]:
    """With telemetry off, promptfoo still reports that it is off. So the server is also the proxy, and drops that."""
    return {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(home),
        "OPENAI_API_KEY": "scripted-server-key",
        "OPENAI_BASE_URL": f"{server.url}/v1",
        "ANTHROPIC_API_KEY": "scripted-server-key",
        "ANTHROPIC_BASE_URL": server.url,
        "OLLAMA_BASE_URL": server.url,
        "KAIZEN_JUDGE_MODEL": "openai:gpt-4.1",
        "HTTPS_PROXY": server.url,
        "HTTP_PROXY": server.url,
        "NO_PROXY": "127.0.0.1",
        **{f"PROMPTFOO_DISABLE_{name}": "1" for name in _SWITCHES},
    }


def phrases_of(folder: Path) -> list[str]:
    text = "\n".join(file.read_text() for file in sorted(folder.iterdir()) if file.suffix in (".yaml", ".csv"))
    found = re.findall(r"""contains[a-z-]*(?:,?\s+value)?: ?['"]?([^'"\n}]+)|includes\('(\w+)""", text)
    return sorted({"".join(parts) for parts in found})


def with_promptfoo(program: str, folder: Path) -> Results:
    output = folder.parent / "results.json"
    command = [program, "eval", "--no-cache", "--no-table", "--no-progress-bar", "--no-share", "-o", str(output)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if not output.exists():
        raise SystemExit(f"promptfoo cannot run {folder.name}:\n{done.stdout}{done.stderr}")
    return {
        (row["promptIdx"], row["testIdx"]): _result(row) for row in json.loads(output.read_text())["results"]["results"]
    }


def _result(row: dict[str, Any]) -> Result:
    status = "pass" if row["success"] else "fail" if row["failureReason"] == 1 else "error"
    return Result(status, output_text((row.get("response") or {}).get("output")), row.get("error") or "")


def with_kaizen(folder: Path) -> Results:
    suite = load(folder / CONFIG)
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Example"]):
        subprocess.run(
            ["git", "-c", "user.name=Example", "-c", "user.email=example@example.com", *words], cwd=folder, check=True
        )
    numbers = {case.id: number for number, case in enumerate(suite.cases)}
    results = {}
    for variant, name in enumerate(["default", *suite.variants]):
        run = api.run(folder / CONFIG, variant=name).run
        for trial in api.store(folder / CONFIG).trials(run.run_id):
            results[variant, numbers[trial.case_id]] = Result(
                trial.status, output_text(trial.trace.output), trial.reason
            )
    return results


def compare(example: Path, program: str, server: Server, totals: Counter[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = (Path(shutil.copytree(example, Path(scratch, tool, example.name))) for tool in ("a", "b"))
        for config in (ours / CONFIG, theirs / CONFIG):
            config.write_text(
                re.sub(r"""((?:id|url): ['"]?)https?://[^/\s'"]+""", rf"\g<1>{server.url}", config.read_text())
            )
        server.phrases = phrases_of(example)
        totals["examples"] += 1
        try:
            kaizen = with_kaizen(ours)
        except KaizenError as problem:
            print(f"{example.name}: refused. {str(problem).partition(': ')[2]}", flush=True)
            return
        promptfoo = with_promptfoo(program, theirs)
    counts: Counter[str] = Counter(loaded=1)
    for key in sorted(kaizen.keys() | promptfoo.keys()):
        a, b = kaizen.get(key), promptfoo.get(key)
        same = {"same status": a and b and a.status == b.status, "same output": a and b and a.output == b.output}
        counts.update(["results", b.status if b else "missing", *filter(same.get, same)])
        if not all(same.values()):
            print(f"  variant {key[0]}, test {key[1]}\n    Kaizen:    {a}\n    promptfoo: {b}")
    print(f"{example.name}: {dict(counts)}", flush=True)
    totals += counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--promptfoo", default="promptfoo", help="the program")
    parser.add_argument("--only", default="*", help="a glob of examples' names")
    arguments = parser.parse_args()
    program = shutil.which(arguments.promptfoo) or parser.error(f"there is no {arguments.promptfoo}")
    logging.getLogger("kaizen").setLevel(logging.ERROR)
    totals: Counter[str] = Counter()
    with Server() as server, tempfile.TemporaryDirectory() as home:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = environment(server, Path(home))
        os.environ.clear()  # So that no real key or address reaches either tool.
        os.environ.update(variables)
        for config in sorted(arguments.folder.glob(f"{arguments.only}/{CONFIG}")):
            compare(config.parent, str(Path(program).absolute()), server, totals)
        server.shutdown()
    print(f"In all: {dict(totals)}")
    sys.exit(totals["same status"] != totals["results"])


if __name__ == "__main__":
    main()
