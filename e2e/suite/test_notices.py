"""The chart's `notifications`."""

import os
import shlex
import subprocess
import sys

import pytest

from e2e.clusters.workloads import Run, ending
from tests.support.manifests import from_secret
from tests.support.polling import until
from tests.support.teams import template_of
from tests.support.webhook import KEY, TOKEN, WebhookReceiver

pytestmark = [pytest.mark.disruptive, pytest.mark.local]


def test_a_new_operator_tells_of_a_held_run_and_then_of_its_ending_and_its_quota(cluster, namespace, tools, operator):
    run, kind = Run(namespace, "run"), {"apiVersion": "curfew.dev/v1alpha1", "metadata": {"name": "run"}}
    script = "for n in range(32): call('echo', text=str(n))\nraise SystemExit(3)"
    budget = {"timeout": "10m", "toolCalls": 20, "onExhausted": "Hold"}
    namespace.apply(kind | {"kind": "AgentRunQuota", "spec": {"limits": [{"period": "Month", "toolCalls": 40}]}})
    namespace.apply(template_of(run.manifest(script, toolServers=[tools.entry()], budget=budget), "shared"))
    namespace.apply(kind | {"kind": "AgentRun", "spec": {"templateRef": {"name": "shared"}}})
    run.wait(lambda status: status["reason"] == "Held")

    with WebhookReceiver() as receiver:

        def told(event):
            def look():
                return [one for one in receiver.of(event) if one["data"]["namespace"] == namespace.name]

            [message] = until(look, event)
            return shlex.split(message["data"]["commands"][0])

        receiver.answers = [(503, {})]
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "notices"}}
        operator.namespace.apply(secret | {"stringData": {"url": receiver.url, "key": KEY}})
        operator.install(
            notifications={"url": from_secret("notices", "url"), "signingKey": from_secret("notices", "key")}
        )

        extend = told("run.held")
        assert extend[-1] == "--exceed-template"
        env = os.environ | {"KUBECONFIG": str(cluster.kubeconfig)}
        subprocess.run([sys.executable, "-m", *extend], env=env, check=True)
        assert ending(run.finished()) == ("Failed", "AgentFailed")
        assert told("run.ended_badly") == ["curfew", "timeline", "run", "-n", namespace.name]
        assert "32 calls" in cluster.kubectl(*told("quota.nearly_spent")[1:])

    assert "answered 503" in (logs := operator.logs()) and TOKEN not in logs and KEY not in logs
