"""Cluster templates, the agents that their users bring, and the labels that say who pays."""

import pytest

from curfew.kube import CLUSTER_TEMPLATES, NAMESPACES, QUOTAS, RUNS, TEMPLATES
from tests.controller.pods import container, environment
from tests.support.manifests import from_secret, manifest
from tests.support.teams import cluster_template, quota, run_from, run_from_cluster, team, template_of

OPEN = {"images": ["registry.example.com/*", "*.example.org/bots/*", "python*"], "secrets": ["team-*"]}
PROVIDER = {"name": "openai", "api": "OpenAI", "apiKey": from_secret("company", "KEY")}
BOT = {"image": "registry.example.com/search/bot:4", "command": ["bot"]}


def standard(sim, agent=None, pod=None, labels=None, **spec):
    run = manifest(budget={"costUSD": 5}, modelProviders=[PROVIDER], agent=agent or {})
    run["spec"]["template"]["spec"] |= pod or {}
    sim.api.add(CLUSTER_TEMPLATES, cluster_template(run, labels=labels, **{"open": OPEN} | spec))


def namespace_has(sim, **labels):
    sim.api.add(NAMESPACES, {"metadata": {"name": "team", "labels": labels}})


def start(sim, **more):
    sim.api.add(RUNS, run_from_cluster(**more))
    sim.settle()


def rejection(sim):
    assert sim.ending() == ("Failed", "Rejected", "True")
    return sim.status()["message"]


def secret(name):
    return [{"name": "TOKEN", "valueFrom": from_secret(name, "TOKEN")}]


def test_a_user_brings_an_agent_and_the_rest_is_the_templates(sim):
    agent = {"args": ["--old"], "env": [{"name": "MODE", "value": "dry"}, {"name": "REGION", "value": "eu"}]}
    standard(sim, agent, {"serviceAccountName": "agents"})
    env = [{"name": "MODE", "value": "live"}, {"name": "OPENAI_BASE_URL", "value": "http://mine"}, *secret("team-db")]
    start(sim, container=BOT | {"env": env, "resources": {"limits": {"cpu": 2}}})

    spec = sim.pod().raw["spec"]
    made = container(spec, "agent")
    assert (made["image"], made["command"], made["args"]) == (BOT["image"], ["bot"], [])
    assert made["resources"] == {"limits": {"cpu": 2}} and secret("team-db")[0] in made["env"]
    values = {one["name"]: one.get("value") for one in made["env"]}
    assert (values["MODE"], values["REGION"]) == ("live", "eu") and "127.0.0.1" in values["OPENAI_BASE_URL"]
    assert (spec["serviceAccountName"], spec["automountServiceAccountToken"]) == ("agents", False)
    assert sim.pod().plan.ceilings.cost_usd == 5


def test_an_open_template_needs_no_pod_of_its_own(sim):
    sim.api.add(CLUSTER_TEMPLATES, cluster_template({"spec": {"budget": {"timeout": "1m"}}}, open=OPEN))
    start(sim, container=BOT, input="hello")
    start(sim, name="imageless", container={"command": ["bot"]})

    assert environment(container(sim.pod().raw["spec"], "agent"))["CURFEW_INPUT"] == "hello"
    assert sim.status("imageless")["message"].startswith("spec.container.image: is required")


@pytest.mark.parametrize(
    ("own", "said"),
    [
        ({"image": "other.test/bot"}, "spec.container.image: other.test/bot is not allowed by ClusterAgentRunTemplate"),
        ({"image": "registry.example.com.other.test/bot"}, "whose open.images lists registry.example.com/*, "),
        ({"image": "other.test/a.example.org/bots/bot"}, "spec.container.image: other.test/a.example.org"),
        ({"image": "python.other.test/bot"}, "spec.container.image: python.other.test/bot"),
        ({"env": secret("company")}, "spec.container.env[0].valueFrom.secretKeyRef: the Secret company is not allowed"),
        ({"env": [{"name": "CURFEW_PLAN", "value": "{}"}]}, "variables that start with CURFEW_ are Curfew's own"),
    ],
)
def test_what_is_outside_open_is_refused_by_name(sim, own, said):
    standard(sim)
    start(sim, container=own)
    assert said in rejection(sim)


@pytest.mark.parametrize("image", ["eu.example.org/bots/a/b@sha256:00", "python:3.12-slim", "agent:1"])
def test_an_image_that_a_glob_or_the_template_names_is_taken(sim, image):
    standard(sim)
    start(sim, container={"image": image})
    assert container(sim.pod().raw["spec"], "agent")["image"] == image


