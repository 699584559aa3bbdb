"""`curfew submit`, as a pipeline uses it."""

import json
import os
import signal
import subprocess
import sys

import pytest

from e2e.clusters.workloads import Run

# Its tool is refused, so the server is never reached.
WRAPPING_UP = {
    "budget": {"timeout": "10m", "wrapUp": "9m59.9s"},
    "toolServers": [{"name": "tools", "http": {"url": "http://127.0.0.1:9/mcp"}}],
}


@pytest.fixture
def submit(namespace, cluster):
    started = []

    def launch(script, *options, **spec):
        manifest = Run(namespace, "job").manifest(script, **spec) | {"metadata": {"generateName": "job-"}}
        process = subprocess.Popen(
            [sys.executable, "-m", "curfew", "submit", "-", "--namespace", namespace.name, *options],
            env=os.environ | {"KUBECONFIG": str(cluster.kubeconfig)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        with process.stdin:
            json.dump(manifest, process.stdin)
        return process, Run(namespace, process.stdout.readline().strip())

    yield launch
    for process in started:
        with process:
            process.kill()


def test_it_prints_the_generated_name_and_leaves_the_run_going(submit):
    process, run = submit("sleep(600)")
    assert process.wait(60) == 0 and run.name.startswith("job-")
    run.running()


@pytest.mark.parametrize(
    ("script", "spec", "code", "said"),
    [
        ("pass", {"ttlAfterFinished": "0s"}, 0, "Succeeded: Completed"),
        ("sys.exit(3)", {}, 3, "Failed: AgentFailed"),
        ("sleep(600)", {"budget": {"timeout": "3s"}}, 124, "Stopped: DeadlineExceeded"),
        ("call('echo')", WRAPPING_UP, 124, "Stopped: WrappedUp"),
        ("pass", {"budget": None}, 125, "Rejected: spec.budget.timeout: is required"),
        ("pass", {"budget": {"timeout": "1d"}}, 125, "spec.budget.timeout: must be a duration"),
    ],
)
def test_waiting_exits_as_the_run_ended(submit, script, spec, code, said):
    process, _ = submit(script, "--wait", **spec)
    assert process.wait(120) == code
    assert said in process.stderr.read()


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_stops_the_run_and_the_cut_calls_are_listed(submit, tools, number, code):
    process, run = submit("call('hang'); sleep(600)", "--wait", toolServers=[tools.entry()])
    tools.wait("started", Run(run.namespace, "job"))
    process.send_signal(number)
    assert process.wait(120) == code
    assert (run.status()["phase"], run.status()["message"]) == ("Stopped", f"curfew submit got {number.name}")
    assert "tools/hang: Cancelled" in process.stderr.read()


def test_waiting_ends_when_the_run_is_deleted(submit, namespace):
    process, run = submit("sleep(600)", "--wait")
    namespace.delete("agentruns", run.name)
    assert process.wait(120) == 143
    assert "was deleted before it finished" in process.stderr.read()
