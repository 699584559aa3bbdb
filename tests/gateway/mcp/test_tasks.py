"""A call that becomes a task, in the 2025-11-25 form and in the 2026 extension."""

import json

import pytest

from tests.support.client import MODERN, ending_of, has
from tests.support.waiting import until

OLD = "2025-11-25"
both_forms = pytest.mark.parametrize("revision", [OLD, MODERN])


class ServersTask:
    def __init__(self, server, revision, interval_ms=50, ttl_ms=None):
        self.status, self.outcome, self.obeys, self.is_old = "working", None, True, revision == OLD
        names = ("pollInterval", "ttl") if self.is_old else ("pollIntervalMs", "ttlMs")
        self._pace = dict(zip(names, (interval_ms, ttl_ms), strict=True))
        self._fetches = []
        server.habits |= {
            "tools/call": self.create,
            "tasks/get": lambda request: request.result(self.state()),
            "tasks/list": lambda request: request.result({"tasks": [self.state()]}),
            "tasks/result": lambda request: (
                request.result(self.outcome) if self.outcome else self._fetches.append(request)
            ),
            "tasks/cancel": self._cancel,
        }

    def state(self):
        inline = {"result": self.outcome} if self.outcome and not self.is_old else {}
        return {"taskId": "t-1", "status": self.status, **self._pace, **inline}

    def create(self, request):
        request.result({"task": self.state()} if self.is_old else {"resultType": "task", **self.state()})

    def finish(self, **result):
        self.status, self.outcome = "completed", {"content": [{"type": "text", "text": "the result"}], **result}
        for request in self._fetches:
            request.result(self.outcome)

    def start(self, agent, tool="work"):
        return agent.call(tool, **({"task": {}} if self.is_old else {}))

    def fetch(self, agent):
        return agent.request("tasks/result" if self.is_old else "tasks/get", {"taskId": "t-1"})

    def _cancel(self, request):
        if self.obeys:
            self.status = "cancelled"
        request.result(self.state() if self.is_old else {})


@both_forms
@pytest.mark.parametrize(("result", "outcome"), [({}, "Completed"), ({"isError": True}, "ToolError")])
async def test_a_task_is_in_flight_until_it_ends_even_unpolled(run, server, revision, result, outcome):
    gateway, agent = await run(revision=revision, tools=[{"name": "work", "record": ["result.content.0.text"]}])
    task = ServersTask(server, revision)
    assert "t-1" in json.dumps(await task.start(agent))
    await until(lambda: len(server.all("tasks/get")) > 1)
    assert (await gateway.state())["usage"]["inFlight"] == 1

    task.finish(**result)
    line = await gateway.line(tool="work")
    assert has(
        line, outcome=outcome, taskId="t-1", taskStatus="completed", recorded={"result.content.0.text": "the result"}
    )
    assert "the result" in json.dumps(await task.fetch(agent))
    assert not server.all("tasks/cancel")


# In the older form a server must say "cancelled" even if the work goes on.
@pytest.mark.parametrize(("revision", "work"), [(OLD, "Unknown"), (MODERN, "Stopped")])
async def test_a_task_that_times_out_is_cancelled(run, server, revision, work):
    gateway, agent = await run(revision=revision, timeout="2s")
    await ServersTask(server, revision).start(agent)

    assert has(await gateway.line(tool="work"), outcome="TimedOut", clock="Total", taskStatus="working")
    assert has(await gateway.line("call.settled"), work=work, taskStatus="cancelled")
    [cancel] = server.all("tasks/cancel")
    assert cancel.params["taskId"] == "t-1"
    if revision == MODERN:
        assert has(cancel.headers, **{"Mcp-Name": "t-1", "Mcp-Method": "tasks/cancel"})
        assert (
            "io.modelcontextprotocol/tasks" in cancel.meta["io.modelcontextprotocol/clientCapabilities"]["extensions"]
        )


@both_forms
async def test_a_cut_tasks_result_is_withheld_on_every_path_even_after_a_restart(run, server, revision):
    gateway, agent = await run(revision=revision, timeout="2s")
    task = ServersTask(server, revision)
    task.obeys = False
    await task.start(agent)
    waiting = task.fetch(agent)
    await gateway.line(tool="work")
    task.finish()
    assert has(await gateway.line("call.settled", lateResult=True), sideEffect="Applied")
    await gateway.restart()

    fetched = await task.fetch(agent)
    assert has(ending_of(fetched if revision == OLD else fetched["result"]), outcome="TimedOut")
    listed = await agent.request("tasks/list")
    assert "timed out" in listed["result"]["tasks"][0]["statusMessage"]
    assert "the result" not in json.dumps([await waiting, fetched, listed])


@both_forms
@pytest.mark.parametrize("end", ["stop", "crash", "the agent's cancel"])
async def test_tasks_cancel_goes_out_however_the_call_is_cut(run, server, revision, end):
    gateway, agent = await run(revision=revision)
    await ServersTask(server, revision).start(agent)
    if end == "stop":
        gateway.stop()
    elif end == "crash":
        await gateway.restart()
    else:
        await agent.request("tasks/cancel", {"taskId": "t-1"})
        assert (await agent.request("tasks/get", {"taskId": "t-1"}))["result"]["status"] == "cancelled"

    await until(lambda: server.all("tasks/cancel"))
    assert has(await gateway.line(tool="work"), taskId="t-1", sideEffect="Unknown")


async def test_a_task_that_is_created_after_its_call_was_cut_is_cancelled(run, server):
    gateway, agent = await run()
    task = ServersTask(server, OLD)
    del server.habits["tools/call"]
    pending = task.start(agent)
    request = await server.next()
    await agent.cancel(pending.id)
    task.create(request)

    assert has(await gateway.line("call.settled", taskStatus="cancelled"), taskId="t-1")
    assert "t-1" not in json.dumps(await pending)


@both_forms
async def test_a_task_that_needs_input_has_its_idle_clock_paused(run, server, revision):
    gateway, agent = await run(revision=revision, idleTimeout="1500ms", timeout="3s")
    task = ServersTask(server, revision)
    task.status = "input_required"
    await task.start(agent)
    assert has(await gateway.line(tool="work"), clock="Total")


async def test_polls_are_no_progress_and_keep_to_the_servers_interval(run, server):
    gateway, agent = await run(idleTimeout="2s")
    await ServersTask(server, OLD, interval_ms=800).start(agent)

    line = await gateway.line(tool="work", clock="Idle")
    assert len(server.all("tasks/get")) <= line["durationMs"] // 800 + 1


async def test_a_task_is_looked_at_within_its_ttl_and_one_that_is_gone_is_lost(run, server):
    gateway, agent = await run(timeout="1h")
    task = ServersTask(server, OLD, interval_ms=3_600_000, ttl_ms=200)
    server.habits["tasks/get"] = lambda request: request.fail(-32602, "Task not found")
    await task.start(agent)
    assert has(await gateway.line(tool="work"), outcome="UpstreamLost", sideEffect="Unknown")


async def test_a_2026_task_that_fails_without_saying_why_still_ends(run, server):
    gateway, agent = await run(revision=MODERN)
    task = ServersTask(server, MODERN)
    await task.start(agent)
    task.status = "failed"
    assert has(await gateway.line(tool="work"), outcome="ProtocolError", taskStatus="failed")
