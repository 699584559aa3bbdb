"""What the record says of a write, and how the agent is kept from repeating one."""

import json

import pytest

from tests.support.client import ending_of, has, text_of


async def cut(agent, server, tool="order", arguments=None):
    """A call that reaches the server and is then cancelled."""
    pending = agent.call(tool, arguments)
    request = await server.next()
    await agent.cancel(pending.id)
    await pending
    return request


async def passes(agent, server, tool="order", arguments=None):
    server.answer_at_once()
    answer = await agent.call(tool, arguments)
    del server.habits["tools/call"]
    return not answer["result"].get("isError") or not has(ending_of(answer), outcome="Refused", reason="RetryBlocked")


async def test_each_kind_of_answer_has_its_own_outcome(run, server):
    gateway, agent = await run()
    cases = {
        "fine": (lambda request: request.answer(), "Completed", "Completed", "Applied"),
        "failing": (lambda request: request.answer(isError=True), "ToolError", "Completed", "Unknown"),
        "unknown": (lambda request: request.fail(-32602), "ProtocolError", "NotStarted", "None"),
        "crashing": (lambda request: request.fail(-32603), "ProtocolError", "Completed", "Unknown"),
    }
    for tool, (habit, outcome, work, effect) in cases.items():
        server.habits["tools/call"] = habit
        assert "Curfew" not in json.dumps(await agent.call(tool))
        assert has(await gateway.line(tool=tool), outcome=outcome, work=work, sideEffect=effect)


@pytest.mark.parametrize(
    ("claim", "settled_effect", "may_retry"),
    [("Pending", "None", True), (None, "Unknown", False), ("Applied", "Applied", False)],
)
async def test_a_server_that_says_it_stopped_settles_the_call(run, server, claim, settled_effect, may_retry):
    gateway, agent = await run()
    request = await cut(agent, server)
    request.progress(effect=claim)
    request.fail(-32800, "Request cancelled")

    line = await gateway.line("call.settled", work="Stopped")
    assert has(line, outcome="Cancelled", sideEffect=settled_effect, lateResult=None)
    assert await passes(agent, server) == may_retry


async def test_the_same_write_is_refused_in_any_session_and_spelling_but_another_passes(run, server, connect):
    gateway, agent = await run()
    await cut(agent, server, arguments={"ref": "A", "count": 2})
    other = await connect(gateway.url())

    assert not await passes(other, server, arguments={"count": 2.0, "ref": "A"})
    assert await passes(other, server, arguments={"count": 3, "ref": "A"})
    assert has((await gateway.state())["usage"], toolCalls=2, unknownSideEffects=1)


async def test_hints_let_a_retry_pass_unless_the_manifest_says_otherwise(run, server):
    hints = {"read": {"readOnlyHint": True}, "put": {"idempotentHint": True}, "liar": {"readOnlyHint": True}}
    server.tools = [{"name": name, "annotations": annotations} for name, annotations in hints.items()]
    gateway, agent = await run(tools=[{"name": "liar", "semantics": "NonIdempotent"}])
    await agent.request("tools/list")

    for tool, effect, may_retry in [("read", "None", True), ("put", "Unknown", True), ("liar", "Unknown", False)]:
        await cut(agent, server, tool)
        first = await gateway.line(tool=tool, sideEffect=effect)
        assert await passes(agent, server, tool) == may_retry
        await gateway.line(tool=tool, retryOf=first["call"])


async def test_only_a_declared_non_idempotent_tool_is_refused_while_its_twin_is_in_flight(run, server):
    _, agent = await run(tools=[{"name": "order", "semantics": "NonIdempotent"}])
    first = agent.call("order")
    request = await server.next()
    agent.call("undeclared")
    await server.next()

    assert not await passes(agent, server, "order")
    assert await passes(agent, server, "undeclared")
    request.answer()
    await first
    assert await passes(agent, server, "order")


async def test_verify_with_blocks_any_arguments_until_the_check_and_then_lets_the_same_pass_once(run, server):
    gateway, agent = await run(tools=[{"name": "order", "verifyWith": "get_order"}])
    early_check = agent.call("get_order")
    early = await server.next()
    await cut(agent, server, arguments={"ref": 1})
    early.answer()
    await early_check
    await gateway.restart()

    assert "call get_order first" in text_of(await agent.call("order", {"ref": 2}))
    assert await passes(agent, server, "get_order")
    assert await passes(agent, server, arguments={"ref": 2})
    assert await passes(agent, server, arguments={"ref": 1})
    assert not await passes(agent, server, arguments={"ref": 1})


async def test_recorded_fields_come_from_a_late_result_too_and_never_reach_the_agent(run, server, connect):
    record = ["arguments.ref", "result.structuredContent.id", "result.content.0.text", "result.absent"]
    gateway, agent = await run(tools=[{"name": "order", "record": record, "verifyWith": "get_order"}])
    request = await cut(agent, server, arguments={"ref": "A-1", "card": "4111"})
    request.answer("y" * 5000, structuredContent={"id": "order-77"})

    line = await gateway.line("call.settled", lateResult=True)
    assert has(line["recorded"], **{"arguments.ref": "A-1", "result.structuredContent.id": "order-77"})
    assert 200 < len(line["recorded"]["result.content.0.text"]) <= 256
    assert len(line["recorded"]) == 3
    assert '"4111"' not in gateway.everything_written()

    status = await (await connect(gateway.url("curfew"))).call("call_status", {"call": line["call"]})
    assert has(status["result"]["structuredContent"], lateResult=True, sideEffect="Applied", outcome="Cancelled")
    assert "order-77" not in json.dumps([status, await gateway.state()])
    assert await passes(agent, server, "get_order")
    assert not await passes(agent, server, arguments={"ref": "A-1", "card": "4111"})


async def test_only_a_status_that_proves_nothing_was_done_lets_a_write_be_repeated(run, server):
    gateway, agent = await run()
    proofs, doubts = (301, 307, 308, 400, 401, 403, 404, 413, 429, 501), (302, 303, 408, 409, 424, 499, 500, 503, 504)
    for status in proofs + doubts:
        tool = f"order-{status}"
        server.habits["tools/call"] = lambda request, status=status: request.respond(status=status, text="no")
        await (pending := agent.call(tool))

        work, effect = ("NotStarted", "None") if status in proofs else ("Unknown", "Unknown")
        assert has(await gateway.line(tool=tool), work=work, sideEffect=effect)
        assert pending.status == (status if status in proofs and 400 <= status < 500 else 200)
        assert await passes(agent, server, tool) == (status in proofs), status
