"""A preset in a pod. The real agents are too heavy for an emulated node, so a stand-in reads Claude Code's files."""

import pytest

from curfew.api.labels import GATEWAY_CONTAINER
from e2e.clusters.api import Refused
from e2e.clusters.workloads import RESTRICTED, ending
from e2e.suite.test_locked_down import restrict
from tests.support.polling import until
from tests.support.workloads import python

COMMANDS = [
    "echo hello; touch $CLAUDE_CODE_PLUGIN_DIRS/mine || echo read-only",
    "trap '' TERM; (env -i setsid sh -c 'echo $$ > daemon; exec sleep 600' &); sleep 600",
    "grep -qs sleeping /proc/$(cat daemon)/status && echo alive || echo gone",
    "while :; do echo working; sleep 0.2; done",
    "echo after",
    "echo one too many",
]


@pytest.mark.kubelet
def test_a_preset_works_in_a_locked_down_pod_and_survives_a_restart_of_the_gateway(cluster, namespace, start):
    restrict(namespace)
    container = {
        "command": python("coding_agent.py", *COMMANDS),
        "securityContext": RESTRICTED | {"readOnlyRootFilesystem": True, "runAsUser": 1234},
        "workingDir": "/project",
        "volumeMounts": [{"name": "project", "mountPath": "/project"}],
    }
    preset = {"preset": "ClaudeCode", "idleTimeout": "10s" if cluster.lane == "vm" else "2s"}
    run = start(
        "",
        agent_field=preset | {"tools": [{"name": "Bash", "maxCalls": 5}]},
        agent=container,
        pod={"volumes": [{"name": "project", "emptyDir": {}}]},
    )
    run.agent_said("result", command=COMMANDS[2])
    until(lambda: run.ledger(event="call.started", call=4), "the fourth command")
    assert run.ledger(event="call.settled", call=2, work="Stopped")

    cluster.kill_container(run.pod(), GATEWAY_CONTAINER)

    status = run.finished(timeout=170)
    assert ending(status) == ("Succeeded", "Completed")
    assert (status["usage"]["toolCalls"], status["output"]) == (5, "All done.")
    first, silent, daemon, orphaned, after, refused = (one["read"] for one in run.agent_events(event="result"))
    assert first.startswith("hello\n") and (cluster.lane == "local" or first.endswith("read-only\n"))
    assert "no progress came within the idle timeout" in silent and daemon == "gone\n"
    assert "the gateway that kept its clock went away" in orphaned
    assert after == "after\n" and "its maxCalls is 5" in refused


@pytest.mark.parametrize("field", [{"timeout": "1m"}, {"idleTimeout": "1m"}, {"tools": [{"name": "Bash"}]}], ids=str)
def test_a_field_that_needs_a_preset_is_refused_at_apply_without_one(start, field):
    with pytest.raises(Refused, match=rf"spec\.agent\.{next(iter(field))}.*needs a preset"):
        start("", agent_field=field)


def test_an_agent_that_goes_around_the_gateway_fails_and_one_that_cannot_be_metered_never_starts(start):
    def limited(name, api):
        return start(
            "",
            name,
            agent_field={"preset": "ClaudeCode"},
            agent={
                "command": python("coding_agent.py", "echo ran"),
                "env": [{"name": "CLAUDE_CODE_USE_VERTEX", "value": "1"}],
            },
            budget={"timeout": "5m", "costUSD": 1},
            modelProviders=[{"name": "models", "api": api, "url": "http://127.0.0.1:9"}],
        )

    # The stand-in asks no model, so nothing explains its command.
    around, unmetered = limited("around", "Anthropic"), limited("unmetered", "OpenAI")

    status = around.finished()
    assert ending(status) == ("Failed", "GatewayBypassed")
    assert (status["usage"]["toolCalls"], status["usage"]["incomplete"]) == (0, True)
    assert "CLAUDE_CODE_USE_VERTEX in the agent's environment" in status["warnings"][0]["message"]
    status = unmetered.finished()
    assert ending(status) == ("Failed", "Rejected")
    assert "add one with `api: Anthropic`" in status["message"] and "warnings" not in status
