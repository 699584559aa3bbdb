import asyncio

import pytest

from tests.support.client import ending_of, has, text_of
from tests.support.waiting import until


async def test_the_agents_cancel_reaches_the_server_with_the_same_id_while_the_call_still_runs(run, server):
    gateway, agent = await run()
    agent.call(id="abc")
    request = await server.next()
    await agent.cancel("abc", "took too long")

    assert await server.cancellation() == {"requestId": "abc", "reason": "the agent cancelled the call: took too long"}
    assert server.all("notifications/cancelled")[0].headers["Mcp-Session-Id"] == request.headers["Mcp-Session-Id"]
    assert not request.disconnected.is_set()
    assert has(await gateway.line(tool="work"), outcome="Cancelled", reason="AgentCancelled", work="Unknown")


async def test_an_agent_that_dies_cancels_its_calls(run, server):
    gateway, agent = await run()
    pending = agent.call()
    request = await server.next()
    pending.hang_up()

    assert (await server.cancellation())["requestId"] == request.id
    assert has(await gateway.line(tool="work"), outcome="Cancelled", reason="AgentCancelled")


async def test_a_server_without_sessions_is_notified_and_disconnected(run, server):
    server.sessions = False
    _, agent = await run()
    pending = agent.call()
    request = await server.next()
    await agent.cancel(pending.id)

    await request.disconnected.wait()
    assert (await server.cancellation())["requestId"] == request.id


async def test_a_cancel_for_an_unused_id_does_not_hit_a_later_call(run, server):
    _, agent = await run()
    server.answer_at_once()
    await agent.cancel(9)

    assert text_of(await agent.call(id=9)) == "done"
    assert not server.all("notifications/cancelled")


async def test_the_ids_1_and_quoted_1_are_different_calls(run, server):
    _, agent = await run()
    number = agent.call(id=1)
    first = await server.next()
    quoted = agent.call(id="1")
    await server.next()
    await agent.cancel("1")

    assert (await quoted)["id"] == "1"
    assert (await server.cancellation())["requestId"] == "1"
    first.answer()
    assert has(await number, id=1)
    assert text_of(await number) == "done"


@pytest.mark.parametrize("sessions", [True, False])
async def test_a_cancel_never_ends_another_clients_call_of_the_same_id(run, server, connect, sessions):
    server.sessions = sessions
    gateway, agent = await run()
    other = await connect(gateway.url())
    theirs = other.call(id=1)
    request = await server.next()
    agent.call(id=1)
    await server.next()
    await agent.cancel(1)

    request.answer()
    assert text_of(await theirs) == "done"


async def test_a_late_result_is_dropped_and_logged_and_the_session_goes_on(run, server):
    gateway, agent = await run(tools=[{"name": "slow", "timeout": "1s"}])
    pending = agent.call("slow", meta={"progressToken": 1})
    request = await server.next()
    await pending
    request.progress(1)
    request.answer("too late")

    settled = await gateway.line("call.settled", tool="slow")
    assert has(settled, outcome="TimedOut", lateResult=True, work="Completed", sideEffect="Applied")
    assert len(pending.messages) == 1
    assert "too late" not in gateway.everything_written()
    server.answer_at_once()
    assert text_of(await agent.call()) == "done"
    assert has((await gateway.state())["usage"], timeouts=1, lateResults=1, unknownSideEffects=0)


async def test_a_cancellation_that_overtook_its_request_is_sent_again(run, server):
    _, agent = await run()
    pending = agent.call()
    request = await server.next()
    await agent.cancel(pending.id)
    await server.cancellation()
    request.write(b": only now does the server begin\n\n")

    await until(lambda: len(server.all("notifications/cancelled")) == 2)


async def test_a_cut_calls_question_is_declined_and_never_reaches_the_agent(run, server):
    _, agent = await run()
    pending = agent.call()
    request = await server.next()
    await agent.cancel(pending.id)
    request.send(id="q", method="sampling/createMessage", params={})

    assert has((await server.next(None)).message, id="q", result=None)
    await pending
    assert not pending.of("sampling/createMessage")


async def test_ending_a_session_cancels_its_calls_first(run, server):
    _, agent = await run()
    pending = agent.call()
    await server.next()
    await agent.http("DELETE")

    assert has(ending_of(await pending), reason="AgentCancelled")
    assert [stream.method for stream in server.heard[-2:]] == ["notifications/cancelled", "DELETE"]


async def test_an_ending_does_not_wait_for_a_server_that_hangs_on_the_cancellation(run, server):
    server.habits["notifications/cancelled"] = lambda request: None
    gateway, agent = await run()
    calls = [agent.call(arguments={"n": n}) for n in range(150)]
    await until(lambda: len(server.all("tools/call")) == 150)
    gateway.stop()

    assert {ending_of(answer)["reason"] for answer in await asyncio.gather(*calls)} == {"StopRequested"}
    await until(lambda: len(server.all("notifications/cancelled")) == 150)
    state = await gateway.state_where(lambda state: "closedAt" in state)
    assert (state["unresolvedCallCount"], len(state["unresolvedCalls"])) == (150, 20)
