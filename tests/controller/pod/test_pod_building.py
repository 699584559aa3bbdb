import json

import pytest
from botocore.configloader import load_config

from curfew.api.labels import GATEWAY_CONTAINER
from curfew.rules.spec.environment import PLACEHOLDER_KEY
from tests.controller.pods import built_pod, container, environment, expanded, pod_spec
from tests.support.manifests import from_secret

OPENAI = {"name": "openai", "api": "OpenAI", "apiKey": from_secret("keys", "OPENAI")}
FILES = {"name": "files", "stdio": {"command": ["serve"], "image": "node:22"}}
TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount"


def test_credentials_and_volumes_go_to_the_gateway_alone_and_no_token_does():
    spec = pod_spec(modelProviders=[OPENAI], toolServers=[FILES])
    holders = [
        one["name"]
        for one in spec["initContainers"] + spec["containers"]
        if "secret" in json.dumps(one).replace(TOKEN, "")
    ]
    assert holders == [GATEWAY_CONTAINER]
    assert "volumeMounts" not in container(spec, "agent")
    for ours in spec["initContainers"]:
        assert TOKEN in [mount["mountPath"] for mount in ours["volumeMounts"]]


@pytest.mark.parametrize(
    ("pod", "automount"),
    [
        ({}, False),
        ({"serviceAccountName": ""}, False),
        ({"automountServiceAccountToken": True}, True),
        ({"serviceAccountName": "planner"}, None),
        ({"serviceAccount": "planner"}, None),
        ({"serviceAccountName": "planner", "automountServiceAccountToken": False}, False),
    ],
)
def test_the_agent_gets_a_token_only_if_its_template_names_an_account_or_asks_for_one(pod, automount):
    assert pod_spec(pod=pod).get("automountServiceAccountToken") is automount


def test_under_a_limit_on_models_no_model_key_comes_through_env_from():
    brought = {"OPENAI_API_KEY": "real", "GROQ_API_KEY": "real", "GITHUB_TOKEN": "its own"}
    spec = {"agent": {"envFrom": [{"secretRef": {"name": "dotenv"}}]}, "modelProviders": [OPENAI]}
    limited = environment(container(pod_spec(budget={"costUSD": 1}, **spec), "agent"), brought)
    assert "real" not in limited.values() and limited["GITHUB_TOKEN"] == "its own"
    assert environment(container(pod_spec(**spec), "agent"), brought)["GROQ_API_KEY"] == "real"


def test_a_preset_is_told_of_the_base_url_that_curfew_replaced():
    agent = {"command": ["codex"], "env": [{"name": "OPENAI_BASE_URL", "value": "https://proxy.test"}]}
    env = environment(
        container(pod_spec(agent=agent, agent_field={"preset": "Codex"}, modelProviders=[OPENAI]), "agent")
    )
    assert env["CURFEW_REPLACED_OPENAI_BASE_URL"] == "https://proxy.test" != env["OPENAI_BASE_URL"]


def test_stdio_servers_start_before_the_gateway_and_the_templates_init_containers_after_it():
    spec = pod_spec(toolServers=[FILES], pod={"initContainers": [{"name": "fetch"}]})
    names = [one["name"] for one in spec["initContainers"]]
    assert names == ["curfew-pipes", "curfew-stdio-files", GATEWAY_CONTAINER, "fetch"]
    assert "CURFEW_MCP_FILES_URL" in environment(container(spec, "fetch"))


def test_long_server_names_give_containers_that_are_short_enough_and_differ():
    spec = pod_spec(toolServers=[FILES | {"name": "n" * 62 + last} for last in "ab"])
    names = [one["name"] for one in spec["initContainers"]]
    assert len(set(names)) == 4 and max(map(len, names)) == 63


def test_text_with_dollars_survives_the_kubelet():
    text = "$(HOME) costs $$5 or $"
    variables = [{"name": "TEXT", "value": text}]
    http = {"name": "crm", "http": {"url": "http://crm/mcp", "headers": variables}}
    stdio = {"name": "files", "stdio": {"command": [text], "image": "node:22", "env": variables}}
    spec = pod_spec(toolServers=[http, stdio], gateway={"env": variables})
    gateway, server = environment(container(spec, GATEWAY_CONTAINER)), container(spec, "curfew-stdio-files")
    assert json.loads(gateway["CURFEW_PLAN"])["servers"][0]["link"]["headers"] == {"TEXT": text}
    assert gateway["TEXT"] == environment(server)["TEXT"] == expanded(server["args"][0], {"HOME": "/"}) == text


