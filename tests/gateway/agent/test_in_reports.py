import asyncio
import subprocess

import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.manifests import CURFEW, plan
from tests.support.waiting import until


async def test_built_in_calls_are_in_traces_metrics_the_timeline_and_suggestions(preset):
    exported = bytearray()

    async def collect(request):
        exported.extend(await request.read())
        return web.Response()

    async with RawTestServer(collect) as collector:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": str(collector.make_url("")), "OTEL_BSP_SCHEDULE_DELAY": "50"}
        gateway, agent = await preset(spec={"env": env})
        for number in range(30):
            await asyncio.to_thread(agent.use, "Read", file_path=f"private-{number}")
        await until(lambda: exported.count(b"tools/call Read") == 30, "the spans")
        # What the operator's metrics are made from.
        [durations] = (await gateway.state())["tallies"]["durations"]
        await gateway.terminate()

    assert b"@agent" in exported and b"private" not in exported
    assert (durations["server"], durations["name"], sum(durations["counts"])) == ("@agent", "Read", 30)

    def report(command):
        return subprocess.check_output([*CURFEW, command, "--ledger", gateway.folder / "ledger"], text=True)

    assert "@agent/Read" in report("timeline")
    suggested = yaml.safe_load(report("suggest"))
    assert list(suggested) == ["agent"]
    assert [tool.name for tool in plan(agent_field={"preset": "ClaudeCode", **suggested["agent"]}).agent.tools] == [
        "Read"
    ]
