import asyncio
import json
import os
import signal

import pytest

from tests.local.runs import STUBBORN
from tests.support.client import has
from tests.support.manifests import ROOT, from_secret
from tests.support.processes import is_gone, with_word
from tests.support.waiting import until


@pytest.mark.parametrize(("code", "phase", "reason"), [(0, "Succeeded", "Completed"), (7, "Failed", "AgentFailed")])
async def test_it_exits_with_the_agents_code_and_leaves_status_ledger_and_a_clean_stdout(
    start, server, code, phase, reason
):
    server.answer_at_once()
    run = start(
        f"call(); call('report_result', 'CURFEW', achieved=True, summary='ok'); print('mine'); sys.exit({code})"
    )

    assert await run.exit_code() == code
    assert run.read("out") == "mine\n"
    status = run.status()
    assert has(status, phase=phase, reason=reason, exitCode=code, report={"achieved": True, "summary": "ok"})
    assert has(status["usage"], toolCalls=1, inFlight=0)
    assert {condition["type"]: condition["status"] for condition in status["conditions"]} == {
        "Finished": "True",
        "Succeeded": str(code == 0),
        "TeardownConfirmed": "True",
    }
    assert has(run.ledger()[-1], event="run.ended", reason=reason)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
async def test_a_signal_cancels_calls_before_it_ends_the_agents_whole_group(start, server, number, code):
    run = start(
        "signal.signal(15, signal.SIG_IGN); subprocess.Popen(['sleep', '600']); call(); time.sleep(600)",
        budget={"gracePeriod": "1s"},
    )
    await server.next()
    family = run.process.children(recursive=True)
    run.process.send_signal(number)

    assert await run.exit_code() == code
    assert "curfew run got" in (await server.cancellation())["reason"]
    status = run.status()
    assert has(status, phase="Stopped", reason="StopRequested", exitCode=137, unresolvedCallCount=1)
    assert has(status["unresolvedCalls"][0], tool="work", reason="StopRequested", sideEffect="Unknown")
    await until(lambda: all(map(is_gone, family)))


@pytest.mark.parametrize("last_step", ["sys.exit(0)", "time.sleep(600)"])
async def test_processes_in_sessions_of_their_own_end_with_the_run(start, server, last_step):
    daemons = "trap '' TERM; (setsid sh -c 'sleep 600 & sleep 600' &); sleep 600"
    run = start(f"subprocess.Popen({daemons!r}, shell=True, start_new_session=True); call(); {last_step}")
    request = await server.next()

    await until(lambda: len(with_word("sleep", run.process.children(recursive=True))) == 3)
    family = run.process.children(recursive=True)
    request.answer() if "exit" in last_step else run.process.terminate()

    await run.exit_code()
    assert all(map(is_gone, family))


async def test_a_daemon_that_exits_during_the_run_leaves_no_zombie(start):
    run = start(
        "pid = int(subprocess.check_output('sleep 0.1 >/dev/null & echo $!', shell=True))\n"
        "while os.path.exists(f'/proc/{pid}'): time.sleep(0.05)",
        budget={"timeout": "1m"},
    )
    assert await run.exit_code() == 0


async def test_the_deadline_ends_it_with_124(start):
    run = start("time.sleep(600)", budget={"timeout": "2s"})
    assert await run.exit_code() == 124
    assert has(run.status(), phase="Stopped", reason="DeadlineExceeded")


async def test_an_agent_that_exits_0_after_exhausting_a_budget_still_ends_stopped(start, server):
    server.answer_at_once()
    run = start("call(); call()", budget={"toolCalls": 1})
    assert await run.exit_code() == 124
    assert has(run.status(), phase="Stopped", reason="ToolCallsExhausted", exitCode=0)


async def test_secrets_come_from_variables_that_the_agent_then_lacks(start, server):
    server.answer_at_once()
    headers = [{"name": name, "valueFrom": from_secret("crm", key)} for name, key in (("X-A", "KEY_A"), ("X-B", "b"))]
    run = start(
        "call(); print(json.dumps(dict(os.environ)))",
        "--secret=crm/b=OTHER",
        http={"headers": headers},
        env={"KEY_A": "secret-a", "OTHER": "secret-b", "NO_PROXY": ".corp", "no_proxy": ""},
    )

    assert await run.exit_code() == 0
    assert has(server.heard[0].headers, **{"X-A": "secret-a", "X-B": "secret-b"})
    assert "secret-" not in run.read("out") + run.read("ledger") + run.read("status")
    env = json.loads(run.read("out"))
    assert has(env, CURFEW_RUN="test", NO_PROXY=".corp,localhost,127.0.0.1", CURFEW_DEADLINE=run.status()["deadline"])
    assert json.loads(env["CURFEW_MCP_CONFIG_JSON"])["mcpServers"]["tools"]["url"] == env["CURFEW_MCP_TOOLS_URL"]


async def test_the_containers_command_is_expanded_as_the_kubelet_would(start):
    agent = {
        "command": ["echo"],
        "args": ["$(WHO) $$(WHO) $(NOBODY)"],
        "env": [{"name": "WHO", "value": "$(CURFEW_RUN)"}],
    }
    run = start(agent=agent)
    assert await run.exit_code() == 0
    assert run.read("out") == "test $(WHO) $(NOBODY)\n"


