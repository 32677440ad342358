"""A second run of `fix` on the same commit."""

import pytest
from support.project import Project

FILES = {
    ".gitignore": ".env\n",
    ".env": "MODEL=large\n",
    "prompts/system.md": "Be brief.\n",
    "agent.py": """
        import os

        def run(x):
            is_kind = "kind" in open("prompts/system.md").read()
            return is_kind if x == "one" else not (is_kind and os.environ["MODEL"] == "small")
    """,
    "kaizen.yaml": """
        agent: {module: agent, method: run}
        cases:
          - {id: one, input: one, expect: {equals: true}, deterministic: true}
          - {id: two, input: two, expect: {equals: true}, deterministic: true}
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "verdict", "regressed"),
    [
        ((".env", "large", "medium"), "fix", []),
        ((".env", "large", "small"), "trade", ["two"]),
        (("kaizen.yaml", '"command"', '"locked": ["prompts/"], "command"'), "rejected", []),
    ],
)
def test_a_patch_is_judged_again_under_new_conditions_without_asking_the_fixer(tmp_path, edit, verdict, regressed):
    project, calls = Project(tmp_path, FILES), tmp_path / "calls"
    project.use_fixer(
        f"edit('prompts/system.md', 'brief', 'kind'); open({str(calls)!r}, 'a').write('x')", max_retries=1
    )
    assert project.json("fix", code=0)["fixes"][0]["verdict"] == "fix"
    project.edit(*edit)
    result = project.json("fix")
    (fix,) = result["fixes"]
    assert (fix["verdict"], fix["regressed"]) == (verdict, regressed)
    assert len(result["attempts"]) == 1 and calls.read_text() == "x"
