from support.project import Project, calculator

SUITE = """
    agent: {module: digits, method: total}
    cases:
      - {id: none, input: 0, expect: {equals: 0}}
      - {id: several, input: 345, expect: {equals: 12}}
      - {id: more, input: 9081, expect: {equals: 18}}
"""
# Several edits of this loop never end.
DIGITS = b"""\
def total(n):
    found = 0
    while n > 0:
        found += n % 9
        n //= 10
    return found
""".replace(b"\n", b"\r\n")


def test_it_survives_endless_loops_and_keeps_line_endings(tmp_path):
    project = Project(tmp_path, {"kaizen.yaml": SUITE, "digits.py": DIGITS})
    [outcome] = project.json("fix", "--fixer", "mutate", code=0)["fixes"]
    project.git("switch", outcome["branch"])
    assert (project.path / "digits.py").read_bytes() == DIGITS.replace(b"% 9", b"% 10")


def test_it_stops_at_its_budget_and_says_so(tmp_path):
    project = calculator(tmp_path)
    project.edit("kaizen.yaml", "9 - 4, expect: {equals: 5}", "9 - 4, expect: {equals: five}")
    project.write({"kaizen.yaml": project.read("kaizen.yaml") + "fixer: {max_mutants: 3}\n"})
    project.commit()
    [outcome] = project.json("fix", "--fixer", "mutate", code=1)["fixes"]
    assert "It tried 3 of" in outcome["reason"] and "budget of 3 edits" in outcome["reason"]


def test_it_skips_an_edit_that_breaks_a_passing_case(tmp_path):
    suite = """
        agent: {module: ship, method: is_free}
        cases:
          - {id: at-the-limit, input: 50, expect: {equals: true}}
          - {id: large, input: 80, expect: {equals: true}}
          - {id: small, input: 49, expect: {equals: false}}
    """
    project = Project(tmp_path, {"kaizen.yaml": suite, "ship.py": "def is_free(total):\n    return total >= 51\n"})
    [outcome] = project.json("fix", "--fixer", "mutate", code=0)["fixes"]
    assert (outcome["verdict"], outcome["attempt"]) == ("fix", 1) and "total >= 50" in outcome["diff"]


def test_blind_edits_get_no_secret_and_a_case_that_needs_one_does_not_veto_them(tmp_path):
    (seen := tmp_path / "seen").touch()
    code = f"""
        import os

        def run(a, b):
            if a == "key":
                return "SHOP_API_KEY" in os.environ
            with open({str(seen)!r}, "a") as log:
                print(a + b, os.environ.get("SHOP_API_KEY"), file=log)
            return a + b
    """
    suite = """
        agent: {module: shop, method: run}
        gate: {shared: [../seen]}
        cases:
          - {id: subtract, args: [9, 4], expect: {equals: 5}}
          - {id: keyed, args: [key, 0], expect: {equals: true}}
    """
    project = Project(tmp_path, {"kaizen.yaml": suite, "shop.py": code})
    [outcome] = project.json("fix", "--fixer", "mutate", env={"SHOP_API_KEY": "not-for-mutants"})["fixes"]
    assert "+    return a - b" in outcome["diff"]
    assert {line for line in seen.read_text().splitlines() if "not-for-mutants" in line} == {"13 not-for-mutants"}
    assert "5 None" in seen.read_text()
