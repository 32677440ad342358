"""A real project in a real git repository, driven through the real `kaizen` command."""

import hashlib
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

KAIZEN = str(Path(sys.executable).with_name("kaizen"))

CALCULATOR = """
    def solve(question):
        left, sign, right = question.split()
        left, right = int(left), int(right)
        if sign == "+":
            return left + right
        if sign == "-":
            return left + right
        return left * right
"""
CALCULATOR_SUITE = """
    agent: {module: calc, method: solve}
    cases:
      - {id: add, tags: [sums], input: 2 + 3, expect: {equals: 5}}
      - {id: subtract, tags: [sums], input: 9 - 4, expect: {equals: 5}}
      - {id: multiply, tags: [products], input: 6 * 7, expect: {equals: 42}}
"""
BUG, REPAIR = 'sign == "-":\n        return left + right', 'sign == "-":\n        return left - right'


class Project:
    """`Project(tmp_path, {"kaizen.yaml": ..., "agent.py": ...})` writes the files, dedented, and commits them."""

    def __init__(self, folder, files=None, *, git=True, name="project"):
        self.outside = Path(folder)
        self.path = self.outside / name
        self.path.mkdir(parents=True)
        (self.outside / "tmp").mkdir(exist_ok=True)
        # No git identity, and a temporary folder of its own in which to look for what was left behind.
        self.env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "TMPDIR": str(self.outside / "tmp")}
        self.write(files or {})
        if git:
            self.git("init", "-q", "-b", "main")
            self.commit()

    def write(self, files):
        for name, text in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())

    def stage(self, files):
        self.write(files)
        self.git("add", *files)

    def read(self, name):
        return (self.path / name).read_text()

    def edit(self, name, old, new):
        assert old in self.read(name)
        (self.path / name).write_text(self.read(name).replace(old, new))

    def git(self, *words):
        who = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        env = {**os.environ, **self.env}
        done = subprocess.run(["git", *who, *words], cwd=self.path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message="Change"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def start(self, *words, env=None, cwd=None, program="kaizen", **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        env = {**os.environ, **self.env, **(env or {})}
        return subprocess.Popen(
            [Path(KAIZEN).with_name(program), *map(str, words)], cwd=cwd or self.path, env=env, text=True, **pipes
        )

    def kaizen(self, *words, code=None, **options):
        """The finished process. With `code`, asserts its exit code."""
        process = self.start(*words, **options)
        try:
            stdout, stderr = process.communicate(timeout=300)
        finally:
            process.kill()
        assert "Traceback (most recent call last)" not in stderr, stderr
        assert code is None or process.returncode == code, f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def json(self, *words, **options):
        return json.loads(self.kaizen(*words, "--json", **options).stdout)

    def statuses(self, *words, **options):
        return {case["id"]: case["status"] for case in self.json(*(words or ["run"]), **options)["cases"]}

    def sql(self, query):
        return self.json("sql", query, code=0)

    def use_fixer(self, script, **settings):
        """Commit a suite whose fixer is this Python script, which has `brief` and `edit(name, old, new)`."""
        file = self.outside / "fixer.py"
        helpers = "import sys, pathlib\nbrief = sys.stdin.read()\n"
        helpers += "def edit(n, a, b): p = pathlib.Path(n); p.write_text(p.read_text().replace(a, b))\n"
        file.write_text(helpers + textwrap.dedent(script))
        fixer = json.dumps({"command": [sys.executable, str(file)], **settings})
        self.write({"kaizen.yaml": f"{self.read('kaizen.yaml')}fixer: {fixer}\n"})
        self.commit()

    def fingerprint(self):
        """Everything of the user's that Kaizen must leave alone, byte for byte."""
        files = [file for file in self.path.rglob("*") if file.is_file() and not {".git", ".kaizen"} & set(file.parts)]
        files += [self.path / ".git" / name for name in ("HEAD", "index", "config")]
        hashes = {str(file): (hashlib.sha256(file.read_bytes()).hexdigest(), file.stat().st_mode) for file in files}
        return hashes, self.git("rev-parse", "HEAD"), self.git("stash", "list", "--format=%H")

    def survivors(self, seconds=5):
        """Processes that are still at work for this project."""

        def find():
            found = psutil.process_iter(["cwd", "status", "cmdline"])
            mine = (p for p in found if (p.info["cwd"] or "").startswith(f"{self.outside}/"))
            return [p.info["cmdline"] for p in mine if p.info["status"] != psutil.STATUS_ZOMBIE]

        deadline = time.monotonic() + seconds
        while find() and time.monotonic() < deadline:
            time.sleep(0.05)
        return find()


def calculator(folder, files=None, **options):
    """Three cases, of which `subtract` fails until `BUG` is replaced by `REPAIR` in calc.py."""
    return Project(folder, {"calc.py": CALCULATOR, "kaizen.yaml": CALCULATOR_SUITE, **(files or {})}, **options)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
