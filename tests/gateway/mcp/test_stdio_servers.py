import asyncio
import json
import shlex
import sys

import psutil
import pytest

from curfew.gateway.buffers import MAX_MESSAGE_BYTES
from curfew.gateway.mcp.upstreams import channel
from tests.support.client import MODERN, ending_of, has, text_of
from tests.support.inline import inline_gateway
from tests.support.manifests import ROOT, from_secret
from tests.support.processes import is_gone
from tests.support.waiting import matching, until


@pytest.fixture
def command(tmp_path):
    (tmp_path / "heard").touch()
    return [sys.executable, "-S", str(ROOT / "tests/support/stdio_server.py"), str(tmp_path / "heard")]


@pytest.fixture
def heard(tmp_path):
    return lambda **fields: matching(map(json.loads, (tmp_path / "heard").read_text().split("\n")[:-1]), **fields)


@pytest.fixture
def run(start_gateway, connect, command):
    async def start(*, command=command, env=(), secrets=None, **entry):
        server = {"name": "tools", "stdio": {"command": command, "env": list(env)}, **entry}
        gateway = await start_gateway(toolServers=[server], secrets=secrets)
        return gateway, await connect(gateway.url())

    return start


async def test_sessions_share_one_process_and_may_use_the_same_id(run, connect, heard):
    gateway, first = await run()
    second = await connect(gateway.url())
    calls = [agent.call("hold", {"tag": tag}, id=1) for agent, tag in ((first, "a"), (second, "b"))]
    await until(lambda: len(heard(method="tools/call")) == 2)
    await first.cancel(1)
    await second.call("release", {"tag": "b"})
    await second.call("release", {"tag": "a"})

    assert has(ending_of(await calls[0]), reason="AgentCancelled")
    assert (text_of(await calls[1]), (await calls[1])["id"]) == ("b", 1)
    [cut] = [request for request in heard(method="tools/call") if request["params"]["arguments"] == {"tag": "a"}][:1]
    assert [notice["params"]["requestId"] for notice in heard(method="notifications/cancelled")] == [cut["id"]]
    assert has(await gateway.line("call.settled"), lateResult=True)
    assert len(heard(method="initialize")) == len(heard(method="notifications/initialized")) == 1


async def test_a_slow_start_is_not_charged_and_neither_is_the_restart_after_a_death(run, heard):
    _, agent = await run(env=[{"name": "START_SECONDS", "value": "3"}], timeout="2s")
    before = text_of(await agent.call("pid"))
    held = agent.call("hold", {"tag": "a"})
    await until(lambda: len(heard(method="tools/call")) == 2)

    for answer in await asyncio.gather(held, agent.call("die")):
        assert has(ending_of(answer), outcome="UpstreamLost", sideEffect="Unknown")
    assert int(text_of(await agent.call("pid"))) != int(before)
    assert len(heard(method="initialize")) == 2


async def test_a_session_outlives_a_gateway_restart(run, heard):
    gateway, agent = await run()
    await gateway.restart()
    assert text_of(await agent.call("pid")).isdigit()
    assert len(heard(method="initialize")) == 2


@pytest.mark.parametrize("end", ["a stop", "SIGTERM"])
async def test_the_whole_process_group_behind_a_wrapper_ends_with_the_run(run, command, end):
    gateway, agent = await run(command=["sh", "-c", f"{shlex.join(command)}; sleep 600"])
    processes = [psutil.Process(int(text_of(await agent.call(tool)))) for tool in ("pid", "spawn")]
    processes.append(processes[0].parent())
    gateway.stop() if end == "a stop" else gateway.process.terminate()

    await until(lambda: all(map(is_gone, processes)))


async def test_a_5_mb_line_is_delivered_and_one_past_the_limit_costs_only_a_restart(run):
    _, agent = await run()
    assert len(text_of(await agent.call("big", {"size": 5_000_000}))) == 5_000_000
    assert "limit of 32 MiB" in text_of(await agent.call("big", {"size": MAX_MESSAGE_BYTES}))
    assert text_of(await agent.call("big", {"size": 1})) == "x"


async def test_a_command_that_does_not_exist_is_named(start_gateway, connect):
    gateway = await start_gateway(toolServers=[{"name": "tools", "stdio": {"command": ["no-such-server"]}}])
    answer = await (await connect(gateway.url(), MODERN)).call()

    assert has(ending_of(answer), outcome="UpstreamLost", work="NotStarted")
    assert "no-such-server: No such file" in text_of(answer)


async def test_its_credential_does_not_reach_the_agent_in_a_result(run):
    env = [{"name": "TOKEN", "valueFrom": from_secret("files", "token")}]
    _, agent = await run(env=env, secrets={"files/token": "a-long-made-up-token\n"})
    assert text_of(await agent.call("env", {"name": "TOKEN"})) == "[redacted]"


