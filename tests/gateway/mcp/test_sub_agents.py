"""A `runs` server, with the test in the controller's place."""

import asyncio
import json
from base64 import b64decode

import mcp
import pytest

from curfew.api.wire.base import encode
from curfew.api.wire.orders import HOLD_ANNOTATION, STOP_ANNOTATION
from curfew.api.wire.sub_agents import (
    MAX_SUB_AGENTS,
    Answer,
    SubAgentOutcome,
    SubAgentReport,
    SubAgentStatus,
)
from tests.support.approvals import answers, waiting
from tests.support.client import MODERN, ending_of, has, text_of
from tests.support.teams import team


@pytest.fixture
def parent(start_gateway, connect):
    async def start(budget=None, **entry):
        gateway = await start_gateway(toolServers=[team("research", "review", **entry)], budget=budget or {})
        return gateway, await connect(gateway.url("team"))

    return start


async def requests(gateway, count=1, having="template"):
    def listed(state):
        return {int(number): one for number, one in state.get("subAgents", {}).items() if having in one}

    return listed(await gateway.state_where(lambda state: len(listed(state)) == count))


def tell(gateway, number, outcome=None, text="", activity=0, **annotations):
    answer = outcome and Answer(outcome=outcome, text=text.encode())
    status = SubAgentStatus(
        name=None if outcome is SubAgentOutcome.NEVER_MADE else "child",
        activity=activity,
        progress=f"step {activity}",
        answer=answer,
    )
    gateway.annotate(
        {"curfew.dev/sub-agents": encode(SubAgentReport(statuses={number: status})).decode(), **annotations}
    )


@pytest.mark.parametrize("mode", ["legacy", MODERN])
async def test_the_official_client_sees_templates_as_tools_and_gets_a_childs_output(parent, mode):
    gateway, _ = await parent()
    task, output = 'Find "it"\n$(now) 🌙', "Found\n\\it"
    async with mcp.Client(gateway.url("team"), mode=mode) as client:
        tools = (await client.list_tools()).tools
        calling = asyncio.create_task(client.call_tool("review", {"input": task, "budget": {"toolCalls": 3}}))
        [(number, request)] = (await requests(gateway)).items()
        tell(gateway, number, SubAgentOutcome.SUCCEEDED, output)
        result = await calling

    assert {tool.name: tool.description for tool in tools} == {"research": "Does research.", "review": "Does review."}
    assert has(request, template="review", budget={"toolCalls": 3}) and b64decode(request["input"]).decode() == task
    assert (result.is_error, result.content[0].text) == (False, output)
    assert has(await gateway.line(tool="review"), outcome="Completed", work="Completed", taskId="child")
    assert await requests(gateway, 0) == {}


async def test_only_the_holder_of_the_key_reads_input_and_output(parent, connect):
    gateway, agent = await parent()
    agent.call("research", {"input": "private task"})
    builtin = await connect(gateway.url("curfew"))
    await builtin.call("report_result", {"achieved": True, "summary": "ok", "output": "private answer"})
    await requests(gateway)

    assert (await gateway.state())["output"] == "private answer"
    for key in None, "wrong", gateway.plan.state_key[:-1]:
        assert await gateway.get("/state", key) == (403, "the state is only for those who have the run's key")
    assert [(await gateway.get(probe))[0] for probe in ("/startupz", "/readyz")] == [200, 200]
    assert gateway.plan.state_key not in json.dumps(gateway.agent_env)
    assert "private task" not in (gateway.folder / "ledger").read_text() + gateway.log()


@pytest.mark.parametrize("outcome", [SubAgentOutcome.FAILED, SubAgentOutcome.STOPPED, SubAgentOutcome.NEVER_MADE])
async def test_a_child_that_did_not_succeed_is_an_error_for_the_model(parent, outcome):
    gateway, agent = await parent()
    call = agent.call("research", {"input": "go"})
    [number] = await requests(gateway)
    tell(gateway, number, outcome, "why not")
    assert (await call)["result"]["isError"] and text_of(await call) == "why not"
    assert has(await gateway.line(tool="research"), outcome="ToolError")


async def test_a_child_whose_end_was_not_seen_may_work_on(parent):
    gateway, agent = await parent()
    call = agent.call("research", {"input": "go"})
    [number] = await requests(gateway)
    tell(gateway, number, SubAgentOutcome.UNCONFIRMED, "its node is lost")
    assert "its node is lost" in text_of(await call)
    assert has(ending_of(await call), outcome="UpstreamLost", work="Unknown", sideEffect="Unknown")


@pytest.mark.parametrize(
    ("outcome", "work"),
    [
        (SubAgentOutcome.STOPPED, "Stopped"),
        (SubAgentOutcome.SUCCEEDED, "Completed"),
        (SubAgentOutcome.NEVER_MADE, "NotStarted"),
    ],
)
async def test_a_timeout_asks_for_a_stop_and_the_work_is_unknown_until_the_child_is_gone(parent, outcome, work):
    gateway, agent = await parent(timeout="1s")
    assert has(ending_of(await agent.call("research", {"input": "go"})), outcome="TimedOut", work="Unknown")
    [(number, request)] = (await requests(gateway, having="cancelled")).items()
    assert "input" not in request and "1s" in request["cancelled"]
    tell(gateway, number, outcome, "too late")
    assert has(await gateway.line("call.settled", work=work), outcome="TimedOut")


