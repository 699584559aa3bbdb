"""Twenty `curfew run` at once under one daily quota, judged by the mock provider's own bill."""

import asyncio
import json
import re
import subprocess
import sys
from contextlib import ExitStack
from decimal import Decimal
from urllib.request import urlopen

import psutil

from tests.local.runs import commands_for, listed
from tests.support.daemon import Daemon
from tests.support.manifests import BARE_ENV, CURFEW, manifest, own_folders, write_manifest
from tests.support.model_agent import request_body
from tests.support.provider import KEY, MockProvider, behaviour
from tests.support.waiting import until

QUOTA, BUDGET, PATIENCE = Decimal("0.50"), 0.06, 300
# Spends until it is stopped. One in three rests after a call, to be killed.
AGENT = f"""
import os, time, urllib.request
url = os.environ["CURFEW_MODEL_ANTHROPIC_URL"] + "/v1/messages"
headers = {behaviour(output=500) | {"Content-Type": "application/json", "anthropic-version": "2023-06-01"}}
body = {json.dumps(request_body("messages", cap=500)).encode()}
while True:
    try: urllib.request.urlopen(urllib.request.Request(url, body, headers)).read()
    except OSError: time.sleep(600)
    if int(os.environ["CURFEW_RUN"][4:]) % 3 == 0: time.sleep(600)
"""


async def test_twenty_runs_of_which_some_are_killed_never_bill_past_a_daily_quota(tmp_path):
    (tmp_path / "config/curfew").mkdir(parents=True)
    limits = [{"period": period, "costUSD": float(QUOTA)} for period in ("Day", "Month")]
    quota = {"apiVersion": "curfew.dev/v1alpha1", "kind": "AgentRunQuota", "metadata": {"name": "daily"}}
    write_manifest(tmp_path / "config/curfew/quota.yaml", quota | {"spec": {"limits": limits}})
    curfew, env = commands_for(tmp_path), BARE_ENV | own_folders(tmp_path) | {"TMPDIR": str(tmp_path)}
    processes, killed = {}, set()

    def kill_those_that_rest_until_only_the_queue_is_left():
        statuses = {run["metadata"]["name"]: run["status"] for run in listed(tmp_path)}
        for name, status in statuses.items():
            if int(name[4:]) % 3 == 0 and status.get("usage", {}).get("tokens") and name not in killed:
                killed.add(name)
                processes[name].kill()
        spent = sum(status.get("usage", {}).get("costUSD", 0) for status in statuses.values())
        is_over = all(status["phase"] not in ("Running", "Stopping") for status in statuses.values())
        return len(statuses) == 20 and is_over and spent + BUDGET > QUOTA

    async with MockProvider() as provider:
        [entry] = (entry for entry in provider.entries() if entry["api"] == "Anthropic")
        env[entry["apiKey"]["secretKeyRef"]["key"]] = KEY
        with ExitStack() as stack:
            for name in (f"run-{number}" for number in range(20)):
                document = manifest(name, modelProviders=[entry], budget={"costUSD": BUDGET})
                command = [*CURFEW, "run", write_manifest(tmp_path / f"{name}.yaml", document), "--"]
                process = psutil.Popen([*command, sys.executable, "-S", "-c", AGENT], env=env, stdin=subprocess.DEVNULL)
                processes[name] = process
                stack.callback(lambda process=process: process.poll() is None and process.kill())
            async with asyncio.timeout(PATIENCE):
                while not kill_those_that_rest_until_only_the_queue_is_left():
                    await asyncio.sleep(0.3)
            queued = [run["metadata"]["name"] for run in listed(tmp_path) if run["status"]["phase"] == "Pending"]
            assert curfew("stop", *queued).exit_code == 0
            await until(lambda: all(process.poll() is not None for process in processes.values()))

    assert QUOTA - Decimal(str(BUDGET)) < provider.cost_usd <= QUOTA
    lost = {run["metadata"]["name"] for run in listed(tmp_path) if run["status"]["reason"] == "PodLost"}
    assert lost == killed != set()
    [row] = curfew("usage", "--since=2d", "-o", "csv").stdout.splitlines()[1:]
    assert provider.cost_usd in {Decimal(cell) for cell in row.split(",")[1:]}
    assert "anthropic/claude" in curfew("timeline", min(killed)).stdout
    variables = [f"{name}={value}" for name, value in own_folders(tmp_path).items()]
    with Daemon(tmp_path / "ui.log", "env", *variables, *CURFEW, "ui", "--local", "--port=0", "--no-browser") as ui:
        url = ui.until(lambda: re.search(r"http://\S+", ui.log.read_text()), "the page")[0]
        assert f"${provider.cost_usd:.2f}" in urlopen(url).read().decode()
