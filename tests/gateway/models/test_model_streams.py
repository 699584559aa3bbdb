import asyncio

from tests.support.model_agent import ENDPOINTS
from tests.support.waiting import until

ENDINGS = ("[DONE]", "response.completed", "message_stop")


async def read_until(response, text):
    while text not in (line := (await response.content.readline()).decode()):
        assert line, f"the stream ended without {text}"


async def test_streams_are_relayed_as_they_come(run, mock):
    _, agent = await run({"tokens": 10_000})
    streams = [await agent.open(endpoint, stream=True, how={"hang_after": 4}) for endpoint in ENDPOINTS]
    for stream in streams:
        await read_until(stream, " word")
    mock.release.set()
    for stream, ending in zip(streams, ENDINGS, strict=True):
        assert ending in await stream.text()


async def test_a_stop_cuts_streams_and_cancels_them_upstream(run, mock):
    gateway, agent = await run({"tokens": 10_000})
    streams = [await agent.open(endpoint, stream=True, how={"hang_after": 4}) for endpoint in ENDPOINTS]
    gateway.stop("wrong dataset")
    await until(lambda: all(one.was_cancelled for one in mock.received))
    for stream, ending in zip(streams, ENDINGS, strict=True):
        text = await stream.text()
        last_event = text.split("\n\n")[-2]
        assert last_event.startswith("event: error") and "wrong dataset" in last_event and ending not in text
    refusal = await agent.ask("messages")
    assert (refusal.status, refusal.json["error"]["code"], len(mock.received)) == (403, "StopRequested", 3)
    line = await gateway.line(call=1)
    assert (line["outcome"], line["work"], line["estimated"]) == ("Cancelled", "Unknown", True)
    assert len(" word" * 4) <= line["outputTokens"] <= 100


async def test_a_stream_goes_on_through_the_wrap_up_and_is_cut_at_the_deadline(run, mock):
    gateway, agent = await run({"timeout": "8s", "wrapUp": "7s"})
    stream = await agent.open("messages", stream=True, how={"hang_after": 4})
    assert "DeadlineExceeded" in await stream.text()
    await until(lambda: mock.received[0].was_cancelled)
    line = await gateway.line(call=1)
    assert (line["outcome"], line["clock"], line["reason"]) == ("TimedOut", "Run", "DeadlineExceeded")


async def test_an_agent_that_hangs_up_cancels_the_call(run, mock):
    gateway, agent = await run()
    stream = await agent.open("messages", stream=True, how={"hang_after": 3})
    whole = asyncio.create_task(agent.ask("messages", how={"hang_after": 0}))
    await until(lambda: mock.in_flight == 2)
    stream.close()
    whole.cancel()
    await until(lambda: all(one.was_cancelled for one in mock.received))
    assert [(await gateway.line(call=call))["reason"] for call in (1, 2)] == ["AgentCancelled"] * 2


async def test_chunks_reset_the_idle_clock_and_not_the_total(run):
    gateway, agent = await run(timeout="3s", idleTimeout="2s")
    answer = await agent.ask("messages", cap=1000, stream=True, how={"pace": 0.05, "output": 1000})
    assert "total timeout of 3s" in answer.text
    assert (await gateway.line())["clock"] == "Total"


async def test_a_slow_reader_holds_the_provider_back_but_not_the_ending(run, mock):
    gateway, agent = await run(timeout="4s", idleTimeout="2s")
    flood = {"output": 4000, "repeat": 10_000}
    async with agent.open("chat/completions", cap=4000, stream=True, how=flood) as stream:
        assert (await gateway.line())["clock"] == "Total"
        await until(lambda: mock.received[0].was_cancelled)
        assert mock.received[0].events_sent < 1000
        *chunks, last, _ = (await stream.text()).split("\n\n")
    assert all(chunk.endswith("null}]}") for chunk in chunks) and "TotalTimeout" in last
