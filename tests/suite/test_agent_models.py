from kaizen_core.suite import load


def test_the_models_of_every_agent_are_known_to_the_suite(tmp_path):
    (tmp_path / "kaizen.yaml").write_text("""
agent: {model: "openai:small"}
variants: {hosted: {agent: {model: "anthropic:large"}}}
cases:
  - {id: a, input: Hi, expect: {equals: Hi}}
  - {id: b, input: Hi, expect: {equals: Hi}, agent: {model: "ollama:other"}}
""")
    assert load(tmp_path / "kaizen.yaml").model.agent_models == ["openai:small", "ollama:other", "anthropic:large"]
