"""The example health check for Argo CD, run by Lua on the statuses of real runs."""

import json
import subprocess

import yaml

from tests.support import programs


def health(status):
    (script,) = yaml.safe_load((programs.REPO / "examples/argocd-health.yaml").read_text())["data"].values()
    fields = ", ".join(f"{key} = {json.dumps(value)}" for key, value in status.items() if isinstance(value, str))
    given = f"obj = {{status = {{{fields}}}}}" if status else "obj = {}"
    program = f"{given}\nlocal health = (function() {script} end)()\nio.write(health.status, ' ', health.message)"
    return subprocess.check_output([programs.fetch("lua") / "lua", "-"], input=program, text=True)


def test_a_run_is_progressing_until_it_ends_and_healthy_only_if_it_succeeded(start):
    stopped, succeeded = start("sleep(600)", name="stopped"), start("", name="succeeded")

    assert health({}) == "Progressing Waiting for the operator"
    assert health(stopped.running()).startswith("Progressing")
    stopped.stop("wrong dataset")
    assert health(stopped.finished()) == "Degraded StopRequested: wrong dataset"
    assert health(succeeded.finished()).startswith("Healthy Completed")
