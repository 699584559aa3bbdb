"""The official conformance suite, directly and through the gateway."""

import asyncio
import json
import re
from collections import Counter

from e2e.interop import peers, toolchains

SUITE = f"{peers.NPM}/conformance"


async def results(url, folder):
    """The status of each check, by scenario."""
    suite = toolchains.node_modules() / SUITE / "dist/index.js"
    options = ["--url", url, "--suite", "all", "--output-dir", folder]
    await (await asyncio.create_subprocess_exec(toolchains.node(), suite, "server", *options)).wait()
    return {
        re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", report.parent.name): {
            check["id"]: check["status"] for check in json.loads(report.read_text()) if check["status"] != "INFO"
        }
        for report in folder.glob("*/checks.json")
    }


def summary(route, scenarios):
    statuses = Counter(status for checks in scenarios.values() for status in checks.values())
    counts = {"Checks passed": statuses["SUCCESS"], "Warnings": statuses["WARNING"], "Failed": statuses["FAILURE"]}
    return {f"Suite {toolchains.version('npm', SUITE)}": route, "Scenarios": len(scenarios), **counts}


async def test_the_suite_gives_the_same_results_through_the_gateway(workspace, start_gateway, tmp_path, check_table):
    http = await workspace.http(peers.CONFORMANCE_SERVER)
    stdio = workspace.stdio(peers.CONFORMANCE_SERVER)
    gateway = await start_gateway(toolServers=[{"name": "http", **http}, {"name": "stdio", **stdio}])

    direct, through, over_stdio = await asyncio.gather(
        results(http["http"]["url"], tmp_path / "direct"),
        results(gateway.url("http"), tmp_path / "http"),
        results(gateway.url("stdio"), tmp_path / "stdio"),
    )

    assert through == direct
    # The gateway answers for a stdio server in plain JSON where it can, so the checks of streams do not apply.
    differing = {scenario for scenario in direct if over_stdio[scenario] != direct[scenario]}
    assert differing <= {"server-sse-multiple-streams", "server-sse-polling"}
    check_table(
        "conformance",
        [
            summary("Directly", direct),
            summary("Through the gateway", through),
            summary("Through the gateway, the same server on stdio", over_stdio),
        ],
    )
