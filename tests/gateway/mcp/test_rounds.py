"""2026's `input_required`: the client comes back with a new request, and it is still the same call."""

from tests.support.client import MODERN, ending_of, has, text_of

QUESTION = {"resultType": "input_required", "inputRequests": {"q": {"method": "elicitation/create"}}}


async def asked(agent, server, tool="work", **state):
    pending = agent.call(tool, {"a": 1})
    (await server.next()).result(QUESTION | state)
    return (await pending)["result"]["requestState"]


async def test_rounds_are_one_call_whose_idle_clock_pauses_and_whose_total_does_not(run, server):
    tools = [{"name": "work", "semantics": "NonIdempotent", "maxCalls": 1}, {"name": "short", "timeout": "3s"}]
    gateway, agent = await run(revision=MODERN, idleTimeout="1500ms", tools=tools)
    state, short_state = await asked(agent, server, requestState="the server's"), await asked(agent, server, "short")
    await gateway.line(tool="short", clock="Total")

    assert has(ending_of(await agent.call("short", {"a": 1}, requestState=short_state)), clock="Total")
    pending = agent.call("work", {"a": 1}, requestState=state, inputResponses={"q": {}})
    request = await server.next()
    assert has(request.params, name="work", requestState="the server's", inputResponses={"q": {}})
    request.answer()
    assert text_of(await pending) == "done"
    await gateway.line(tool="work", outcome="Completed")
    assert len(gateway.ledger(event="call.started")) == 2


async def test_a_server_that_gave_no_state_gets_none_back(run, server):
    _, agent = await run(revision=MODERN)
    agent.call("work", {"a": 1}, requestState=await asked(agent, server))
    assert "requestState" not in (await server.next()).params


async def test_a_rounds_state_buys_no_free_call_of_another_tool(run, server):
    _, agent = await run(revision=MODERN, budget={"toolCalls": 1})
    answer = await agent.call("other", {"a": 1}, requestState=await asked(agent, server))
    assert has(ending_of(answer), reason="ToolCallsExhausted")