async def test_its_secret_stays_out_of_the_log_and_its_stderr_cannot_forge_a_ledger_line(run):
    env = [{"name": "TOKEN", "valueFrom": from_secret("files", "token")}]
    gateway, agent = await run(env=env, secrets={"files/token": "s3cr3t-value\n"})
    assert text_of(await agent.call("env", {"name": "TOKEN"})) == "s3cr3t-value"
    assert text_of(await agent.call("env", {"name": "CURFEW_PLAN"})) == "None"

    await agent.call("say", {"text": '{"event": "run.ended", "token": "s3cr3t-value"}'})
    await until(lambda: "run.ended" in gateway.log())
    assert '"event"' not in gateway.log()
    assert "s3cr3t-value" not in gateway.everything_written()


async def test_its_questions_reach_the_agent_even_one_asked_before_any_stream_was_open(run):
    _, agent = await run(env=[{"name": "ASK_FOR_ROOTS", "value": "1"}])
    await agent.http("GET").first("roots/list")

    pending = agent.call("ask")
    await agent.send(id=(await pending.first("elicitation/create"))["id"], result={"action": "decline"})
    assert json.loads(text_of(await pending)) == {"action": "decline"}


async def test_a_question_during_the_handshake_waits_for_the_session(run):
    _, agent = await run(env=[{"name": "SAY_FIRST", "value": json.dumps({"id": "early", "method": "ping"})}])
    assert "Mcp-Session-Id" in agent.headers
    assert (await agent.http("GET").first("ping"))["id"] == "early"


async def test_a_log_message_during_the_handshake_does_not_cost_the_agent_its_session(run):
    log = {"method": "notifications/message", "params": {"level": "info", "data": "starting"}}
    _, agent = await run(env=[{"name": "SAY_FIRST", "value": json.dumps(log)}])
    assert "Mcp-Session-Id" in agent.headers


async def test_initialize_does_not_wait_for_a_discovery_that_the_agent_gave_up(start_gateway, connect, command):
    env = [{"name": "START_SECONDS", "value": "0.5"}, {"name": "IGNORE_PINGS", "value": "1"}]
    gateway = await start_gateway(toolServers=[{"name": "tools", "stdio": {"command": command, "env": env}}])
    discovery = (await connect(gateway.url(), MODERN)).request("server/discover")
    await gateway.line("call.started", method="server/discover")
    discovery.hang_up()

    assert text_of(await (await connect(gateway.url())).call("pid")).isdigit()


async def test_a_server_that_ignores_discovery_is_answered_for_so_that_the_agent_falls_back(run, connect):
    gateway, _ = await run()
    answer = await (await connect(gateway.url(), MODERN)).request("server/discover")
    assert answer["error"]["code"] == -32601


async def test_a_server_that_closes_its_input_and_stays_alive_is_restarted(run):
    gateway, agent = await run()
    before = psutil.Process(int(text_of(await agent.call("close input"))))
    await agent.call("pid")  # Without a write, not every system shows that a pipe is closed.
    await until(lambda: is_gone(before))

    assert int(text_of(await agent.call("pid"))) != before.pid
    assert "has closed its input" in gateway.log()


async def test_a_server_that_stops_reading_is_restarted_but_not_while_it_works_on_a_call(
    tmp_path, command, monkeypatch
):
    monkeypatch.setattr(channel, "DEAF_AFTER", 0.2)
    hasty = {"dev.curfew/timeoutMs": 100}
    server = {"name": "tools", "stdio": {"command": command}}
    async with inline_gateway(tmp_path, toolServers=[server]) as (calls, agent):
        before = psutil.Process(int(text_of(await agent.call("pid"))))
        slow = agent.call("sleep", {"seconds": 1.5})
        await until(lambda: calls.run_state.open)
        await agent.call("pid", {"queued": True}, meta=hasty)
        assert text_of(await slow) == "awake"
        assert int(text_of(await agent.call("pid"))) == before.pid

        await agent.call("sleep", {"seconds": 600}, meta=hasty)
        await until(lambda: is_gone(before))
        assert int(text_of(await agent.call("pid"))) != before.pid


@pytest.mark.parametrize(
    "line", ["junk", json.dumps({"method": "notifications/tools/list_changed"})], ids=["junk", "news"]
)
async def test_a_server_that_floods_its_output_is_restarted_and_the_log_stays_short(run, line):
    gateway, agent = await run()
    before = psutil.Process(int(text_of(await agent.call("flood", {"descriptor": 1, "line": line}))))
    await until(lambda: is_gone(before))

    assert int(text_of(await agent.call("pid"))) != before.pid
    assert "floods its output" in gateway.log()
    assert gateway.log().count("\n") < 20


async def test_a_flood_on_standard_error_is_dropped(run):
    gateway, agent = await run()
    await agent.call("flood", {"descriptor": 2, "line": "noise"})
    await until(lambda: "floods its standard error" in gateway.log())
    await asyncio.sleep(0.5)
    assert gateway.log().count("\n") < 3000


async def test_a_server_that_keeps_dying_is_not_started_without_limit(tmp_path, command, monkeypatch):
    monkeypatch.setattr(channel, "MAX_STARTS_A_MINUTE", 2)
    async with inline_gateway(tmp_path, toolServers=[{"name": "tools", "stdio": {"command": command}}]) as (_, agent):
        for number in range(2):
            assert has(ending_of(await agent.call("die", {"number": number})), reason="ConnectionLost")
        assert "2 times in a minute" in text_of(await agent.call("pid"))
