"""An agent whose hooks tell of work that no metered answer explains."""

import json

import aiohttp
import pytest

from curfew.api.codes import Reason
from curfew.api.resources.status import RunStatus, Usage
from curfew.api.wire.amounts import Amount
from curfew.api.wire.orders import STOP_ANNOTATION, STOP_REASON_ANNOTATION
from curfew.api.wire.state import GatewayState, Totals
from curfew.rules.run.bypass import MAX_REMEMBERED, ModelRecord, needs_every_model_call
from curfew.rules.run.conclusion import with_gateway_state
from curfew.rules.run.exit_codes import usage_line
from tests.gateway.agent.test_model_traffic import talk as talk
from tests.support.client import has
from tests.support.manifests import plan
from tests.support.provider import Use
from tests.support.workloads.coding_agent import StandIn

MODELS = {"name": "models", "api": "Anthropic", "url": "http://127.0.0.1:9"}


async def warnings_of(gateway):
    return [warning["reason"] for warning in (await gateway.state()).get("warnings", [])]


async def post(gateway, event, **fields):
    url = f"http://{gateway.address}/agent/hooks/{event}"
    async with aiohttp.request("POST", url, json={"hook_event_name": event, **fields}) as response:
        return json.dumps(await response.json())


@pytest.mark.parametrize(
    ("budget", "provider", "is_needed"),
    [
        ({"tokens": 9}, {}, True),
        ({"costUSD": 1}, {}, True),
        ({}, {"models": ["a"]}, True),
        ({"toolCalls": 9}, {}, False),
    ],
)
def test_tokens_dollars_and_a_list_of_models_need_every_model_call(budget, provider, is_needed):
    made = plan(budget={"timeout": "1m", **budget}, modelProviders=[MODELS | provider])
    assert needs_every_model_call(made) is is_needed


def test_the_record_of_tool_calls_is_bounded_and_keeps_an_id_that_is_used_again():
    record = ModelRecord()
    for number in range(MAX_REMEMBERED * 2):
        record.note_tool(str(number), "Read")
        record.note_tool("call_0", "Read")
    assert len(record.tool_names) == MAX_REMEMBERED and "call_0" in record.tool_names and "0" not in record.tool_names


async def test_a_metered_answer_excuses_its_own_tools_after_a_restart_too_and_no_others(preset, talk):
    gateway, agent = await preset(spec=talk.spec, budget={"costUSD": 1})
    agent.hook("UserPromptSubmit")
    first, second = await talk.turn(gateway, Use("Read"), Use("Read"))
    assert not agent.ask("Read", first)["denial"]
    await gateway.restart()
    assert not agent.ask("Read", second)["denial"]
    assert not (await gateway.state())["usage"]["incomplete"]

    assert "go around the gateway" in agent.ask("mcp__plugin_curfew_curfew__run_status", "from elsewhere")["denial"]

    await gateway.restart()
    await gateway.terminate()
    [last] = gateway.ledger(event="run.ended")
    assert has(last, reason=Reason.GATEWAY_BYPASSED) and last["usage"]["incomplete"]


async def test_each_turn_that_ends_with_an_answer_needs_a_model_call_of_its_own(preset, talk):
    gateway, agent = await preset(spec=talk.spec, budget={"tokens": 100_000})
    agent.hook("UserPromptSubmit", session_id="a")
    await talk.turn(gateway)
    agent.hook("UserPromptSubmit", session_id="a")
    agent.hook("Stop", session_id="a", last_assistant_message="Metered.")
    agent.hook("UserPromptSubmit", session_id="a")
    agent.hook("Stop", session_id="a")
    assert "cause" not in await gateway.state()

    agent.hook("UserPromptSubmit", session_id="a")
    agent.hook("Stop", session_id="a", last_assistant_message="From elsewhere.")

    assert has((await gateway.state())["cause"], reason="GatewayBypassed")


async def test_with_no_such_limit_tools_are_denied_with_one_warning_and_the_run_goes_on(preset):
    gateway, agent = await preset(spec={"modelProviders": [MODELS]})
    assert all("go around the gateway" in agent.use(tool) for tool in ("Read", "Edit"))
    state = await gateway.state()
    assert "cause" not in state and state["usage"]["incomplete"]
    assert await warnings_of(gateway) == ["GatewayBypassed"]


async def test_a_run_that_meters_no_model_keeps_its_tools_and_its_usage_is_incomplete(preset):
    gateway, agent = await preset()
    assert agent.use("Read") == "done"
    assert (await gateway.state())["usage"]["incomplete"]


async def test_a_resumed_conversation_may_begin_at_one_tool_that_an_earlier_run_deferred(start_gateway, launch):
    gateway = await start_gateway(agent_field={"preset": "ClaudeCode"}, modelProviders=[MODELS])
    agent = StandIn(launch(gateway, "claude", "-p", "--resume", "id").env)
    assert [bool(agent.ask("Read")["denial"]) for _ in range(2)] == [False, True]


async def test_a_script_excuses_the_tools_that_it_calls_and_no_call_of_a_models(start_gateway, talk):
    providers = [*talk.spec["modelProviders"], MODELS | {"name": "own", "api": "OpenAI"}]
    gateway = await start_gateway(agent_field={"preset": "Codex"}, modelProviders=providers)
    assert "deny" in await post(gateway, "PreToolUse", tool_name="view_image", tool_use_id="exec-1")
    await talk.turn(gateway, Use("exec"))
    assert await post(gateway, "PreToolUse", tool_name="view_image", tool_use_id="exec-2") == "{}"
    assert "deny" in await post(gateway, "PreToolUse", tool_name="view_image", tool_use_id="call_3")


async def test_where_hooks_give_no_id_each_metered_tool_call_excuses_one(start_gateway, talk):
    providers = [*talk.spec["modelProviders"], MODELS | {"name": "own", "api": "Gemini"}]
    gateway = await start_gateway(agent_field={"preset": "GeminiCLI"}, modelProviders=providers)
    await post(gateway, "AfterAgent", prompt_response="[no response text]")
    await talk.turn(gateway, Use("glob"))
    assert await post(gateway, "BeforeTool", tool_name="glob") == "{}"
    assert await post(gateway, "BeforeTool", tool_name="read_file", original_request_name="glob") == "{}"
    assert await warnings_of(gateway) == []
    assert "deny" in await post(gateway, "BeforeTool", tool_name="glob")


async def test_the_output_is_the_last_message_after_a_restart_between_two_turns(preset):
    gateway, agent = await preset()
    agent.hook("Stop", last_assistant_message="Waiting.")
    await gateway.restart()
    agent.hook("Stop", last_assistant_message="All done.")
    assert (await gateway.state())["output"] == "All done."


async def test_an_agent_that_fails_at_its_start_gets_no_advice_on_hooks(preset):
    gateway, _ = await preset()
    gateway.annotate({STOP_ANNOTATION: "the agent exited with code 1", STOP_REASON_ANNOTATION: "AgentFailed"})
    await gateway.terminate()
    assert gateway.log() == ""
    assert not gateway.ledger(event="run.ended")[0]["usage"]["incomplete"]


def test_a_childs_incomplete_usage_marks_its_parents_for_good():
    state = GatewayState(pod_uid="pod", version=1, seq=1, usage=Totals(tokens=5))
    child = Usage(tokens=1, incomplete=True)
    assert "incomplete" not in usage_line(with_gateway_state(RunStatus(), state).usage)
    status = with_gateway_state(RunStatus(), state, Amount(tokens=1) + child.spent)
    assert "incomplete" in usage_line(with_gateway_state(status, state).usage)
