import json
import subprocess
import sys
from pathlib import Path

import yaml

from tests.reports.ledgers import curfew, timeline
from tests.support.manifests import BARE_ENV


def test_reports_on_a_real_run_agree_with_its_status(tmp_path):
    ledger, status = tmp_path / "ledger.jsonl", tmp_path / "status.json"
    subprocess.run(
        [sys.executable, "-m", "curfew", "run", "examples/orders.yaml", "--ledger", ledger, "--status", status],
        cwd=Path(__file__).parents[2],
        env=BARE_ENV,
        check=True,
    )
    log, expected = ledger.read_bytes(), json.loads(status.read_text())
    document = timeline(log)
    assert document["warnings"] == []
    assert document["usage"].items() <= expected["usage"].items()
    assert document["unresolvedCalls"] == sorted(expected["unresolvedCalls"], key=lambda cut: cut["call"]) != []
    text = curfew("timeline", log).stdout
    assert all(
        said in text for said in ("TimedOut (Idle, ", "waiting on billing-db", "retry of #", 'order_ref = "A-1"')
    )
    [server] = yaml.safe_load(curfew("suggest", log, "--min-calls", 1).stdout)["toolServers"]
    assert "get_order" in [tool["name"] for tool in server["tools"]]
