import pytest
import yaml

from curfew.api.resources.policy import PolicySpec
from curfew.rules.spec.keys import MODEL_KEYS, offered_by
from curfew.rules.spec.limits import Policies, Rejection
from curfew.rules.spec.resolve import Laptop
from tests.support.manifests import from_secret, manifest, resolved

COST = {"budget": {"costUSD": 1}}
ANTHROPIC = {"name": "claude", "api": "Anthropic", "apiKey": from_secret("keys", "claude")}
BEDROCK = {"name": "aws", "api": "Bedrock", "url": "https://bedrock-runtime.eu-west-1.amazonaws.com"}
OPENAI_KEY = {"name": "OPENAI_API_KEY", "valueFrom": from_secret("mine", "key")}


def allowing(**allow):
    return Policies({"team": PolicySpec.model_validate({"allow": allow})})


def adopted(shell, policies=None, **spec):
    made = resolved(
        manifest(**spec), laptop=Laptop(offered_by(shell)), policies=policies or Policies(), is_command_given=True
    )
    return {provider.name: provider.url for provider in made.plan.providers[len(spec.get("modelProviders", ())) :]}


@pytest.mark.parametrize(
    ("spec", "policies"),
    [
        (COST, Policies()),
        ({"budget": {"tokens": 1000}}, Policies()),
        ({"modelProviders": [ANTHROPIC | {"models": ["claude-*"]}]}, Policies()),
        ({}, allowing(models=["gpt-*"])),
    ],
)
def test_under_each_limit_on_models_a_key_is_rejected_in_the_pod_and_adopted_from_the_shell(spec, policies):
    with pytest.raises(Rejection, match=r"containers\[0\].env\[0\]: OPENAI_API_KEY is a model key"):
        resolved(manifest(agent={"env": [OPENAI_KEY]}, **spec), policies=policies)
    assert adopted({"OPENAI_API_KEY": "k"}, policies, **spec) == {"openai": "https://api.openai.com/v1"}


def test_with_no_limit_on_models_the_agent_keeps_its_key():
    assert resolved(manifest(agent={"env": [OPENAI_KEY]})).plan.providers == []
    assert adopted({"OPENAI_API_KEY": "k"}) == {}


@pytest.mark.parametrize("variable", MODEL_KEYS)
def test_a_rejection_gives_lines_that_work(variable):
    with pytest.raises(Rejection) as rejection:
        resolved(manifest(agent={"env": [OPENAI_KEY | {"name": variable}]}, **COST))
    text = str(rejection.value)
    provider = yaml.safe_load(text[text.index("{") : text.rindex("}") + 1])
    [planned] = resolved(manifest(modelProviders=[provider], **COST)).plan.providers
    secret = planned.api_key or planned.headers["Authorization"]
    assert (secret.name, secret.key) == ("mine", "key")


@pytest.mark.parametrize(
    "spec",
    [
        {"agent": {"env": [{"name": "GROQ_API_KEY", "value": "hush"}]}},
        {"agent": {"env": [{"name": "LLM_KEY", "valueFrom": from_secret("mine", "GROQ_API_KEY")}]}},
        {"pod": {"initContainers": [{"name": "helper", "env": [{"name": "GROQ_API_KEY", "value": "hush"}]}]}},
    ],
)
def test_a_key_is_found_by_either_name_in_any_container_and_never_repeated(spec):
    with pytest.raises(Rejection, match="GROQ_API_KEY is a model key") as rejection:
        resolved(manifest(**spec, **COST))
    assert "hush" not in str(rejection.value)


def test_a_variable_that_gives_the_agent_no_key_is_let_be():
    values = {"ANTHROPIC_API_KEY": "replaced", "GROQ_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": "$(ANTHROPIC_API_KEY)"}
    env = [{"name": name, "value": value} for name, value in values.items()]
    assert resolved(manifest(agent={"env": env}, modelProviders=[ANTHROPIC], **COST)).plan.providers


def test_a_secret_of_the_gateways_env_cannot_be_the_agents_too():
    shared = {"name": "HTTPS_PROXY", "valueFrom": from_secret("proxy", "url")}
    with pytest.raises(Rejection, match="the Secret proxy holds the gateway's credentials"):
        resolved(manifest(agent={"env": [shared]}, gateway={"env": [shared]}))


@pytest.mark.parametrize(
    ("shell", "urls"),
    [
        ({"OPENAI_API_KEY": "k", "OPENAI_API_BASE": "http://llm.test/v1"}, {"openai": "http://llm.test/v1"}),
        ({"ANTHROPIC_AUTH_TOKEN": "k", "ANTHROPIC_API_KEY": "k"}, {"anthropic": "https://api.anthropic.com"}),
        (
            {
                "OPENAI_API_KEY": "k",
                "AZURE_OPENAI_API_KEY": "k",
                "AZURE_OPENAI_ENDPOINT": "https://a.openai.azure.com/",
            },
            {"openai": "https://api.openai.com/v1", "azure": "https://a.openai.azure.com/"},
        ),
        ({"GOOGLE_API_KEY": "k"}, {"gemini": "https://generativelanguage.googleapis.com"}),
        ({"GOOGLE_API_KEY": "k", "GOOGLE_GENAI_USE_VERTEXAI": "True"}, {"vertex": "https://aiplatform.googleapis.com"}),
        ({"AWS_BEARER_TOKEN_BEDROCK": "k", "AWS_REGION": "eu-west-1"}, {"bedrock": BEDROCK["url"]}),
        ({"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "llm.test"}, {}),
        ({"AZURE_OPENAI_API_KEY": "k", "AWS_BEARER_TOKEN_BEDROCK": "k", "GROQ_API_KEY": "k"}, {}),
        ({"OPENAI_API_KEY": " "}, {}),
    ],
)
def test_a_shells_key_goes_only_where_its_own_clients_would_send_it(shell, urls):
    assert adopted(shell, **COST) == urls


def test_the_shell_takes_no_calls_from_the_manifests_providers():
    shell = {"ANTHROPIC_API_KEY": "k"}
    assert adopted(shell, modelProviders=[ANTHROPIC], **COST) == {}
    assert adopted(shell, modelProviders=[BEDROCK], agent_field={"preset": "ClaudeCode"}, **COST) == {}


def test_a_provider_that_a_policy_forbids_is_left_out():
    policies = allowing(providerURLs=["https://api.anthropic.com"])
    assert list(adopted({"ANTHROPIC_API_KEY": "k", "OPENAI_API_KEY": "k"}, policies, **COST)) == ["anthropic"]
