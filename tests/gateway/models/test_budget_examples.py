"""The examples in examples/budgets, under `curfew run`, as their comments say."""

import json
import subprocess
import sys

import pytest

from tests.support.manifests import BARE_ENV, CURFEW, ROOT

EXAMPLES = ROOT / "examples/budgets"


@pytest.fixture
def run_example(tmp_path):
    def run(name):
        manifest, ledger, status = (tmp_path / file for file in (name, "ledger", "status"))
        manifest.write_text((EXAMPLES / name).read_text().replace("127.0.0.1:8471", address))
        process = subprocess.run(
            [*CURFEW, "run", manifest, "--ledger", ledger, "--status", status],
            cwd=ROOT,
            env=BARE_ENV,
            capture_output=True,
            text=True,
        )
        endings = [line for line in map(json.loads, ledger.read_text().splitlines()) if line["event"] == "call.ended"]
        return process, json.loads(status.read_text()), endings

    with subprocess.Popen([sys.executable, EXAMPLES / "provider.py", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            yield run
        finally:
            server.kill()


def test_the_looping_agent_is_stopped_at_its_cost_ceiling(run_example):
    process, status, endings = run_example("looping.yaml")
    assert (process.returncode, status["phase"], status["reason"]) == (124, "Stopped", "CostExhausted")
    assert 0.45 < status["usage"]["costUSD"] <= 0.5
    assert status["usage"]["tokens"] == sum(line["inputTokens"] + line["outputTokens"] for line in endings[:-1])
    assert status["usage"]["costUSD"] == pytest.approx(sum(line["costUSD"] for line in endings[:-1]))
    assert "HTTP 402" in process.stderr and "budget.costUSD is $0.50" in status["message"]


def test_the_agent_writes_its_answer_in_the_wrap_up(run_example):
    process, status, endings = run_example("wrap-up.yaml")
    assert (process.returncode, status["phase"], status["reason"]) == (124, "Stopped", "WrappedUp"), process.stderr
    last_search, answer = [line for line in endings if line.get("tool") or line.get("model")][-2:]
    assert (last_search["reason"], answer["kind"], answer["outcome"]) == ("WrapUp", "Model", "Completed")
    assert "findings that there was time for" in process.stdout
