import pytest
from pydantic import ValidationError

from curfew.api.labels import GATEWAY_CONTAINER
from curfew.rules.spec.limits import Rejection
from tests.controller.pods import container, environment, pod_spec
from tests.rules.spec.test_limits import resolve
from tests.support.manifests import plan

PRESET = {"preset": "ClaudeCode"}


@pytest.mark.parametrize("field", [{"timeout": "1m"}, {"idleTimeout": "1m"}, {"tools": [{"name": "Bash"}]}], ids=str)
def test_a_field_that_needs_a_preset_is_refused_without_one(field):
    with pytest.raises(ValidationError, match="needs a preset"):
        plan(agent_field=field)


def test_a_policys_maximum_binds_built_in_tools_and_its_default_does_not():
    def timeouts(agent, policy):
        limits = resolve({"budget": {"timeout": "1h"}, "agent": PRESET | agent}, policy)
        return [str(one.total) for one in limits.timeouts.values()]

    bash = {"tools": [{"name": "Bash", "timeout": "20m"}, {"name": "Read"}]}
    assert timeouts(bash, {"default": {"toolTimeout": "1m"}}) == ["none", "20m", "none"]
    assert timeouts(bash, {"max": {"toolTimeout": "30m"}}) == ["30m", "20m", "30m"]
    with pytest.raises(Rejection, match=r"spec.agent.tools\[0\].timeout: 20m is over the maximum of 5m"):
        timeouts(bash, {"max": {"toolTimeout": "5m"}})


def test_policy_sets_the_limits_on_loops_and_idleness():
    policy = {"default": {"budget": {"timeout": "1h", "maxRepeats": 5}}, "max": {"budget": {"idleTimeout": "10m"}}}
    budget = resolve({}, policy).budget
    assert (budget.max_repeats, budget.idle_timeout) == (5, 600)


def test_only_a_preset_lowers_the_output_cap_and_only_where_none_is_written():
    providers = [{"name": "a", "api": "Anthropic"}, {"name": "b", "api": "OpenAI", "maxOutputTokens": 64_000}]
    for agent, caps in (PRESET, [32_000, 64_000]), ({}, [None, 64_000]):
        assert [one.max_output_tokens for one in plan(agent_field=agent, modelProviders=providers).providers] == caps


def test_a_preset_starts_the_agents_command_from_a_volume_that_only_the_gateway_writes():
    spec = pod_spec(agent_field=PRESET, agent={"command": ["claude"], "args": ["-p"]})
    agent, gateway = container(spec, "agent"), container(spec, GATEWAY_CONTAINER)
    [mount] = agent["volumeMounts"]
    assert mount["readOnly"] and mount | {"readOnly": False} in gateway["volumeMounts"]
    assert [*agent["command"], *agent["args"]] == ["bash", "-p", f"{mount['mountPath']}/launch", "claude", "-p"]
    with pytest.raises(Rejection, match="command: is needed with a preset"):
        pod_spec(agent_field=PRESET)


def test_the_agents_own_region_wins_and_its_own_endpoint_does_not():
    own = [{"name": name, "value": "own"} for name in ("AWS_REGION", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME")]
    bedrock = {"name": "aws", "api": "Bedrock", "url": "https://bedrock-runtime.eu-west-1.amazonaws.com"}
    env = environment(container(pod_spec(modelProviders=[bedrock], agent={"env": own}), "agent"))
    assert (env["AWS_REGION"], env["AWS_DEFAULT_REGION"]) == ("own", "eu-west-1")
    assert env["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"].endswith("/models/aws")
