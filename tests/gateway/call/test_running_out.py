"""Warnings, finishing, holds and edits, as a gateway does them for tool calls."""

import asyncio
import json

from curfew.api.wire.orders import BUDGET_ANNOTATION, CHILDREN_ANNOTATION, HOLD_ANNOTATION, STOP_ANNOTATION
from curfew.rules.run.exhaustion import MAX_REFUSALS_TO_FINISH
from tests.support.client import ending_of, has, text_of
from tests.support.gateway import edit
from tests.support.waiting import until


def notices(answer):
    return [part["text"] for part in answer["result"]["content"][1:]]


async def events(gateway):
    seq = (await gateway.state())["seq"]
    await until(lambda: gateway.ledger(seq=seq), "the newest line")
    return [(line["event"], line.get("reason")) for line in gateway.ledger() if "call" not in line][1:]


async def test_the_model_hears_of_each_near_limit_once_and_again_after_a_raise(run, server):
    gateway, agent = await run(budget={"toolCalls": 6, "warnAt": 50})
    server.answer_at_once()
    told = [notices(await agent.call()) for _ in range(4)]
    text = (
        "Curfew: this run is near its limit: budget.toolCalls is 6 and 3 is used. Plan to finish within what is left."
    )
    assert told == [[], [], [text], []]

    await gateway.restart(time_left=290)
    [late] = notices(await agent.call())
    assert "budget.timeout is 10m and 4m" in late and "toolCalls" not in late
    assert [warning["reason"] for warning in (await gateway.state())["warnings"]] == ["NearLimit"] * 2
    gateway.annotate(edit(toolCalls=12))
    await gateway.state_where(lambda state: len(state["nearLimits"]) == 1)
    assert "12 and 6 is used" in notices(await agent.call())[0]


async def test_a_finishing_run_refuses_tools_with_no_cause_until_the_agent_has_asked_too_often(run, server):
    tools = [{"name": "dear", "costPerCallUSD": 2}, {"name": "save", "allowDuringWrapUp": True}]
    gateway, agent = await run(budget={"costUSD": 1, "onExhausted": "Finish"}, tools=tools)
    server.answer_at_once()
    for tool in "dear", *["free"] * (MAX_REFUSALS_TO_FINISH - 2):
        assert has(ending_of(answer := await agent.call(tool)), outcome="Refused", reason="WrapUp")
        assert "budget.costUSD is $1.00" in text_of(answer) and "finish with what you have" in text_of(answer)
    assert text_of(await agent.call("save")) == "done"
    assert "cause" not in await gateway.state()

    assert has(ending_of(await agent.call("free")), reason="CostExhausted")


async def test_a_call_that_does_not_fit_is_held_on_no_clock_until_the_budget_is_raised(run, server):
    tools = [{"name": "dear", "costPerCallUSD": 2}]
    gateway, agent = await run(budget={"costUSD": 1, "onExhausted": "Hold"}, tools=tools, timeout="2s")
    server.answer_at_once()
    agent.call("dear")
    assert has((await gateway.state_where(lambda state: "hold" in state))["hold"], reason="CostExhausted")
    await gateway.restart()
    later, first = agent.call("free"), agent.call("dear")
    assert "result" in await agent.request("tools/list")
    gateway.annotate(edit(costUSD=1.5))
    await gateway.state_where(lambda state: state.get("edit") == 2)
    await asyncio.sleep(2.2)
    assert not first.is_done

    gateway.annotate(edit(3, costUSD=2))
    assert [text_of(await call) for call in (first, later)] == ["done"] * 2
    assert (await gateway.line(tool="dear"))["durationMs"] < 2000
    changed, resumed = ("budget.changed", None), ("run.resumed", "CostExhausted")
    assert await events(gateway) == [("run.held", "CostExhausted"), changed, resumed] * 2
    assert "hold" not in await gateway.state()


async def test_the_annotation_holds_new_calls_lets_others_end_and_gives_way_to_a_stop(run, server):
    gateway, agent = await run()
    flying, request = agent.call("flying"), await server.next()
    server.answer_at_once()
    gateway.annotate({HOLD_ANNOTATION: "review"})
    state = await gateway.state_where(lambda state: "hold" in state)
    held = agent.call("held")
    request.answer()
    assert text_of(await flying) == "done" and state["hold"]["message"] == "curfew.dev/hold is set: review"
    assert not held.is_done
    gateway.annotate({})
    assert text_of(await held) == "done"

    gateway.annotate({HOLD_ANNOTATION: ""})
    await gateway.state_where(lambda state: "hold" in state)
    stopped = agent.call("stopped")
    await agent.request("tools/list")
    gateway.annotate({HOLD_ANNOTATION: "", STOP_ANNOTATION: "enough"})
    assert has(ending_of(await stopped), reason="StopRequested", work="NotStarted")
    assert [event for event, _ in await events(gateway)] == ["run.held", "run.resumed", "run.held"]


