import asyncio
import resource

import pytest

from tests.support.client import ending_of, has, text_of
from tests.support.waiting import PATIENCE


async def test_a_restarted_gateway_cancels_and_charges_what_was_open_and_still_guards_it(run, server):
    tools = [{"name": "order", "costPerCallUSD": 0.25}]
    gateway, agent = await run(tools=tools, budget={"toolCalls": 2})
    agent.call("order", {"ref": 1}, id=5)
    request = await server.next()
    await gateway.restart()

    line = await gateway.line(tool="order")
    assert has(line, outcome="UpstreamLost", reason="GatewayRestarted", sideEffect="Unknown", costUSD=0.25)
    assert (await server.cancellation())["requestId"] == 5
    assert server.all("notifications/cancelled")[0].headers["Mcp-Session-Id"] == request.headers["Mcp-Session-Id"]
    assert has(ending_of(await agent.call("order", {"ref": 1})), reason="RetryBlocked", retryOf=line["call"])

    server.answer_at_once()
    assert text_of(await agent.call("other")) == "done"
    assert has(ending_of(await agent.call("other")), reason="ToolCallsExhausted")
    await gateway.terminate()
    lines = gateway.ledger()
    assert sorted({line["seq"] for line in lines}) == list(range(1, lines[-1]["seq"] + 1))
    assert {line["seq"] for line in gateway.ledger(event="run.started")} == {1}


async def test_a_cancellation_that_a_crash_may_have_kept_from_the_server_is_sent_again(run, server):
    gateway, agent = await run(tools=[{"name": "slow", "timeout": "500ms"}])
    assert has(ending_of(await agent.call("slow", id=5)), outcome="TimedOut", work="Unknown")
    first = await server.next("notifications/cancelled")
    # The journal cannot tell this from a crash between the ending and the cancellation.
    await gateway.restart()

    assert (await server.next("notifications/cancelled")).params == first.params


async def test_a_journal_whose_last_write_was_cut_short_is_recovered(run, server):
    gateway, agent = await run()
    server.answer_at_once()
    await agent.call()
    gateway.process.kill()
    gateway.process.wait()
    with open(gateway.folder / "home/journal", "ab") as journal:
        journal.write(b'{"event":"Opened","line":{"v":1,')
    await gateway.start()
    await agent.call()
    await gateway.restart()

    assert has((await gateway.state())["usage"], toolCalls=2, inFlight=0)


async def test_lines_that_a_crash_kept_from_stdout_are_printed_by_the_next_gateway(run, server):
    gateway, agent = await run()
    server.answer_at_once()
    await agent.call()
    await gateway.line(tool="work")
    gateway.process.kill()
    gateway.process.wait()
    lines = (gateway.folder / "ledger").read_text().splitlines(keepends=True)
    (gateway.folder / "ledger").write_text("".join(lines[:3]))
    (gateway.folder / "home/printed").write_bytes((3).to_bytes(8))
    await gateway.start()

    await gateway.line(tool="work")
    assert (gateway.folder / "ledger").read_text() == "".join(lines)


async def test_a_gateway_that_cannot_journal_ends_the_run_and_sends_nothing_more(run, server):
    gateway, agent = await run()
    server.answer_at_once()
    size = (gateway.folder / "home/journal").stat().st_size
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (size, size))

    assert has(ending_of(await agent.call()), reason="GatewayFailed", work="NotStarted")
    assert not server.all("tools/call")


async def test_an_exhausted_run_stays_exhausted_across_a_restart_and_still_closes(run, server):
    gateway, agent = await run(
        budget={"costUSD": 1, "gracePeriod": "3s"}, tools=[{"name": "dear", "costPerCallUSD": 2}]
    )
    server.answer_at_once()
    await agent.call("dear")
    await gateway.restart()

    assert has(ending_of(await agent.call("free")), outcome="Refused", reason="CostExhausted")
    await gateway.state_where(lambda state: "closedAt" in state)
    assert not server.all("tools/call")


@pytest.mark.parametrize("victim", ["orders.OrderReader._obey", "call.call.Call._ring"], ids=["task", "timer"])
async def test_a_gateway_that_loses_a_task_says_why_and_exits_and_the_next_goes_on(run, server, tmp_path, victim):
    module, owner, method = f"curfew.gateway.{victim}".rsplit(".", 2)
    (bug := tmp_path / "sitecustomize.py").write_text(f"import {module}\n{module}.{owner}.{method} = lambda *_: 1 / 0")
    gateway, agent = await run(env={"PYTHONPATH": str(tmp_path)}, tools=[{"name": "brief", "timeout": "200ms"}])
    agent.call()
    await server.next()
    gateway.annotate({}) if owner == "OrderReader" else agent.call("brief")

    assert await asyncio.to_thread(gateway.process.wait, PATIENCE) == 70
    assert "start again from the journal: ZeroDivisionError" in gateway.log().splitlines()[-1]
    bug.unlink()
    (gateway.folder / "log").unlink()
    await gateway.start()
    assert has(await gateway.line(tool="work"), reason="GatewayRestarted")
    server.answer_at_once()
    assert text_of(await agent.call("other")) == "done"