@pytest.mark.parametrize(
    ("arguments", "spec", "message"),
    [
        (["--", "true"], {"budget": {"timeout": "soon"}}, "spec.budget.timeout"),
        (
            ["--", "true"],
            {"http": {"headers": [{"name": "A", "valueFrom": from_secret("crm", "UNSET_KEY")}]}},
            "UNSET_KEY",
        ),
        (["--", "no-such-agent"], {}, "no-such-agent: No such file"),
        ([], {}, "containers[0].command"),
        (["--no-such-option"], {}, "--no-such-option"),
    ],
)
async def test_its_own_failures_exit_with_125_and_name_the_cause(start, arguments, spec, message):
    run = start(None, *arguments, **spec)
    assert await run.exit_code() == 125
    assert message in run.read("err")


async def test_a_gateway_that_is_killed_is_started_again_and_the_budget_holds(start, server):
    run = start("try: call('a')\nexcept OSError: call('b'); call('c')", budget={"toolCalls": 2})
    await server.next()
    server.answer_at_once()
    run.gateway().kill()

    assert await run.exit_code() == 124
    assert [request.params["name"] for request in server.all("tools/call")] == ["a", "b"]
    assert has(run.status()["unresolvedCalls"][0], tool="a", reason="GatewayRestarted")


@pytest.mark.parametrize("options", [[], ["--no-namespaces"]])
async def test_when_it_is_killed_itself_the_calls_are_cancelled_and_all_processes_end(start, server, options):
    run = start(STUBBORN, *options, budget={"gracePeriod": "5m"})
    await server.next()
    family = run.process.children(recursive=True)
    assert with_word("sleep", family)
    run.process.kill()

    await server.cancellation()
    await until(lambda: all(map(is_gone, family)))
    assert run.ledger()[-1]["event"] == "run.ended"


async def test_an_earlier_ledger_is_set_aside(start, tmp_path):
    for name in "ledger", "ledger.1":
        (tmp_path / name).write_text(f"the old {name}")
    (tmp_path / "ledger").chmod(0o600)
    run = start("pass")

    assert await run.exit_code() == 0
    assert (run.read("ledger.1"), run.read("ledger.2")) == ("the old ledger.1", "the old ledger")
    assert "ledger.2" in run.read("err") and len(run.ledger(event="run.started")) == 1
    assert (tmp_path / "ledger").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("option", "path", "message"),
    [
        ("--ledger", "/dev/full", "--ledger: /dev/full cannot be written: No space"),
        ("--status", "ledger", "is also the ledger"),
        ("--status", "run.yaml", "is also a manifest"),
    ],
)
async def test_an_output_that_would_lose_something_is_refused_at_the_start(start, tmp_path, option, path, message):
    run = start("print('started')", option, tmp_path / path)
    assert await run.exit_code() == 125
    assert message in run.read("err") and run.read("out") == ""


async def test_a_ledger_that_fails_during_the_run_is_an_error(start, server, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    run = start("call()", "--ledger", tmp_path / "pipe")
    request = await server.next()
    os.close(reader)
    request.answer()

    assert await run.exit_code() == 125
    assert "the ledger cannot be written: Broken pipe" in run.read("err")
    assert run.status()["phase"] == "Succeeded"


async def test_the_orders_example_places_each_order_once(start):
    run = start(file=ROOT / "examples/orders.yaml")

    assert await run.exit_code() == 0
    calls = run.ledger(event="call.ended", tool="create_order")
    assert [call["outcome"] for call in calls] == ["TimedOut", "Refused", "TimedOut", "Completed"]
    assert [call["phases"][-1]["name"] for call in calls if call["outcome"] == "TimedOut"] == ["mailer", "billing-db"]
    assert calls[0]["sideEffect"] == "Applied"
    assert "create_order was cancelled: no progress came within the idle timeout" in run.read("err")
    assert "stock for A-1 is released" in run.read("err")
    assert "there is no order B-2" in run.read("out")


async def test_in_a_terminal_a_hold_asks_how_much_to_add_and_an_empty_answer_stops_the_run(start, server):
    server.answer_at_once()
    keyboard, terminal = os.openpty()
    run = start("for n in range(9): call(n=n)", terminal=terminal, budget={"toolCalls": 1, "onExhausted": "Hold"})
    screen = bytearray()
    asyncio.get_running_loop().add_reader(keyboard, lambda: screen.extend(os.read(keyboard, 4096)))
    for count, answer in enumerate([b"lots\n", b"2\n", b"\n"], 1):
        await until(lambda count=count: screen.count(b"how much to add to budget.toolCalls") == count, "the question")
        os.write(keyboard, answer)

    assert await run.exit_code() == 124
    assert b"must be a whole number" in screen and len(server.all("tools/call")) == 3
    assert (run.status()["reason"], run.status()["budget"]["toolCalls"]) == ("ToolCallsExhausted", 3)
    asyncio.get_running_loop().remove_reader(keyboard)
    os.close(keyboard), os.close(terminal)


async def test_with_no_terminal_a_hold_says_that_it_waits(start):
    run = start("call()", budget={"toolCalls": 0, "onExhausted": "Hold"})
    await until(lambda: "the run waits for its deadline" in run.read("err"))
    assert "the run is held: budget.toolCalls is 0" in run.read("err")
    run.process.terminate()
    assert await run.exit_code() == 143
