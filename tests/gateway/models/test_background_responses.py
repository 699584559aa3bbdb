from tests.support.waiting import until


async def begin(agent, **options):
    return (await agent.ask("responses", background=True, **options)).json["id"]


async def cancelled(mock):
    await until(lambda: mock.responses["resp_0001"].status == "cancelled", "the cancellation")


async def test_it_is_in_flight_until_it_ends_though_nobody_polls(run, mock):
    gateway, agent = await run({"tokens": 10_000}, idleTimeout="2s")
    response_id = await begin(agent)
    await until(lambda: len(mock.received) > 5, "polls for longer than the idle timeout")
    assert (await gateway.state())["usage"]["inFlight"] == 1
    mock.complete(response_id)
    line = await gateway.line()
    assert (line["outcome"], line["taskId"]) == ("Completed", response_id)
    assert line["inputTokens"] + line["outputTokens"] == mock.tokens


async def test_it_is_settled_once_and_before_the_agent_sees_the_result(run, mock):
    gateway, agent = await run({"tokens": 10_000})
    response_id = await begin(agent)
    mock.complete(response_id)
    for _ in range(2):
        assert (await agent.send("GET", f"responses/{response_id}")).json["status"] == "completed"
        assert (await gateway.state())["usage"]["tokens"] == mock.tokens


async def test_a_stop_cancels_it_by_id(run, mock):
    gateway, agent = await run()
    await begin(agent)
    gateway.stop()
    await cancelled(mock)
    assert (await gateway.line("call.settled"))["work"] == "Stopped"


async def test_the_agent_may_cancel_it(run, mock):
    gateway, agent = await run()
    response_id = await begin(agent)
    assert (await agent.send("POST", f"responses/{response_id}/cancel")).json["status"] == "cancelled"
    line = await gateway.line(call=1)
    assert (line["reason"], line["work"]) == ("AgentCancelled", "Stopped")
    assert (await agent.send("GET", f"responses/{response_id}")).json["status"] == "cancelled"


async def test_one_that_is_cut_before_its_id_is_known_is_cancelled_when_it_is(run, mock):
    _, agent = await run(timeout="1s")
    assert (await agent.ask("responses", background=True, how={"hang_after": 0})).status == 504
    mock.release.set()
    await cancelled(mock)


async def test_a_late_result_never_reaches_the_agent(run, mock):
    gateway, agent = await run(timeout="1s")
    await agent.ask("responses", background=True, how={"hang_after": 0})
    mock.complete("resp_0001")
    mock.release.set()
    assert (await gateway.line("call.settled", lateResult=True))["work"] == "Completed"
    response = (await agent.send("GET", "responses/resp_0001")).json
    assert (response["status"], response["output"], response["error"]["code"]) == ("failed", [], "TotalTimeout")


async def test_a_poll_that_is_under_way_ends_with_it(run, mock):
    gateway, agent = await run(timeout="3s")
    await begin(agent)
    await until(lambda: len(mock.received) > 1, "the gateway's first poll")
    poll = await agent.send("GET", "responses/resp_0001", headers={"Mock-Behaviour": '{"hang_after": 0}'})
    assert poll.status in (200, 504) and "timed out" in poll.message
    assert all(line["durationMs"] < 3000 for line in gateway.ledger(event="call.ended", call=2))


async def test_it_outlives_its_stream(run, mock):
    gateway, agent = await run()
    async with agent.open("responses", background=True, stream=True, how={"hang_after": 1}) as stream:
        await stream.content.readany()
        stream.close()
    await agent.send("GET", "models")
    mock.release.set()
    assert (await gateway.line(call=1))["outcome"] == "Completed"


async def test_a_restarted_gateway_cancels_and_charges_it(run, mock):
    gateway, agent = await run({"tokens": 10_000})
    await begin(agent)
    await gateway.restart()
    await cancelled(mock)
    line = await gateway.line()
    assert (line["reason"], line["estimated"], line["taskId"]) == ("GatewayRestarted", True, "resp_0001")
