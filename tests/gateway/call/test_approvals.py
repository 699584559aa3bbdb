"""Calls to MCP servers that wait for a person, and a person's word on a cut write."""

import asyncio
import json

from msgspec.structs import replace

from curfew.api.wire.answers import MAX_LISTED_APPROVALS, Answers, Approval
from curfew.api.wire.orders import HOLD_ANNOTATION, STOP_ANNOTATION, EditedLimits
from curfew.api.wire.plan import Parent
from tests.support.approvals import answers, waiting
from tests.support.client import MODERN, ending_of, has, text_of
from tests.support.gateway import Gateway, edit
from tests.support.inline import FastLoop, inline_gateway
from tests.support.puppet import Puppet
from tests.support.waiting import until

REFUND = {"name": "refund", "approval": "Required"}


def sent(server):
    return [(one.params["name"], one.params["arguments"]) for one in server.all("tools/call")]


async def heard(gateway, annotations):
    """Returns once the gateway has read them, which an edit beside them shows."""
    generation = (await gateway.state()).get("edit", 1) + 1
    gateway.annotate(annotations | edit(generation))
    return await gateway.state_where(lambda state: state.get("edit") == generation)


async def test_a_call_waits_past_its_clocks_while_others_go_on_and_then_runs_once_as_it_was_shown(run, server):
    gateway, agent = await run(tools=[REFUND | {"timeout": "1s", "idleTimeout": "1s"}], budget={"timeout": "10m"})
    server.answer_at_once()
    refund = agent.call("refund", {"order": 7, "note": "a\u202eb"})
    [asked] = await waiting(gateway)
    assert has(asked, server="tools", tool="refund", arguments='{"order":7,"note":"a\\u202eb"}')
    assert text_of(await agent.call("look")) == "done"
    await asyncio.sleep(1.1)
    others = [{"id": str(asked["call"])}, {"id": f"{asked['call']}-0"}, {"id": f"9{asked['id']}"}]
    assert (await heard(gateway, answers(*others)))["pendingApprovalCount"] == 1
    assert sent(server) == [("look", {})]

    gateway.annotate(answers(asked, by="ada"))
    assert text_of(await refund) == "done"
    again = agent.call("refund", {"order": 7, "note": "a\u202eb"})
    [second] = await waiting(gateway)
    await heard(gateway, answers(asked))
    gateway.annotate(answers(denied=[asked, second], reason="it was paid\nalready", by="bo"))

    assert has(ending_of(await again), outcome="Refused", reason="Denied", work="NotStarted")
    assert "a person denied it: it was paid\\nalready." in text_of(await again)
    assert sent(server) == [("look", {}), ("refund", {"order": 7, "note": "a\u202eb"})]
    await gateway.line(call=second["call"])
    first, answer, *rest = gateway.ledger(call=asked["call"])
    assert has(first, event="call.waiting", needsApproval=True) and has(answer, approved=True, by="ada")
    assert [line["event"] for line in rest] == ["call.started", "call.ended"]
    assert has(gateway.ledger(event="call.answered")[1], call=second["call"], approved=False, by="bo")
    assert "note" not in gateway.everything_written()


async def test_nobody_is_asked_in_vain_and_an_approved_call_is_still_held_to_the_limits(run, server):
    quick = {"name": "quick", "approval": "Required", "approvalTimeout": "100ms"}
    gateway, agent = await run(tools=[REFUND | {"maxCalls": 1}, quick], budget={"timeout": "10m"})
    server.answer_at_once()
    assert has(ending_of(await agent.call("quick")), outcome="Refused", reason="ApprovalTimeout")
    twins = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"refund","arguments":{"a":1,"a":2}}}'
    for unfit in agent.http("POST", twins), agent.call("refund", {"a": "x" * 5000}), agent.call("refund", Arguments={}):
        assert has(ending_of(await unfit), outcome="Refused", reason="CannotBeShown")

    first = agent.call("refund", {"order": 1})
    await waiting(gateway)
    second = agent.call("refund", {"order": 2})
    both = answers(*await waiting(gateway, 2))
    gateway.annotate(both | {HOLD_ANNOTATION: "wait"})
    await waiting(gateway, 0)
    assert not gateway.ledger(event="call.started", tool="refund", admitted=None)
    gateway.annotate(both)

    assert text_of(await first) == "done"
    for refused in second, agent.call("refund", {"order": 3}):
        assert has(ending_of(await refused), outcome="Refused", reason="MaxCallsReached")
    assert sent(server) == [("refund", {"order": 1})]
    assert len(gateway.ledger(event="call.waiting", tool="refund")) == 2