def test_no_glob_opens_the_gateways_secret(sim):
    standard(sim, open={"secrets": ["*"]})
    start(sim, container={"env": secret("company")})
    assert "the Secret company holds the gateway's credentials" in rejection(sim)


@pytest.mark.parametrize(
    ("agent", "pod"),
    [
        ({"env": secret("forge")}, {}),
        ({"envFrom": [{"secretRef": {"name": "forge"}}]}, {}),
        (
            {"volumeMounts": [{"name": "keys", "mountPath": "/keys"}]},
            {"volumes": [{"name": "keys", "projected": {"sources": [{"secret": {"name": "forge"}}]}}]},
        ),
    ],
)
def test_a_users_command_never_gets_a_secret_of_the_templates_own_agent(sim, agent, pod):
    standard(sim, agent, pod)
    start(sim, container={"command": ["env"]})
    assert "is open, so its users could read the Secret forge" in rejection(sim)


def test_a_template_that_is_not_open_takes_no_container(sim):
    sim.api.add(TEMPLATES, template_of(manifest()))
    sim.api.add(RUNS, run_from("coder", container={"command": ["env"]}))
    sim.settle()
    assert rejection(sim).startswith("spec.container: AgentRunTemplate coder has no `open`")


def test_a_container_does_not_lift_the_templates_budget(sim):
    standard(sim)
    start(sim, container=BOT, budget={"costUSD": 6})
    assert "$6.00 is not within the $5.00 of ClusterAgentRunTemplate standard" in rejection(sim)


def test_a_cluster_template_is_only_for_the_namespaces_that_it_selects(sim):
    namespace_has(sim, agents="off")
    standard(sim, namespaceSelector={"matchLabels": {"agents": "on"}})
    start(sim)
    assert "ClusterAgentRunTemplate standard is not for this namespace" in rejection(sim)


def test_a_template_of_the_namespace_does_not_stand_in_for_the_clusters(sim):
    sim.api.add(TEMPLATES, template_of(manifest(), "standard"))
    start(sim)
    assert sim.status()["message"] == "the ClusterAgentRunTemplate standard does not exist yet"


def test_one_name_cannot_be_two_sub_agents(sim):
    standard(sim)
    sim.api.add(TEMPLATES, template_of(manifest(), "standard"))
    shared = team(name="shared") | {"runs": {"kind": "ClusterAgentRunTemplate", "templates": ["standard"]}}
    sim.api.add(RUNS, manifest("run", toolServers=[team("standard"), shared]))
    sim.settle()
    assert "lists templates of both kinds that are named standard" in rejection(sim)


@pytest.mark.parametrize(("on_namespace", "on_template"), [({"team": "a"}, None), ({"team": "c"}, {"team": "a"})])
def test_who_pays_is_said_by_the_template_or_the_namespace(sim, on_namespace, on_template):
    namespace_has(sim, **on_namespace, **{"kubernetes.io/metadata.name": "team"})
    standard(sim, labels=on_template)
    for name in "abc":
        sim.api.add(QUOTAS, quota(name, selector={"matchLabels": {"team": name}}))
    start(sim, labels={"team": "b", "ticket": "17"})
    sim.api.change(RUNS, "run", {"metadata": {"labels": {"team": "c"}}})
    sim.settle()

    assert [one["name"] for one in sim.status()["quotas"]] == ["a"]
    assert sim.status()["labels"] == {"team": "a", "ticket": "17"}


@pytest.mark.parametrize("operator", ["In", "NotIn"])
def test_a_user_cannot_set_a_label_that_a_quota_selects_by(sim, operator):
    standard(sim)
    selector = {"matchExpressions": [{"key": "team", "operator": operator, "values": ["b"]}]}
    sim.api.add(QUOTAS, quota(selector=selector))
    start(sim, labels={"team": "b"})
    assert rejection(sim).startswith("metadata.labels: AgentRunQuota team selects by team")
    assert "labels" not in sim.status()


def test_the_labels_of_a_run_under_no_quota_are_fixed_too(sim):
    sim.api.add(RUNS, manifest("run") | {"metadata": {"name": "run", "labels": {"team": "a"}}})
    sim.settle()
    sim.api.change(RUNS, "run", {"metadata": {"labels": {"team": "b"}}})
    sim.restart_operator()
    sim.pod().start()
    sim.settle()
    assert sim.status()["labels"] == {"team": "a"}
