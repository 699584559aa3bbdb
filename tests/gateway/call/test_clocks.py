import asyncio

from tests.support.client import MODERN, ending_of, has, text_of


async def keep_reporting(request, pending, **more):
    for step in range(10_000):
        if pending.is_done:
            return
        request.progress(step, **more)
        await asyncio.sleep(0.05)


async def test_a_hung_tool_hits_its_idle_clock_and_the_server_hears_the_same_sentence(run, server):
    gateway, agent = await run(idleTimeout="1s")
    answer = await agent.call("lookup", id=7)

    assert has(ending_of(answer), outcome="TimedOut", clock="Idle", work="Unknown", sideEffect="Unknown")
    line = await gateway.line(tool="lookup")
    assert has(line, clock="Idle", requestId=7, serverVersion="4.2", kind="Tool", server="tools")
    assert line["durationMs"] >= 1000
    assert "idle timeout of 1s" in line["message"]
    assert line["message"] in text_of(answer)
    assert await server.cancellation() == {"requestId": 7, "reason": line["message"]}
    assert "structuredContent" not in answer["result"]


async def test_progress_resets_the_idle_clock_but_not_the_total_and_stays_hidden_unasked(run, server):
    _, agent = await run(timeout="4s", idleTimeout="2500ms")
    pending = agent.call()
    await keep_reporting(await server.next(), pending)

    assert has(ending_of(await pending), clock="Total")
    assert "total timeout of 4s" in text_of(await pending)
    assert len(pending.messages) == 1


async def test_one_progress_then_silence_meets_the_total_clock_and_the_answer_says_how_far_it_got(run, server):
    gateway, agent = await run(timeout="2s")
    pending = agent.call()
    (await server.next()).progress(3, total=10, message="rows", phase="billing-db")

    text = text_of(await pending)
    assert "Last progress: 3 of 10 (rows)" in text
    assert "Last phase: billing-db" in text
    line = await gateway.line(tool="work", clock="Total", progressCount=1)
    assert [phase["name"] for phase in line["phases"]] == ["billing-db"]


async def test_comments_and_log_messages_are_not_progress(run, server):
    _, agent = await run(idleTimeout="1s")
    pending = agent.call()
    request = await server.next()
    while not pending.is_done:
        request.write(b": ping\n\n")
        request.send(method="notifications/message", params={"level": "info", "data": "busy"})
        await asyncio.sleep(0.05)

    assert has(ending_of(await pending), clock="Idle")
    assert pending.of("notifications/message")


async def test_an_exact_entry_beats_the_first_glob_which_beats_the_server(run, server):
    tools = [{"name": "ex*", "timeout": "2m"}, {"name": "*ports", "timeout": "3m"}, {"name": "export", "timeout": "4m"}]
    gateway, agent = await run(timeout="1m", tools=tools)
    server.answer_at_once()
    for tool, minutes in {"export": 4, "exports": 2, "other": 1}.items():
        await agent.call(tool)
        assert has(await gateway.line("call.started", tool=tool), timeoutMs=minutes * 60_000)


async def test_the_tool_gets_the_time_left_and_the_agent_can_only_shorten_it(run, server):
    _, agent = await run(timeout="5m")

    async def time_left(**asked):
        agent.call(**asked)
        request = await server.next()
        assert request.headers.getall("Curfew-Timeout-Ms") == [str(request.meta["dev.curfew/timeoutMs"])]
        return request.meta["dev.curfew/timeoutMs"]

    assert 200_000 < await time_left() <= 300_000
    assert 200_000 < await time_left(meta={"dev.curfew/timeoutMs": 10**9}) <= 300_000
    assert 200_000 < await time_left(meta={"dev.curfew/timeoutMs": "soon"}) <= 300_000
    assert await time_left(headers={"Curfew-Timeout-Ms": "90000"}) <= 90_000
    assert "which the agent asked for" in text_of(await agent.call(meta={"dev.curfew/timeoutMs": 100}))


async def test_the_time_left_is_never_more_than_the_runs(run, server):
    _, agent = await run(timeout="1h", budget={"timeout": "5m", "wrapUp": "2m"})
    agent.call()
    assert (await server.next()).meta["dev.curfew/timeoutMs"] <= 180_000


async def test_other_requests_have_clocks_too_and_get_a_json_rpc_error(run):
    _, agent = await run(timeout="1s")
    answer = await agent.request("resources/read", {"uri": "file:///x"})

    assert not -32768 <= answer["error"]["code"] <= -32000
    assert has(ending_of(answer), clock="Total", method="resources/read", sideEffect="None")


async def test_on_2026_the_answer_is_marked_complete_and_the_server_is_cancelled_by_a_disconnect(run, server):
    _, agent = await run(timeout="1s", revision=MODERN)
    answer = await agent.call()

    assert answer["result"]["resultType"] == "complete"
    await (await server.next()).disconnected.wait()
    assert not server.all("notifications/cancelled")


async def test_waiting_for_a_person_pauses_the_idle_clock_and_never_the_total(run, server):
    _, agent = await run(idleTimeout="1500ms", tools=[{"name": "short", "timeout": "3s"}])
    patient, short = agent.call("patient"), agent.call("short")
    for request in (await server.next(), await server.next()):
        request.send(id=request.params["name"], method="elicitation/create", params={"message": "Sure?"})

    assert has(ending_of(await short), clock="Total")
    assert not patient.is_done
    await agent.send(id=(await patient.first("elicitation/create"))["id"], result={"action": "accept"})
    assert (await server.next(None)).message["result"] == {"action": "accept"}
    assert has(ending_of(await patient), clock="Idle")


async def test_progress_reaches_the_agent_under_its_own_token_at_a_bounded_rate_with_the_latest_last(run, server):
    gateway, agent = await run()
    pending = agent.call(meta={"progressToken": 5})
    request = await server.next()
    for step in range(1, 1001):
        request.progress(step)
    request.answer()
    await pending

    line = await gateway.line(tool="work", progressCount=1000)
    seen = [message["params"] for message in pending.of("notifications/progress")]
    assert {params["progressToken"] for params in seen} == {5}
    assert [params["progress"] for params in seen[:20]] == list(range(1, 21))
    assert seen[-1]["progress"] == 1000
    assert len(seen) <= 20 + 10 * line["durationMs"] / 1000 + 2
    assert "result" in pending.messages[-1]


async def test_progress_on_the_sessions_get_stream_counts_and_ends_with_the_call(run, server):
    gateway, agent = await run()
    listening, pending = agent.http("GET"), agent.call(meta={"progressToken": "mine"})
    stream, request = await server.next("GET"), await server.next()
    request.progress(1, on=stream)
    assert (await pending.first("notifications/progress"))["params"]["progressToken"] == "mine"

    await agent.cancel(pending.id)
    await gateway.line(tool="work", progressCount=1)
    request.progress(2, on=stream)
    stream.send(id=request.id, result={"content": []})
    stream.send(method="notifications/tools/list_changed")
    await listening.first("notifications/tools/list_changed")
    assert len(listening.messages) == 1
