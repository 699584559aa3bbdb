"""Built-in calls, as the gateway reads them from what the model says and is told."""

import aiohttp
import pytest
from aiohttp.test_utils import RawTestServer

from tests.support.client import has
from tests.support.provider import KEY, ScriptedProvider, Turn, Use
from tests.support.waiting import until


class Conversation:
    """The model asks for whichever tools the test names."""

    def __init__(self):
        self.provider = ScriptedProvider({"": iter(lambda: Turn(uses=self._next), None)})
        self._next, self._messages = [], [{"role": "user", "content": "Go."}]

    def entry(self, url):
        price = {"model": "*", "inputUSDPerMillionTokens": 1, "outputUSDPerMillionTokens": 1}
        headers = [{"name": "x-api-key", "value": KEY}]
        return {"name": "models", "api": "Anthropic", "url": url, "headers": headers, "prices": [price]}

    async def turn(self, gateway, *uses):
        """The ids of the calls, or None if the model call is refused."""
        self._next = uses
        body = {"model": "m", "max_tokens": 100, "tools": [{"name": "any"}], "messages": self._messages}
        url = gateway.agent_env["ANTHROPIC_BASE_URL"] + "/v1/messages"
        async with aiohttp.request("POST", url, json=body) as response:
            if not response.ok:
                return None
            content = (await response.json())["content"]
        self._messages.append({"role": "assistant", "content": content})
        return [block["id"] for block in content]

    def answer(self, id, text="done", *, is_error=False):
        result = {"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error}
        self._messages.append({"role": "user", "content": [result]})


@pytest.fixture
async def talk():
    conversation = Conversation()
    async with RawTestServer(conversation.provider.handle) as provider:
        conversation.spec = {"modelProviders": [conversation.entry(str(provider.make_url("")))]}
        yield conversation


def built_in(gateway, event="call.ended"):
    return gateway.ledger(event=event, server="@agent")


async def test_nothing_is_read_unless_the_run_asks_for_it(start_gateway, talk):
    gateway = await start_gateway(**talk.spec)
    await talk.turn(gateway, Use("search"))
    assert (await gateway.state())["usage"]["toolCalls"] == 0


async def test_a_call_past_the_ceiling_is_recorded_as_what_it_was_and_ends_the_run(start_gateway, talk):
    gateway = await start_gateway(agent_field={}, budget={"toolCalls": 2}, **talk.spec)
    first, second = await talk.turn(gateway, Use("search", {"for": "private"}), Use("fetch"))
    talk.answer(first)
    talk.answer(second, is_error=True)
    [third] = await talk.turn(gateway, Use("write"))
    talk.answer(third)

    assert await talk.turn(gateway) is None
    await gateway.line(tool="write")
    outcomes = {call["tool"]: call["outcome"] for call in built_in(gateway)}
    assert outcomes == {"search": "Completed", "fetch": "ToolError", "write": "Completed"}
    state = await gateway.state()
    assert (state["cause"]["reason"], state["usage"]["toolCalls"]) == ("ToolCallsExhausted", 3)
    assert "private" not in gateway.everything_written()


async def test_a_servers_tools_are_left_to_it_by_any_frameworks_name_after_a_restart_too(
    start_gateway, talk, server, connect
):
    server.tools = [{"name": "get.order", "inputSchema": {}}]
    gateway = await start_gateway(agent_field={}, toolServers=[server.entry("my-crm")], **talk.spec)
    await (await connect(gateway.agent_env["CURFEW_MCP_MY_CRM_URL"])).request("tools/list")
    await gateway.restart()

    theirs = ["get.order", "get_order", "my-crm_get_order", "mcp__my_crm__get_order", "curfew_run_status"]
    await talk.turn(gateway, *map(Use, [*theirs, "forget_order", "shop_get_order"]))

    await gateway.line("call.started", tool="shop_get_order")
    assert [call["tool"] for call in built_in(gateway, "call.started")] == ["forget_order", "shop_get_order"]


async def test_a_loop_that_cannot_be_refused_still_stops_the_run(start_gateway, talk):
    gateway = await start_gateway(agent_field={}, budget={"maxRepeats": 2}, **talk.spec)
    while ids := await talk.turn(gateway, Use("search")):
        talk.answer(*ids)
    state = await gateway.state()
    assert (state["usage"]["toolCalls"], state["cause"]["reason"]) == (1 + 2 + 2, "Looping")


async def test_a_tool_that_is_only_seen_does_not_keep_a_run_from_being_idle(start_gateway, talk):
    gateway = await start_gateway(agent_field={}, budget={"idleTimeout": "2s"}, **talk.spec)
    await talk.turn(gateway, Use("hang"))
    assert has(await gateway.line(tool="hang"), outcome="Cancelled", reason="Idle", work="Unknown")


async def test_a_tool_that_slips_past_working_hooks_is_counted_and_warned_of(preset, talk):
    gateway, agent = await preset(spec=talk.spec)
    agent.hook("UserPromptSubmit")
    await gateway.restart()
    hooked, denied, invalid = await talk.turn(gateway, Use("Read"), Use("Edit"), Use("NoSuchTool"))
    agent.report(agent.ask("Read", hooked), "text")
    agent.ask("Edit", denied)
    talk.answer(hooked)
    talk.answer(denied, is_error=True)
    talk.answer(invalid, is_error=True)
    [slipped] = await talk.turn(gateway, Use("Write"))
    assert "warnings" not in await gateway.state()

    talk.answer(slipped)
    await talk.turn(gateway)

    await until(lambda: len(built_in(gateway)) == 3)
    outcomes = [(call["tool"], call["outcome"]) for call in built_in(gateway)]
    assert outcomes == [("Read", "Completed"), ("Edit", "Cancelled"), ("Write", "Completed")]
    assert has(built_in(gateway)[1], work="NotStarted", sideEffect="None")
    assert "a tool ran with no hook before it" in (await gateway.state())["warnings"][0]["message"]