async def test_the_agents_cancel_asks_for_a_stop(parent):
    gateway, agent = await parent()
    call = agent.call("research", {"input": "go"})
    await requests(gateway)
    await agent.cancel(call.id)
    assert await requests(gateway, having="cancelled")
    assert has(await gateway.line(tool="research"), outcome="Cancelled", work="Unknown")


async def test_at_the_parents_end_its_calls_are_cut_and_none_is_called_stopped(parent):
    gateway, agent = await parent()
    call = agent.call("research", {"input": "go"})
    [number] = await requests(gateway)
    tell(gateway, number, **{STOP_ANNOTATION: "enough"})
    assert has(ending_of(await call), outcome="Cancelled", work="Unknown")


async def test_a_childs_activity_is_progress_and_its_silence_is_idleness(parent):
    gateway, agent = await parent(idleTimeout="4s")
    call = agent.call("research", {"input": "go"}, meta={"progressToken": "mine"})
    [number] = await requests(gateway)
    for activity in range(12):
        tell(gateway, number, activity=activity)
        await asyncio.sleep(0.5)
    assert not call.is_done
    assert has(ending_of(await call), outcome="TimedOut", clock="Idle")
    assert has(call.of("notifications/progress")[-1]["params"], progressToken="mine", message="step 11")


async def test_a_hold_stops_the_clocks_of_a_call_that_waits_for_a_sub_agent(parent):
    gateway, agent = await parent(timeout="3s")
    call = agent.call("review", {"input": "go"})
    [number] = await requests(gateway)
    gateway.annotate({HOLD_ANNOTATION: "its quota is suspended"})
    await asyncio.sleep(3.2)
    assert not call.is_done

    gateway.annotate({})
    assert has(ending_of(await call), outcome="TimedOut", clock="Total")
    assert list(await requests(gateway, having="cancelled")) == [number]


async def test_max_calls_and_a_cost_per_call_hold_as_for_any_tool(parent):
    gateway, agent = await parent(tools=[{"name": "research", "maxCalls": 1, "costPerCallUSD": 0.25}])
    agent.call("research", {"input": "one"})
    await requests(gateway)
    assert has(ending_of(await agent.call("research", {"input": "two"})), outcome="Refused")
    state = await gateway.state()
    assert len(state["subAgents"]) == 1 and float(state["usage"]["costUSD"]) == 0.25


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "input"),
        ({"input": 7}, "input"),
        ({"input": "🌙" * 8193}, "32768 bytes"),
        ({"input": "go", "image": "mine"}, "image"),
        ({"input": "go", "budget": {"toolCalls": -1}}, "budget"),
        ({"input": "go", "budget": {"costUSD": "NaN"}}, "budget"),
        ({"input": "go", "budget": {"gracePeriod": "1h"}}, "gracePeriod"),
    ],
)
async def test_bad_arguments_are_named_and_ask_for_nothing(parent, arguments, cause):
    gateway, agent = await parent()
    answer = await agent.call("research", arguments)
    assert answer["result"]["isError"] and cause in text_of(answer)
    assert "subAgents" not in await gateway.state()


async def test_calls_past_the_limit_wait_their_turn(parent):
    gateway, agent = await parent()
    for _ in range(MAX_SUB_AGENTS + 1):
        agent.call("research", {"input": "go"})
    await gateway.state_where(lambda state: state["usage"].get("toolCalls") == MAX_SUB_AGENTS + 1)
    first = await requests(gateway, MAX_SUB_AGENTS)
    tell(gateway, min(first), SubAgentOutcome.SUCCEEDED)
    await gateway.line(tool="research")
    assert len((await requests(gateway, MAX_SUB_AGENTS)).keys() - first.keys()) == 1


async def test_a_restarted_gateway_drops_its_requests_and_never_uses_their_numbers_again(parent, connect):
    gateway, agent = await parent()
    agent.call("research", {"input": "one"})
    [before] = await requests(gateway)
    await gateway.restart()
    state = await gateway.state()
    assert state["version"] >= before and "subAgents" not in state
    (await connect(gateway.url("team"))).call("research", {"input": "two"})
    [after] = await requests(gateway)
    assert after > before


async def test_a_template_that_is_not_listed_is_no_tool(parent):
    gateway, agent = await parent()
    assert "research, review" in (await agent.call("admin", {"input": "go"}))["error"]["message"]
    assert "subAgents" not in await gateway.state()


async def test_a_sub_agent_that_needs_approval_is_asked_for_only_once_it_has_that(parent):
    gateway, agent = await parent(tools=[{"name": "review", "approval": "Required"}])
    calling = agent.call("review", {"input": "Look at it"})
    [asked] = await waiting(gateway)
    assert asked["arguments"] == '{"input":"Look at it"}' and not await requests(gateway, 0)

    gateway.annotate(answers(asked))
    [(number, request)] = (await requests(gateway)).items()
    tell(gateway, number, SubAgentOutcome.SUCCEEDED, "fine")
    assert b64decode(request["input"]) == b"Look at it" and text_of(await calling) == "fine"
