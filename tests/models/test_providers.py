import pytest
from support.model_server import KEY

from kaizen_core.models import connect
from kaizen_core.models.prices import usage_of
from kaizen_core.models.providers import choose, locate
from kaizen_core.records.errors import KaizenError
from kaizen_core.records.suite import Models


@pytest.mark.parametrize(
    ("env", "provider", "api"),
    [
        ({"ANTHROPIC_API_KEY": "k", "OPENAI_API_KEY": "k"}, "anthropic", "messages"),
        ({"ANTHROPIC_API_KEY": "", "OPENAI_API_KEY": "k"}, "openai", "responses"),
        ({"GOOGLE_API_KEY": "k"}, "google", "chat"),
    ],
)
@pytest.mark.parametrize("role", ["judge", "fixer"])
def test_the_provider_whose_key_is_set_is_used_and_its_defaults_have_prices(env, provider, api, role):
    endpoint = locate(*choose(role, Models(), env), Models(), env)
    assert (endpoint.provider, endpoint.api) == (provider, api)
    assert usage_of(endpoint.model, {"input_tokens": 10}).cost > 0


def test_a_hosted_key_is_not_sent_to_the_address_of_a_local_model():
    settings = Models("openai:local", "anthropic:claude-sonnet-5-6", base_url="http://127.0.0.1:1/v1")
    addresses = [connect(role, settings, {"ANTHROPIC_API_KEY": KEY}).address for role in ("judge", "fixer")]
    assert addresses == [settings.base_url, "https://api.anthropic.com"]


def test_the_address_of_a_local_agent_is_not_taken_for_a_hosted_judges():
    settings = Models("anthropic:claude-haiku-5-5", base_url="http://127.0.0.1:1/v1", agent_models=["openai:local"])
    assert connect("judge", settings, {"ANTHROPIC_API_KEY": KEY}).address == "https://api.anthropic.com"


def test_with_a_local_agent_and_no_other_model_the_agents_is_used():
    settings = Models(base_url="http://127.0.0.1:1/v1", agent_models=["openai:local"])
    assert connect("fixer", settings, {}).name == "openai:local"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (Models(), "ANTHROPIC_API_KEY, OPENAI_API_KEY or GOOGLE_API_KEY"),
        (Models("openai:gpt-5"), "Set OPENAI_API_KEY"),
        (Models("antropic:claude"), "neither a provider"),
        (Models("openai:"), "names no model"),
        (Models("azure:mine"), "model.azure.endpoint"),
        (Models("openai:mine", base_url="localhost:8080"), "http"),
        (Models(base_url="http://127.0.0.1:1"), "no model"),
    ],
)
def test_set_up_faults_name_the_remedy(settings, message):
    with pytest.raises(KaizenError, match=message):
        connect("judge", settings, {})