def test_curfews_variables_override_the_agents_and_can_be_referred_to():
    own = [
        {"name": "OPENAI_BASE_URL", "value": "https://api.openai.com"},
        {"name": "URL", "value": "$(OPENAI_BASE_URL)"},
    ]
    env = environment(container(pod_spec(modelProviders=[OPENAI], agent={"env": own}), "agent"))
    assert env["URL"] == env["OPENAI_BASE_URL"] == "http://127.0.0.1:7471/models/openai/v1"


@pytest.mark.parametrize(
    ("agent", "elsewhere", "hosts"),
    [
        ({}, {}, "localhost,127.0.0.1"),
        ({"env": [{"name": "no_proxy", "value": ".corp"}]}, {}, ".corp,localhost,127.0.0.1"),
        ({"env": [{"name": "NO_PROXY", "value": "*"}]}, {}, "*"),
        ({"env": [{"name": "NO_PROXY", "valueFrom": {}}]}, {"NO_PROXY": ".corp"}, ".corp,localhost,127.0.0.1"),
        ({"envFrom": [{}]}, {"NO_PROXY": ".a", "no_proxy": ".b"}, ".a,.b,localhost,127.0.0.1"),
    ],
)
def test_localhost_is_spared_the_proxy_and_the_agents_own_hosts_are_kept(agent, elsewhere, hosts):
    env = environment(container(pod_spec(agent=agent), "agent"), elsewhere)
    assert env["NO_PROXY"] == env["no_proxy"] == hosts


def test_a_runs_gateway_settings_go_over_the_charts_but_not_over_the_plan():
    chart = {"resources": {"limits": {"cpu": "2"}}, "env": [{"name": name, "value": "chart"} for name in "AB"]}
    own = {
        "resources": {"limits": {"memory": "1Gi"}},
        "env": [{"name": n, "value": "run"} for n in ("B", "CURFEW_PLAN")],
    }
    gateway = container(pod_spec(chart, gateway=own), GATEWAY_CONTAINER)
    env = environment(gateway)
    assert gateway["resources"]["limits"] == {"cpu": "2", "memory": "1Gi"}
    assert (env["A"], env["B"], json.loads(env["CURFEW_PLAN"])["run"]) == ("chart", "run", "test")


def test_the_gateway_is_not_root_in_a_pod_that_is():
    spec = pod_spec(pod={"securityContext": {"runAsUser": 0}})
    assert container(spec, GATEWAY_CONTAINER)["securityContext"]["runAsUser"] > 0


def test_bedrocks_placeholders_never_displace_the_agents_own_identity(tmp_path):
    bedrock = {"name": "aws", "api": "Bedrock", "url": "https://bedrock-runtime.eu-west-1.amazonaws.com"}
    with_profile = pod_spec(modelProviders=[bedrock], agent={"env": [{"name": "AWS_PROFILE", "value": "work"}]})
    assert not {"AWS_ACCESS_KEY_ID", "AWS_REGION"} & environment(container(with_profile, "agent")).keys()

    pod = built_pod(modelProviders=[bedrock], agent={"envFrom": [{"secretRef": {"name": "s3"}}]})
    agent, own = container(pod["spec"], "agent"), {"AWS_ACCESS_KEY_ID": "own", "AWS_REGION": "ap-south-1"}
    env = environment(agent, own)
    assert own.items() <= env.items() and env["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"].endswith("/models/aws")
    [mount] = agent["volumeMounts"]
    [item] = next(one for one in pod["spec"]["volumes"] if one["name"] == mount["name"])["downwardAPI"]["items"]
    assert env["AWS_CONFIG_FILE"] == f"{mount['mountPath']}/{item['path']}"
    (tmp_path / "config").write_text(pod["metadata"]["annotations"][item["fieldRef"]["fieldPath"].split("'")[1]])
    profile = load_config(tmp_path / "config")["profiles"]["default"]
    assert (profile["region"], profile["aws_access_key_id"]) == ("eu-west-1", PLACEHOLDER_KEY)