async def test_neither_a_hang_up_nor_a_restart_nor_a_stop_lets_an_answer_count(run, server):
    gateway, agent = await run(tools=[REFUND], budget={"timeout": "10m"})
    impatient = agent.call("refund")
    [gone] = await waiting(gateway)
    impatient.hang_up()
    await waiting(gateway, 0)
    agent.call("refund")
    [orphan] = await waiting(gateway)
    gateway.process.kill()
    gateway.annotate(answers(gone, orphan))
    await gateway.restart()
    assert has(await gateway.line(call=orphan["call"]), reason="GatewayRestarted", work="NotStarted")

    calls = [agent.call("refund", {"order": order}) for order in range(MAX_LISTED_APPROVALS + 1)]
    listed = await waiting(gateway, len(calls))
    assert [one["call"] - orphan["call"] for one in listed] == list(range(1, MAX_LISTED_APPROVALS + 1))
    gateway.annotate(answers(*listed) | {STOP_ANNOTATION: "no"})
    for call in calls:
        assert has(ending_of(await call), outcome="Cancelled", reason="StopRequested", work="NotStarted")
    assert not await waiting(gateway, 0)
    assert not sent(server) and not gateway.ledger(event="call.answered")


async def test_a_run_that_waits_shows_its_parent_signs_of_life(tmp_path, server, connect):
    spec = {"toolServers": [server.entry(tools=[REFUND])], "budget": {"timeout": "10m"}}
    gateway = Gateway(tmp_path, spec)
    gateway.plan = replace(gateway.plan, parent=Parent(name="root", uid="1"))
    try:
        (await connect((await gateway.start()).url())).call("refund")
        await waiting(gateway)
        before = await gateway.state()
        after = await gateway.state_where(lambda state: state["version"] > before["version"])
        assert (after["seq"], after["pendingApprovalCount"]) == (before["seq"], 1)
    finally:
        await gateway.close()


def test_an_hour_of_waiting_is_on_no_clock_and_the_deadline_that_is_shown_follows_an_edit(tmp_path):
    async def scenario():
        loop, tools = asyncio.get_running_loop(), [REFUND | {"timeout": "10s", "idleTimeout": "5s"}]
        budget = {"timeout": "2h", "maxTimeout": "9h", "idleTimeout": "1m"}
        async with (
            Puppet() as server,
            inline_gateway(tmp_path, loop.time, toolServers=[server.entry(tools=tools)], budget=budget) as (
                calls,
                agent,
            ),
        ):
            server.answer_at_once()
            refund = agent.call("refund")
            [first] = await until(lambda: list(calls.run_state.asked.values()))
            calls.change_budget(EditedLimits(generation=2, timeout=3 * 3600, ceilings=calls.ceilings))
            [later] = calls.run_state.asked.values()
            assert later.id == first.id and round((later.deadline - first.deadline).total_seconds() / 60) == 60
            for _ in range(60):
                loop.skipped += 60
                await asyncio.sleep(0.001)
            calls.answer(Answers(approvals={first.id: Approval(is_approved=True)}))
            assert text_of(await refund) == "done"

    with asyncio.Runner(loop_factory=FastLoop) as runner:
        runner.run(scenario())


async def test_a_spent_budget_refuses_the_calls_that_wait(run, server):
    gateway, agent = await run(tools=[REFUND], budget={"toolCalls": 2})
    refund = agent.call("refund")
    await waiting(gateway)
    for order in range(3):
        agent.call("look", {"order": order})
    assert has(ending_of(await refund), outcome="Refused", reason="ToolCallsExhausted")


async def test_a_later_round_of_an_approved_call_cannot_bring_other_arguments(run, server):
    gateway, agent = await run(tools=[REFUND], revision=MODERN)
    server.habits["tools/call"] = lambda request: request.result({"resultType": "input_required"})
    first = agent.call("refund", {"cents": 1})
    gateway.annotate(answers(*await waiting(gateway)))
    state = (await first)["result"]["requestState"]
    server.answer_at_once()

    params = {"name": "refund", "arguments": "?", "requestState": state}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    assert has(ending_of(await agent.http("POST", body.replace('"?"', '{"cents":9,"cents":1}'))), outcome="Refused")
    assert text_of(await agent.call("refund", {"cents": 1}, requestState=state)) == "done"
    assert len(sent(server)) == 2


async def test_the_retry_guard_follows_a_persons_word_on_a_cut_write(run, server):
    gateway, agent = await run(tools=[{"name": "pay", "verifyWith": "look"}], budget={"timeout": "10m"})
    await heard(gateway, answers(not_applied=[2, 3]))
    streams = []
    for order in 1, 2:
        agent.call("pay", {"order": order})
        streams.append(await server.next())
    for stream in streams:
        stream.reset()
    await gateway.state_where(lambda state: state.get("unresolvedCallCount") == 2)
    assert (await heard(gateway, answers(not_applied=[2, 3])))["unresolvedCallCount"] == 2, "it came in advance"

    await heard(gateway, answers(applied=[2, 99], not_applied=[3], by="ada"))
    await gateway.restart()
    state = await heard(gateway, answers(not_applied=[2, 3]))
    assert "unresolvedCalls" not in state and "unresolvedCallCount" not in state
    server.answer_at_once()
    assert "did take effect; do not repeat it" in text_of(await agent.call("pay", {"order": 1}))
    assert text_of(await agent.call("pay", {"order": 2})) == "done"
    said = [(line["call"], line["applied"], line["by"]) for line in gateway.ledger(event="call.resolved")]
    assert said == [(2, True, "ada"), (3, False, "ada")]
    assert has(await gateway.line(call=2), sideEffect="Unknown") and not gateway.ledger(event="call.settled")
