"""A stdio server with an `image` runs in a container of its own."""

import json

import pytest

from e2e.clusters.workloads import ending
from tests.support.workloads import python

pytestmark = pytest.mark.kubelet


def text(run, tool):
    return run.agent_said("answer", tool=tool)["answer"]["result"]["content"][0]["text"]


def test_it_has_its_own_environment_and_volumes_and_comes_back_after_a_crash(start, cluster, namespace, tools):
    namespace.create("secrets", {"metadata": {"name": "crm"}, "stringData": {"KEY": "for the gateway alone"}})
    namespace.create("configmaps", {"metadata": {"name": "notes"}, "data": {"today": "mounted"}})
    header = {"name": "Authorization", "valueFrom": {"secretKeyRef": {"name": "crm", "key": "KEY"}}}
    stdio = {
        "image": cluster.agent_image,
        "command": python("stdio_server.py", escaped=False),
        "env": [{"name": "NOTES", "value": "/notes/today"}],
        "volumeMounts": [{"name": "notes", "mountPath": "/notes"}],
    }
    run = start(
        "call('look', 'own'); call('crash', 'own'); call('echo', 'own', text='back'); call('hang', 'own'); sleep(600)",
        toolServers=[{"name": "own", "stdio": stdio}, tools.entry(http={"url": tools.url, "headers": [header]})],
        pod={"volumes": [{"name": "notes", "configMap": {"name": "notes"}}]},
    )

    seen = json.loads(text(run, "look"))
    assert seen["notes"] == "mounted"
    assert not [name for name in seen["env"] if name.startswith("CURFEW_") or name == "E2E_TAG"]
    assert text(run, "echo") == "back"
    assert [line["outcome"] for line in run.ledger(event="call.ended", tool="crash")] == ["UpstreamLost"]

    pod = run.pod()["spec"]
    (server,) = (c for c in pod["initContainers"] + pod["containers"] if c["name"].endswith("own"))
    secrets = {volume["name"] for volume in pod["volumes"] if '"crm"' in json.dumps(volume)}
    mounted = {mount["name"] for mount in server["volumeMounts"]}
    assert secrets and not secrets & mounted
    assert "volumeMounts" not in pod["containers"][0]

    run.wait(lambda status: status["usage"]["toolCalls"] == 4)
    run.stop("enough")
    assert ending(run.finished()) == ("Stopped", "StopRequested")
    assert "enough" in namespace.logs(run.pod_name, server["name"])


@pytest.mark.containers
def test_its_image_needs_no_shell(start, cluster):
    if cluster.lane != "vm":
        pytest.skip("only the guest has an image without a shell")
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "awk", "version": "1"}}
    result = json.dumps(hello | {"tools": [], "content": [{"type": "text", "text": "no shell here"}]})
    # One answer that serves for `initialize`, `tools/list` and `tools/call`, under the request's id.
    reply = json.dumps(f',"jsonrpc":"2.0","result":{result}}}')
    program = 'match($0, /"id": ?("[^"]*"|[0-9]+)/) { print "{" substr($0, RSTART, RLENGTH) ' + reply + "; fflush() }"
    stdio = {"image": "localhost/sandbox:e2e", "command": ["/busybox", "awk", program]}
    user = {"securityContext": {"runAsUser": 1000}}  # that image names none, and root is refused

    run = start("call('ask', 'bare')", toolServers=[{"name": "bare", "stdio": stdio}], pod=user)

    assert ending(run.finished()) == ("Succeeded", "Completed")
    assert text(run, "ask") == "no shell here"
