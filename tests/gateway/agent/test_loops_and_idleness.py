import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from curfew.rules.call.loops import MAX_REMEMBERED, Loops
from tests.support.client import ending_of, has, text_of
from tests.support.waiting import until


@pytest.fixture
def mcp_agent(server, start_gateway, connect):
    async def start(**budget):
        gateway = await start_gateway(toolServers=[server.entry()], budget=budget)
        return gateway, await connect(gateway.url())

    return start


async def test_a_cycle_of_calls_is_refused_and_then_stops_the_run_across_a_restart(mcp_agent, server):
    server.answer_at_once()
    gateway, agent = await mcp_agent(maxRepeats=2)
    for tool in "ABABAB":
        assert text_of(await agent.call(tool)) == "done"
    await gateway.restart()

    refusal = await agent.call("A")
    assert has(ending_of(refusal), outcome="Refused", reason="Looping")
    assert "repeated 2 times (budget.maxRepeats)" in text_of(refusal) and "something different" in text_of(refusal)
    assert "cause" not in await gateway.state()
    await agent.call("B")

    assert (await gateway.state())["cause"]["reason"] == "Looping"
    assert len(server.all("tools/call")) == 6


async def test_a_poll_whose_result_changes_is_left_alone_with_the_pauses_between(mcp_agent, server):
    _, agent = await mcp_agent(maxRepeats=2)
    for percent in range(10):
        for tool, result in ("sleep", "slept"), ("poll", f"{percent}%"):
            call = agent.call(tool)
            (await server.next()).answer(result)
            assert text_of(await call) == result


async def test_a_command_repeats_whatever_it_is_described_as_and_so_does_a_refusal(preset):
    gateway, agent = await preset(budget={"maxRepeats": 2}, tools=[{"name": "WebFetch", "maxCalls": 0}])
    for attempt in range(3):
        result = {"durationMs": attempt}
        assert agent.use("Bash", result, command="make", description=f"try {attempt}") == result
    assert "maxRepeats" in agent.use("Bash", command="make")
    assert agent.use("Edit") == "done" and agent.use("Bash", command="make") == "done"

    refusals = [agent.use("WebFetch") for _ in range(5)]

    assert ["maxRepeats" in refusal for refusal in refusals] == [False, False, False, True, True]
    assert (await gateway.state())["cause"]["reason"] == "Looping"


async def test_polls_are_no_loop_while_the_agents_own_job_runs_even_across_a_restart(preset, tmp_path):
    gateway, agent = await preset(budget={"maxRepeats": 2})
    enough = tmp_path / "enough"
    agent.bash(f"(until test -e {enough}; do sleep 0.05; done) >/dev/null 2>&1 &")
    try:
        await gateway.restart()
        for poll in "sleep 0.01; make --version", "test -e built":
            assert not any("maxRepeats" in agent.bash(poll) for _ in range(5))
        # A job excuses only the calls that wait for it.
        reads = [agent.bash(line) for line in ["false", "test -e built"] * 4]
        assert ["maxRepeats" in read for read in reads] == [False] * 6 + [True, False]
    finally:
        enough.touch()

    await until(lambda: "maxRepeats" in agent.bash("sleep 0.01; test -e built"))


async def test_a_run_is_idle_only_once_no_call_is_in_flight(mcp_agent, server):
    gateway, agent = await mcp_agent(idleTimeout="2s")
    call = agent.call()
    request = await server.next()
    await asyncio.sleep(2.5)
    request.answer()
    assert text_of(await call) == "done"

    state = await gateway.state_where(lambda state: "closedAt" in state)

    assert has(state["cause"], reason="Idle", message="the agent made no call for 2s (budget.idleTimeout)")


calls = st.tuples(st.sampled_from("abc"), st.sampled_from("xy"))


@given(st.lists(calls), st.lists(calls, min_size=1, max_size=6), st.integers(1, 5))
def test_any_cycle_is_noticed_within_its_limit_and_anything_new_lifts_it(past, cycle, most):
    loops = Loops()
    for call in past + cycle * (most + 1):
        loops.note(*call)
    assert all(loops.is_looping(fingerprint, most) for fingerprint, _ in cycle)

    loops.note("a", "a new result")
    assert not any(loops.is_looping(fingerprint, 1) for fingerprint in "abc")


def test_what_is_remembered_is_bounded():
    loops = Loops()
    for number in range(3 * MAX_REMEMBERED):
        loops.note("poll", str(number))
    assert len(loops.seen) == MAX_REMEMBERED and not loops.repeats
