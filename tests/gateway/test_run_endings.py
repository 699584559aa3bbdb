import json
import os

import pytest

from curfew.api.wire.state import read_termination_message
from tests.support.client import ending_of, has, text_of
from tests.support.waiting import until


async def test_a_stop_cancels_all_in_flight_with_its_reason_and_forwards_nothing_new(run, server):
    gateway, agent = await run(tools=[{"name": "look", "semantics": "ReadOnly"}])
    listening, reading = agent.http("GET"), agent.call("look")
    await server.next()
    await server.next("GET")
    writing = agent.call("write")
    await server.next()
    assert (await gateway.get("/readyz"))[0] == 200
    gateway.stop('wrong "dataset"')

    for pending in (reading, writing):
        assert has(ending_of(await pending), outcome="Cancelled", reason="StopRequested")
        assert 'wrong "dataset"' in text_of(await pending)
    assert 'wrong "dataset"' in (await server.cancellation())["reason"]
    await listening
    assert has(ending_of(await agent.call("more")), outcome="Refused", reason="StopRequested", work="NotStarted")
    assert has(ending_of(await agent.request("tools/list")), outcome="Refused")
    assert len(server.all("tools/call")) == 2
    await gateway.state_where(lambda state: "closedAt" in state)
    assert (await gateway.get("/readyz"))[0] == 503

    assert await gateway.terminate() == 0
    last = gateway.ledger()[-1]
    assert has(last, event="run.ended", reason="StopRequested", message='wrong "dataset"')
    assert [(call["tool"], call["sideEffect"]) for call in last["unresolvedCalls"]] == [
        ("write", "Unknown"),
        ("look", "None"),
    ]
    word = read_termination_message((gateway.folder / "termination-log").read_text())
    assert (word.final, word.seq, word.cause.reason) == (True, last["seq"], "StopRequested")
    assert [call.tool for call in word.unresolved_calls] == ["write", "look"]


async def test_every_ledger_line_names_its_run_and_counts_on(run, server):
    gateway, agent = await run()
    server.answer_at_once()
    await agent.call(arguments={"password": "hunter2"})
    await gateway.terminate()

    lines = gateway.ledger()
    assert [line["seq"] for line in lines] == list(range(1, 7))
    assert [line["event"] for line in lines] == ["run.started", *["call.started", "call.ended"] * 2, "run.ended"]
    assert all(has(line, v=1, namespace="default", run="test", runUID=gateway.plan.run_uid) for line in lines)
    assert lines[0]["image"] == "agent:1"
    assert "hunter2" not in gateway.everything_written()


@pytest.mark.parametrize(("text", "message"), [("", "no reason was given"), ("a\nb\x1b[2J ü", "a\\nb\\x1b[2J ü")])
async def test_any_value_stops_a_run_and_removing_it_undoes_nothing(run, text, message):
    gateway, agent = await run()
    gateway.stop(text)
    state = await gateway.state_where(lambda state: "cause" in state)
    gateway.annotate({})
    await gateway.restart()

    assert state["cause"]["message"] == message
    assert has(ending_of(await agent.call()), outcome="Refused")
    assert (await gateway.get("/startupz"))[0] == 503


async def test_the_gateway_ends_the_run_at_its_deadline_by_itself(run, server):
    gateway, agent = await run(timeout="1h")
    await gateway.restart(time_left=6)
    answer = await agent.call()

    assert has(ending_of(answer), outcome="TimedOut", clock="Run", reason="DeadlineExceeded")
    assert "budget.timeout" in (await server.cancellation())["reason"]
    gateway.stop("too late to be the cause")
    await gateway.terminate()
    assert has(gateway.ledger()[-1], reason="DeadlineExceeded")


async def test_a_gateway_that_starts_expired_never_lets_the_agent_start(start_gateway):
    gateway = await start_gateway(budget={"timeout": "1ms"})
    assert (await gateway.get("/startupz"))[0] == 503


@pytest.mark.parametrize("how", ["preStop", "SIGTERM"])
async def test_a_pod_that_is_going_cancels_its_calls_and_gives_no_cause(run, server, how):
    gateway, agent = await run()
    pending = agent.call()
    await server.next()
    (gateway.folder / "home/ending").touch() if how == "preStop" else gateway.process.terminate()

    assert has(ending_of(await pending), outcome="Cancelled", reason="RunEnded")
    await server.cancellation()
    await gateway.terminate()
    assert read_termination_message((gateway.folder / "termination-log").read_text()).cause is None
    assert len(gateway.ledger()[-1]["unresolvedCalls"]) == 1


async def test_the_state_port_is_read_only_and_serves_no_tools(run, connect):
    gateway, agent = await run()
    agent.url = f"http://{gateway.state_address}/mcp/tools"
    pending = agent.call()
    await pending

    assert pending.status == 405
    assert (await gateway.get("/state?after=soon", gateway.plan.state_key))[0] == 400
    assert has(await gateway.state(), podUID="pod-1")


async def test_clocks_fire_while_nobody_reads_stdout(server, start_gateway, connect):
    unread, stdout = os.pipe()
    gateway = await start_gateway(toolServers=[server.entry(tools=[{"name": "hang", "timeout": "1s"}])], stdout=stdout)
    agent = await connect(gateway.url())
    for _ in range(200):  # Far more than a pipe holds.
        await agent.request("tools/list")

    assert has(ending_of(await agent.call("hang")), clock="Total")
    assert await gateway.terminate() == 0
    os.close(unread)
    os.close(stdout)


async def test_grants_are_answered_in_the_state_and_outlive_a_restart(run):
    gateway, _ = await run(budget={"toolCalls": 10})
    claims = {"a": {"toolCalls": 6}, "b": {"toolCalls": 6}, "c": {"toolCalls": 11}}

    async def verdicts(children, expected):
        gateway.annotate({"curfew.dev/children": json.dumps(children)})
        await gateway.state_where(
            lambda state: {uid: grant["verdict"] for uid, grant in state.get("grants", {}).items()} == expected
        )

    await verdicts({"claims": claims}, {"a": "Granted", "b": "Waiting", "c": "Refused"})
    await gateway.restart()
    await verdicts({"claims": {"b": claims["b"], "a": claims["a"]}}, {"a": "Granted", "b": "Waiting"})
    await verdicts({"claims": {"b": claims["b"]}, "spent": {"toolCalls": 4}}, {"b": "Granted"})
    gateway.annotate({"curfew.dev/children": "{"})
    await until(lambda: "is ignored" in gateway.log())
    assert has((await gateway.state())["grants"]["b"], verdict="Granted")


async def test_a_bad_order_is_skipped_and_a_stop_after_it_is_obeyed(run):
    gateway, _ = await run(budget={"costUSD": 5})
    amounts = ['"NaN"', "NaN", '"Infinity"', "-1", '"1e999999999"', "[" * 100_000]
    for count, amount in enumerate(amounts, 1):
        gateway.annotate({"curfew.dev/children": f'{{"claims": {{"a": {{"costUSD": {amount}}}}}}}'})
        await until(lambda count=count: gateway.log().count("is ignored") == count)
    gateway.stop()

    assert "grants" not in await gateway.state_where(lambda state: "closedAt" in state)
