"""What the chart makes of its values."""

import json

import pytest
import yaml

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


def test_large_limits_stay_whole_numbers(render):
    config = one(render(policy={"max": {"budget": {"tokens": 50_000_000}}}), "ConfigMap")["data"]["config.yaml"]

    assert "tokens: 50000000\n" in config


def test_a_second_release_shares_no_object_with_the_first(cluster, render):
    second = "--set=image.repository=curfew,crds.install=false,namespaces={team}"
    others = yaml.safe_load_all(cluster.helm("template", "team", str(CHART), second))

    def names(objects):
        return {(item["kind"], item["metadata"]["name"]) for item in objects if item}

    assert names(render()) & names(others) == set()
