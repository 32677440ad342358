"""The spending cap, on every command that runs trials."""

import pytest
from support.model_server import Say
from support.traffic import PYTHON, cases_of, cost_of, project_of, refund_for_ever, trials_of

AGENT = """
    import pathlib, providers

    def run(text):
        return providers.run("chat_by_urllib") if "loop" in pathlib.Path("prompt.md").read_text() else text
"""


def looping_project(folder, server, prompts):
    """A commit for each prompt. With `loop` in its prompt, the agent calls a tool for ever."""
    server.reset(refund_for_ever)
    cases = [{"id": f"c{n}", "input": f"c{n}", "expect": {"contains": "c" if n % 2 else "x"}} for n in range(12)]
    project = project_of(
        folder,
        server,
        cases,
        {"bot.py": AGENT, "loop.md": "loop on"},
        workers=2,
        agent=PYTHON | {"module": "bot", "method": "run"},
        prompts=["prompt.md"],
        variants={"other": {"files": {"prompt.md": "loop.md"}}},
        fixer={"command": ["sh", "-c", "echo ' Then loop.' >> prompt.md"]},
    )
    for prompt in prompts:
        project.write({"prompt.md": prompt})
        project.commit()
    return project


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "prompts"),
    [
        ("baseline", ["loop"]),
        ("compare HEAD~1 HEAD", ["loop", "loop more"]),
        ("evaluate --base HEAD~1", ["Echo.", "loop"]),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                ("run --repeats 3", ["loop"]),
                ("run --variant other", ["Echo."]),
                ("test-all --config kaizen.yaml", ["loop"]),
                ("compare HEAD~1 HEAD", ["Echo.", "loop"]),
                ("evaluate --no-worse --base HEAD~1", ["loop", "loop more"]),
                ("fix -y", ["loop"]),
                ("fix -y", ["Echo."]),
                ("optimize", ["loop"]),
                ("optimize", ["Echo."]),
                ("race", ["Echo."]),
                ("bisect c1 --good HEAD~2", ["Echo.", "loop", "loop more"]),
            ]
        ),
    ],
)
def test_an_agent_that_loops_is_stopped_at_the_cap(tmp_path, provider, command, prompts):
    project = looping_project(tmp_path, provider, prompts)
    done = project.kaizen(*command.split(), "--max-cost", 1)
    said = " ".join(f"{done.stdout} {done.stderr}".split())
    assert done.returncode == 3 and "spending cap" in said, said
    assert 10 <= len(provider.requests) <= 11
    [stored] = project.sql("SELECT sum(input_tokens) AS tokens FROM trials")
    assert stored["tokens"] == provider.tokens[0]
    assert project.sql("SELECT case_id FROM trials WHERE status = 'fail' AND cost > 0") == []
    assert not project.survivors()


@pytest.mark.slow
def test_resuming_runs_again_the_trials_that_the_cap_cut_short(tmp_path, provider):
    project = looping_project(tmp_path, provider, ["loop"])
    project.kaizen("run", "--max-cost", 1, code=3)
    provider.reset(lambda _: "Refunded.")
    assert set(project.statuses("run", "--resume").values()) == {"fail"} and len(provider.requests) == 12


@pytest.mark.parametrize(
    ("how", "advice"), [("chat_without_usage", "include_usage"), ("chat_by_alias", "model.prices")]
)
def test_a_cap_that_cannot_count_stops_after_one_request(tmp_path, provider, how, advice):
    provider.reset(refund_for_ever)
    project = project_of(tmp_path, provider, cases_of(PYTHON, [how]))
    assert advice in project.json("run", "--max-cost", 100, code=3)["stopped"]
    assert len(provider.requests) == 1


def test_a_price_in_the_suite_lets_it_count(tmp_path, provider):
    provider.reset(refund_for_ever)
    prices = {"house-model": {"input": 1, "output": 3}}
    project = project_of(tmp_path, provider, cases_of(PYTHON, ["chat_by_alias"]), model={"prices": prices})
    project.kaizen("run", "--max-cost", 1, code=3)
    assert len(provider.requests) == 4
    assert cost_of(trials_of(project)) == pytest.approx((provider.tokens[0] + 3 * provider.tokens[1]) / 1e6)


def test_an_agent_that_kaizen_cannot_see_may_report_its_own_usage(tmp_path, provider):
    answer = '{"output": "Done.", "usage": {"cost": 0.3}}'
    cases = cases_of({"command": ["echo", answer]}, "abcdefgh", {"equals": "Done."})
    result = project_of(tmp_path, provider, cases).json("run", "--max-cost", 1, code=3)
    assert [case["status"] for case in result["cases"]] == ["pass"] * 4


@pytest.mark.slow
def test_a_check_function_that_calls_a_model_is_capped_in_a_rescore(tmp_path, provider):
    check = "import providers\ndef asks(output): return providers.run('chat_by_urllib') == 'Done.'"
    cases = cases_of({"command": ["echo", "Done."]}, "abc", {"function": "check:asks"})
    project = project_of(tmp_path, provider, cases, {"check.py": check})
    project.kaizen("run", code=0)
    provider.reset(lambda request: refund_for_ever(request) if len(provider.requests) < 40 else Say("Enough."))
    project.kaizen("rescore", "--max-cost", 1, code=3)
    assert len(provider.requests) == 10


def test_a_cap_says_that_it_saw_nothing_of_a_program(tmp_path, provider):
    project = project_of(tmp_path, provider, cases_of({"command": ["echo", "Done."]}, "ab", {"equals": "Done."}))
    assert project.kaizen("run", "--max-cost", 1, code=0).stderr.count("The spending cap saw no") == 1
    assert "spending cap" not in project.kaizen("run", code=0).stderr
