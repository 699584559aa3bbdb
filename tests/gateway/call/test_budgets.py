import asyncio
import json

from tests.support.client import ending_of, has, text_of


async def test_concurrent_calls_spend_the_budget_exactly_and_the_next_exhausts_the_run(run, server):
    gateway, agent = await run(budget={"toolCalls": 3, "gracePeriod": "1m"})
    admitted = [agent.call() for _ in range(3)]
    requests = [await server.next() for _ in admitted]
    assert "cause" not in await gateway.state()

    refused = await asyncio.gather(*(agent.call() for _ in range(47)))
    assert all(has(ending_of(answer), outcome="Refused", reason="ToolCallsExhausted") for answer in refused)
    assert all("budget.toolCalls is 3 and 3 is used" in text_of(answer) for answer in refused)
    for request in requests:
        request.answer()
    assert [text_of(answer) for answer in await asyncio.gather(*admitted)] == ["done"] * 3
    assert "result" in await agent.request("tools/list")
    state = await gateway.state()
    assert (state["cause"]["reason"], state["usage"]["toolCalls"], "closedAt" in state) == (
        "ToolCallsExhausted",
        3,
        False,
    )


async def test_an_exhausted_run_is_stopped_once_its_admitted_calls_have_had_their_time(run, server):
    gateway, agent = await run(budget={"toolCalls": 1, "gracePeriod": "1s", "wrapUp": "2s"})
    slow = agent.call()
    await server.next()
    await agent.call()

    ending = ending_of(await slow)
    assert has(ending, outcome="Cancelled", reason="ToolCallsExhausted")
    assert ending["durationMs"] >= 2000
    await gateway.state_where(lambda state: "closedAt" in state)


async def test_paid_tools_add_up_in_decimals(run, server):
    gateway, agent = await run(budget={"costUSD": 0.3}, tools=[{"name": "paid", "costPerCallUSD": 0.1}])
    server.answer_at_once()
    for _ in range(3):
        assert text_of(await agent.call("paid")) == "done"
    assert text_of(await agent.call("free")) == "done"

    assert "budget.costUSD is $0.30 and $0.30 is used" in text_of(await agent.call("paid"))
    assert (await gateway.state())["usage"]["costUSD"] == 0.3


async def test_max_calls_refuses_each_tool_of_a_glob_by_itself_and_the_run_goes_on(run, server):
    gateway, agent = await run(tools=[{"name": "send_*", "maxCalls": 1}])
    server.answer_at_once()
    await agent.call("send_mail")

    assert has(ending_of(await agent.call("send_mail")), outcome="Refused", reason="MaxCallsReached")
    assert text_of(await agent.call("send_fax")) == "done"
    state = await gateway.state()
    assert "cause" not in state
    assert state["usage"]["toolCalls"] == 2


async def test_wrap_up_cuts_and_refuses_tools_but_for_those_allowed(run, server):
    tools = [{"name": "release_lock", "allowDuringWrapUp": True}]
    gateway, agent = await run(budget={"wrapUp": "5m"}, timeout="1h", tools=tools)
    await gateway.restart(time_left=306)
    allowed, ordinary = agent.call("release_lock"), agent.call()

    assert has(ending_of(await ordinary), outcome="TimedOut", clock="Run", reason="WrapUp")
    assert has(ending_of(await agent.call("other")), outcome="Refused", reason="WrapUp")
    next(request for request in server.all("tools/call") if request.params["name"] == "release_lock").answer()
    assert text_of(await allowed) == "done"
    assert "cause" not in await gateway.state()


async def test_a_call_waits_on_its_own_clock_for_what_a_child_holds(run, server):
    gateway, agent = await run(budget={"toolCalls": 2}, tools=[{"name": "hasty", "timeout": "1s"}])
    server.answer_at_once()
    gateway.annotate({"curfew.dev/children": json.dumps({"claims": {"child": {"toolCalls": 2}}})})
    await gateway.state_where(lambda state: "grants" in state)
    patient = agent.call()

    assert has(ending_of(await agent.call("hasty")), outcome="TimedOut", work="NotStarted", sideEffect="None")
    assert not server.all("tools/call")
    gateway.annotate({"curfew.dev/children": json.dumps({"spent": {"toolCalls": 1}})})
    assert text_of(await patient) == "done"
    assert has(ending_of(await agent.call()), reason="ToolCallsExhausted")
    await gateway.terminate()
    assert gateway.ledger()[-1]["childrenUsage"] == {"toolCalls": 1}