async def test_a_run_is_not_idle_while_someone_holds_it(run, server):
    gateway, agent = await run(budget={"idleTimeout": "2s"})
    call, request = agent.call(), await server.next()
    gateway.annotate({HOLD_ANNOTATION: "review"})
    await gateway.state_where(lambda state: "hold" in state)
    request.answer()
    await call
    await asyncio.sleep(2.3)
    assert "cause" not in await gateway.state()
    gateway.annotate({})
    assert (await gateway.state_where(lambda state: "cause" in state))["cause"]["reason"] == "Idle"


async def test_a_held_call_is_numbered_on_arrival_and_a_restart_ends_it_as_never_sent(run, server):
    gateway, agent = await run(tools=[{"name": "*", "costPerCallUSD": 1}])
    server.answer_at_once()
    gateway.annotate({HOLD_ANNOTATION: ""})
    await gateway.state_where(lambda state: "hold" in state)
    agent.call("lost")
    await gateway.state_where(lambda state: state["usage"]["inFlight"] == 1)
    await gateway.restart()
    assert has(await gateway.line(tool="lost"), reason="GatewayRestarted", work="NotStarted", sideEffect="None")
    assert has((await gateway.state())["usage"], inFlight=0, toolCalls=0, costUSD=0)

    held = agent.call("sent")
    await gateway.state_where(lambda state: state["usage"]["inFlight"] == 1)
    await agent.request("tools/list")
    gateway.annotate({})
    assert text_of(await held) == "done" and await gateway.line(tool="sent")
    assert has((await gateway.state())["usage"], inFlight=0, toolCalls=1, costUSD=1)
    for tool, admitted in ("lost", False), ("sent", True):
        lines = [line for line in gateway.ledger() if line.get("tool") == tool]
        said = [(line["event"], line.get("admitted", True)) for line in lines]
        assert said == [("call.waiting", False), ("call.started", admitted), ("call.ended", admitted)]
        assert len({line["call"] for line in lines}) == 1
    numbers = [line["call"] for line in gateway.ledger() if line["event"] == "call.started"]
    assert sorted(numbers) == list(range(1, len(numbers) + 1)) and numbers[-1] < numbers[-2]


async def test_a_hold_that_nobody_ends_lasts_to_the_deadline_which_says_what_it_was_for(run):
    gateway, agent = await run(budget={"toolCalls": 0, "onExhausted": "Hold"})
    held = agent.call()
    await gateway.state_where(lambda state: "hold" in state)
    gateway.annotate(edit(timeout=0.5, toolCalls=0))

    assert has(ending_of(await held), reason="DeadlineExceeded", work="NotStarted")
    assert "is over, while it was held because budget.toolCalls is 0" in (await gateway.state())["cause"]["message"]


async def test_more_time_reaches_calls_in_flight_stops_at_max_timeout_and_outlives_a_restart(run, server, connect):
    gateway, agent = await run(budget={"wrapUp": "9m55s", "maxTimeout": "1h"}, timeout="1h")
    await gateway.restart(time_left=598)
    pending, request = agent.call(), await server.next()
    gateway.annotate(edit(3, timeout=7200))
    await asyncio.sleep(3)
    request.answer()
    assert text_of(await pending) == "done"

    gateway.annotate(edit(2, timeout=1))
    await gateway.restart()
    status = await (await connect(gateway.url("curfew"))).call("run_status")
    assert 3400_000 < status["result"]["structuredContent"]["timeLeftMs"] < 3600_000
    assert await events(gateway) == [("budget.changed", None)]


async def test_a_limit_that_is_lowered_below_what_is_spent_or_granted_exhausts_the_run_for_good(run, server):
    gateway, agent = await run(budget={"toolCalls": 10})
    server.answer_at_once()
    await agent.call()
    children = {CHILDREN_ANNOTATION: json.dumps({"claims": {"child": {"toolCalls": 2}}})}
    gateway.annotate(children | edit(toolCalls=3))
    assert "cause" not in await gateway.state_where(lambda state: "grants" in state)

    gateway.annotate(children | edit(3, toolCalls=2))
    assert has((await gateway.state_where(lambda state: "cause" in state))["cause"], reason="ToolCallsExhausted")
    gateway.annotate(edit(4, toolCalls=99))
    await gateway.restart()
    assert has(ending_of(await agent.call()), reason="ToolCallsExhausted")
    assert (await gateway.state())["edit"] == 3


async def test_an_edit_that_is_no_number_is_skipped(run):
    gateway, _ = await run()
    gateway.annotate({HOLD_ANNOTATION: "", BUDGET_ANNOTATION: edit(costUSD="NaN")[BUDGET_ANNOTATION]})
    assert "edit" not in await gateway.state_where(lambda state: "hold" in state)
