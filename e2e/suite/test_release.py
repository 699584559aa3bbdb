"""Installing, upgrading and removing the chart, with runs under way."""

import re

import pytest
import yaml

from curfew.api.labels import GATEWAY_CONTAINER
from e2e.clusters.workloads import Run, ending
from tests.support import manual
from tests.support.programs import REPO

pytestmark = pytest.mark.disruptive


@pytest.mark.kubelet
def test_an_upgrade_leaves_a_live_run_alone_and_applies_to_new_ones(hanging, start, tools, operator):
    live = hanging()
    old_operator, old_pod = operator.pods()[0]["metadata"]["uid"], live.pod()

    operator.install(policy={"default": {"budget": {"timeout": "7m"}}})

    assert [pod["metadata"]["uid"] for pod in operator.pods()] != [old_operator]
    assert start("", name="new", budget=None).wait(lambda status: status["budget"])["budget"]["timeout"] == "7m"
    assert live.pod()["status"]["containerStatuses"] == old_pod["status"]["containerStatuses"]
    assert [event["event"] for event in tools.events(tag=live.tag)] == ["started"]
    live.stop("after the upgrade")
    assert "after the upgrade" in tools.wait("cancelled", live)["reason"]
    assert ending(live.finished()) == ("Stopped", "StopRequested")


@pytest.mark.kubelet
def test_uninstalling_keeps_the_runs_and_strands_none(hanging, tools, operator, namespace):
    deleted, kept = hanging(name="deleted"), hanging(name="kept")
    pod = deleted.pod_name

    operator.uninstall()

    namespace.kubectl("delete", "agentrun", "deleted", "--timeout=60s")
    assert tools.wait("cancelled", deleted)["reason"]
    namespace.wait_gone("pods", pod)

    kept.stop()
    operator.install()
    assert ending(kept.finished()) == ("Stopped", "StopRequested")


@pytest.mark.parametrize("page", ["README.md", "docs/install.md"])
def test_the_manuals_command_installs_an_operator_that_runs_agents(cluster, operator, start, monkeypatch, page):
    repository, _, tag = cluster.image.rpartition(":")

    def with_our_image(line):
        return line.replace("registry.example.com/curfew", repository).replace("tag=mine", f"tag={tag}")

    operator.uninstall()
    monkeypatch.chdir(REPO)

    cluster.helm(*manual.command(page, "helm install", with_our_image)[1:])

    assert ending(start("").finished()) == ("Succeeded", "Completed")


def test_an_upgrade_brings_the_crds_up_to_date(cluster, operator):
    schema = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties"
    older = f'[{{"op": "remove", "path": "{schema}/ttlAfterFinished"}}]'
    path = ".spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.ttlAfterFinished.type"
    look = "get", "crd", "agentruns.curfew.dev", f"--output=jsonpath={{{path}}}"
    cluster.kubectl("patch", "crd", "agentruns.curfew.dev", "--type=json", f"--patch={older}")
    assert cluster.kubectl(*look) == ""

    operator.install()

    assert cluster.kubectl(*look) == "string"


def test_the_notes_first_run_works_as_printed(operator, namespace):
    manifest, reason = re.findall(r'(?s)<<END\n(.*?)\nEND.*curfew.dev/stop="(.*?)"', operator.install())[0]
    namespace.kubectl("label", "namespace", namespace.name, "pod-security.kubernetes.io/enforce=restricted")
    namespace.apply(yaml.safe_load(manifest))
    run = Run(namespace, "first")
    run.running()

    run.stop(reason)

    assert ending(run.finished()) == ("Stopped", "StopRequested")


def test_with_named_namespaces_the_operator_has_no_right_elsewhere(cluster, operator, namespace, start):
    also, elsewhere = cluster.namespace(), cluster.namespace()
    operator.install(namespaces=[namespace.name, also.name])

    ignored = Run(elsewhere, "run").create("")
    handled = start(""), Run(also, "run").create("")

    assert [ending(run.finished()) for run in handled] == [("Succeeded", "Completed")] * 2
    assert ignored.status() == {}
    rights = elsewhere.kubectl("auth", "can-i", "--list", "--as=system:serviceaccount:curfew-system:curfew")
    assert "pods" not in rights and "agentruns" not in rights
    elsewhere.remove()


def test_the_charts_gateway_defaults_reach_the_pod_and_a_run_overrides_them(operator, start):
    defaults = {
        "env": [{"name": "REGION", "value": "chart"}, {"name": "TEAM", "value": "chart"}],
        "imagePullSecrets": [{"name": "registry"}],
        "resources": {"limits": {"memory": "300Mi"}},
    }
    operator.install(gateway=defaults)

    pod = start("", gateway={"env": [{"name": "TEAM", "value": "run"}]}).pod()["spec"]

    (gateway,) = (container for container in pod["initContainers"] if container["name"] == GATEWAY_CONTAINER)
    env = {variable["name"]: variable.get("value") for variable in gateway["env"]}
    assert (env["REGION"], env["TEAM"]) == ("chart", "run")
    assert gateway["resources"]["limits"] == {"cpu": "1", "memory": "300Mi"}
    assert pod["imagePullSecrets"] == [{"name": "registry"}]
