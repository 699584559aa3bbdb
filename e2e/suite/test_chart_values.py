"""What the chart makes of its values."""

import io
import json
import shutil

import pytest
import yaml

from curfew.controller.config import read_config
from e2e.clusters.api import Refused
from e2e.clusters.operator import CHART

IMAGE = {"repository": "example.com/curfew"}


@pytest.fixture
def render(cluster):
    def objects(**values):
        text = cluster.helm("template", "curfew", str(CHART), "--values=-", stdin=json.dumps({"image": IMAGE} | values))
        return [item for item in yaml.load_all(text, yaml.CSafeLoader) if item]

    return objects


def one(objects, kind):
    (found,) = (item for item in objects if item["kind"] == kind)
    return found


def test_it_passes_helms_strict_lint(cluster):
    assert "0 chart(s) failed" in cluster.helm("lint", "--strict", str(CHART), "--set=image.repository=curfew")


def test_with_no_image_it_says_what_to_do(render):
    with pytest.raises(Refused, match=r"No image is set.*--set image\.repository"):
        render(image={})


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicaCount": 2}, "replicaCount"),
        ({"gateway": {"resource": {}}}, "resource"),
        ({"namespaces": "agents"}, "/namespaces"),
        ({"policy": {"max": {"budget": {"timeout": "1d"}}}}, "/policy/max/budget/timeout"),
        ({"policy": {"default": {"budget": {"costUsd": 5}}}}, "costUsd"),
        ({"gateway": {"caBundle": {"configMapKeyRef": {"name": "ca"}}}}, "key"),
    ],
)
def test_a_mistaken_value_is_refused_by_name(render, values, named):
    with pytest.raises(Refused, match=f"(?s)schema.*{named}"):
        render(**values)


def test_placement_and_a_digest_reach_the_operators_pod(render):
    placement = {
        "imagePullSecrets": [{"name": "registry"}],
        "priorityClassName": "system-cluster-critical",
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
    }
    digest = "sha256:" + "0" * 64

    pod = one(render(image=IMAGE | {"digest": digest}, **placement), "Deployment")["spec"]["template"]["spec"]

    assert placement.items() <= pod.items()
    assert pod["containers"][0]["image"] == f"example.com/curfew@{digest}"


def settings(objects):
    """As the operator reads them."""
    file = io.BytesIO(
        one(objects, "Deployment")["spec"]["template"]["metadata"]["annotations"]["curfew.dev/config"].encode()
    )
    file.name = "config.yaml"
    return read_config(file)


def test_large_limits_stay_whole_numbers(render):
    assert settings(render(policy={"max": {"budget": {"tokens": 50_000_000}}})).policy.max.budget.tokens == 50_000_000


def test_dollars_can_be_set_on_the_command_line(cluster):
    price = "prices[0].model=ours,prices[0].inputUSDPerMillionTokens=0.25,prices[0].outputUSDPerMillionTokens=2"
    flags = "--set=image.repository=curfew,policy.max.budget.costUSD=0.5", f"--set={price}"
    config = settings(
        filter(None, yaml.load_all(cluster.helm("template", "curfew", str(CHART), *flags), yaml.CSafeLoader))
    )

    assert (config.policy.max.budget.cost_usd, config.prices[0].input_usd_per_million_tokens) == (0.5, 0.25)


@pytest.mark.parametrize(
    ("limits", "said"),
    [
        ({"budget": {"timeout": "9999h"}}, "policy.max.budget.timeout: must be from 1ms to 720h"),
        ({"budget": {"gracePeriod": "500ms"}}, "policy.max.budget.gracePeriod: must be from 1s"),
        ({"toolTimeout": "0s"}, "policy.max.toolTimeout: must be from 1ms"),
    ],
)
def test_a_duration_that_the_operator_would_refuse_is_refused_by_helm(render, limits, said):
    with pytest.raises(Refused, match=said):
        render(policy={"max": limits})


def test_the_options_for_production_select_the_operator_and_pass_the_api_server(cluster, render):
    spread = {"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    on = {"enabled": True}
    objects = render(podDisruptionBudget=on, networkPolicy=on, topologySpreadConstraints=[spread], logFormat="json")
    deployment, budget, network = (
        one(objects, kind) for kind in ("Deployment", "PodDisruptionBudget", "NetworkPolicy")
    )
    selector, pod = deployment["spec"]["selector"], deployment["spec"]["template"]["spec"]

    assert budget["spec"]["selector"] == network["spec"]["podSelector"] == selector
    assert pod["topologySpreadConstraints"] == [spread | {"labelSelector": selector}]
    assert "--log-format=json" in pod["containers"][0]["args"]
    cluster.kubectl("create", "--dry-run=server", "-f-", stdin=yaml.safe_dump_all([deployment, budget, network]))


def test_a_second_release_shares_no_object_with_the_first(cluster, render):
    second = "--set=image.repository=curfew,crds.install=false,namespaces={team}"
    others = yaml.safe_load_all(cluster.helm("template", "team", str(CHART), second))

    def names(objects):
        return {(item["kind"], item["metadata"]["name"]) for item in objects if item}

    assert names(render()) & names(others) == set()


@pytest.mark.parametrize("is_enabled", [True, False])
def test_it_serves_as_a_subchart_with_a_condition(cluster, tmp_path, is_enabled):
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]
    dependency = {"name": "curfew", "version": version, "condition": "curfew.enabled"}
    parent = {"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]}
    (tmp_path / "Chart.yaml").write_text(json.dumps(parent))
    shutil.copytree(CHART, tmp_path / "charts/curfew")
    values = json.dumps({"curfew": {"enabled": is_enabled, "image": IMAGE}})
    text = cluster.helm("template", "platform", str(tmp_path), "--values=-", stdin=values)
    assert ("kind: Deployment" in text) is is_enabled


def test_notifications_reach_the_operator_from_their_secret_and_open_its_network_policy(render):
    url, ca = {"secretKeyRef": {"name": "hook", "key": "url"}}, {"configMapKeyRef": {"name": "ca", "key": "pem"}}
    proxy, egress = {"name": "HTTPS_PROXY", "value": "proxy:3128"}, {"ports": [{"port": 3128}]}
    given = {"url": url, "caBundle": ca, "egress": egress}
    objects = render(notifications=given, env=[proxy], networkPolicy={"enabled": True})

    assert one(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["env"] == [
        proxy,
        {"name": "CURFEW_NOTIFY_CA", "valueFrom": ca},
        {"name": "CURFEW_NOTIFY_URL", "valueFrom": url},
    ]
    assert egress in one(objects, "NetworkPolicy")["spec"]["egress"]
    with pytest.raises(Refused, match=r"set notifications\.url too"):
        render(notifications={"signingKey": url})
    with pytest.raises(Refused, match=r"(?s)schema.*notifications/url"):
        render(notifications={"url": "https://hooks.example.com"})
