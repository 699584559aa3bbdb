"""The wrapper and the gateway, with real processes."""

import asyncio
import os
import pty
import resource
import signal
import subprocess

import psutil

from tests.support.client import has
from tests.support.processes import is_gone
from tests.support.waiting import PATIENCE, until

RLIMIT_LOCKS = 10
WATCHED = {"timeout": "1m", "idleTimeout": "1m"}


async def processes_in(file, count):
    await until(lambda: file.exists() and len(file.read_text().split()) == count, "the command's processes")
    return [psutil.Process(int(pid)) for pid in file.read_text().split()]


async def test_a_watched_command_keeps_its_input_its_two_streams_and_its_exit_code(preset):
    gateway, agent = await preset(**WATCHED)
    command = """tr a-z A-Z; seq 100000; printf '%s' "it's" >&2; exit 124"""
    use = agent.ask("Bash", command=command)

    process = agent.start(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    out, err = process.communicate("typed\n", PATIENCE)
    agent.report(use, "Exit code 124", failed=True)

    assert (out.split(), err, process.returncode) == (["TYPED", *map(str, range(1, 100001))], "it's", 124)
    line = await gateway.line()
    assert has(line, kind="Tool", server="@agent", tool="Bash", outcome="ToolError", work="Completed")
    assert line["progressCount"] > 0
    assert list((gateway.folder / "home/agent/calls").iterdir()) == []


async def test_streams_that_share_a_file_keep_their_order(preset):
    _, agent = await preset(**WATCHED)
    assert agent.bash("for n in $(seq 1 2 200); do echo $n; echo $((n + 1)) >&2; done").split() == [
        str(number) for number in range(1, 201)
    ]


async def test_a_background_job_outlives_its_call_and_can_still_write(preset, tmp_path):
    gateway, agent = await preset(**WATCHED)
    command = f"(until [ -e {tmp_path}/go ]; do sleep 0.02; done; seq 50000; echo last) &"
    use = agent.ask("Bash", command=command)
    process = agent.start(command)
    process.wait(PATIENCE)
    agent.report(use, "")
    assert has(await gateway.line(), outcome="Completed")

    (tmp_path / "go").touch()

    assert process.communicate(timeout=PATIENCE)[0].endswith("50000\nlast\n")


async def test_a_cut_command_may_clean_up_and_is_stopped_only_once_all_of_it_is_gone(preset, tmp_path):
    gateway, agent = await preset(timeout="1500ms")
    bystander = subprocess.Popen(["sleep", "600"])
    pids = tmp_path / "pids"
    hiding = f"(setsid bash -c 'trap \"\" TERM; echo $$ >> {pids}; exec sleep 600' &)"
    no_environment = f"(env -i setsid sleep 600 & echo $! >> {pids}); sleep 600 & :"
    read = asyncio.create_task(
        asyncio.to_thread(agent.bash, f"trap 'echo tidied' TERM; {hiding}; {no_environment}; wait")
    )
    try:
        family = await processes_in(pids, 2)
        ended = await gateway.line()
        assert has(ended, outcome="TimedOut", clock="Total", work="Unknown")

        assert has(await gateway.line("call.settled"), work="Stopped", sideEffect="Unknown")
        assert all(map(is_gone, family))
        assert bystander.poll() is None
    finally:
        bystander.kill()
        bystander.wait()
    assert (await read).startswith(
        "Exit code 124\ntidied\n\nCurfew: call 1 (Bash) timed out: the total timeout of 1.5s"
    )


async def test_a_stop_ends_a_command_that_ignores_sigterm_while_its_agent_lives_on(preset, tmp_path):
    gateway, agent = await preset()
    command = f"trap '' TERM; sleep 600 & echo $! $$ > {tmp_path}/pids; wait"
    read = asyncio.create_task(asyncio.to_thread(agent.bash, command))
    family = await processes_in(tmp_path / "pids", 2)

    gateway.stop("wrong branch")

    assert "(Bash) was cancelled: the run was stopped: wrong branch" in await read
    assert all(map(is_gone, family))
    assert has(await gateway.line("call.settled"), work="Stopped")
    assert "was refused" in agent.bash("true")


async def test_output_is_progress_and_silence_is_not(preset):
    gateway, agent = await preset(idleTimeout="1s")
    read = agent.bash("for n in $(seq 15); do echo $n >&2; sleep 0.1; done; sleep 600")
    assert "15\n" in read and "no progress came within the idle timeout of 1s" in read
    assert has(await gateway.line(), clock="Idle")


async def test_a_command_in_a_terminal_keeps_it_and_has_no_idle_clock(preset):
    gateway, agent = await preset(idleTimeout="100ms")
    command = "sleep 0.4; test -t 0 -a -t 1"
    use = agent.ask("Bash", command=command)
    ours, theirs = pty.openpty()
    assert agent.start(command, stdin=theirs, stdout=theirs).wait(PATIENCE) == 0
    agent.report(use, "")
    assert has(await gateway.line(), outcome="Completed")
    os.close(ours)
    os.close(theirs)


async def test_real_use_of_the_cpu_is_progress_and_a_loop_that_sleeps_is_not(preset):
    _, agent = await preset(idleTimeout="1500ms")
    assert agent.bash("(while ((SECONDS < 4)); do :; done; echo passed) | tail -3") == "passed\n"
    assert "no progress came" in agent.bash("until false; do sleep 0.2; done")


async def test_the_clocks_start_with_the_command_and_not_with_a_permission_prompt(preset):
    gateway, agent = await preset(timeout="1s", idleTimeout="1s")
    command, edit = agent.ask("Bash", command="echo allowed"), agent.ask("Edit")
    agent.hook("PermissionRequest", tool_name="Edit")
    agent.ask("WebFetch")
    await gateway.line(tool="WebFetch", outcome="TimedOut")

    assert agent.start("echo allowed").communicate(timeout=PATIENCE)[0] == "allowed\n"
    for use in command, edit:
        assert agent.report(use, "") == {}
        assert has(await gateway.line(tool=use["tool_name"]), outcome="Completed")


async def test_a_command_whose_call_has_ended_never_starts(preset, tmp_path):
    gateway, agent = await preset()
    agent.ask("Bash", command=f"touch {tmp_path}/ran")
    gateway.stop("wrong branch")
    await gateway.line(outcome="Cancelled")

    assert "wrong branch" in agent.start(f"touch {tmp_path}/ran").communicate(timeout=PATIENCE)[0]
    assert has(await gateway.line("call.settled"), work="NotStarted", sideEffect="None")
    assert not (tmp_path / "ran").exists()


async def test_where_a_daemon_could_hide_a_cut_command_is_not_said_to_have_stopped(preset):
    gateway, agent = await preset(timeout="300ms")
    use = agent.ask("Bash", command="sleep 600")
    process = agent.start("sleep 600", preexec_fn=lambda: resource.setrlimit(RLIMIT_LOCKS, (1, 1)))

    assert "timed out" in process.communicate(timeout=PATIENCE)[0]
    agent.report(use, "Exit code 124", failed=True)
    await gateway.terminate()
    assert has(await gateway.line(), work="Unknown") and not gateway.ledger(event="call.settled")


async def test_a_command_that_the_agent_moves_to_the_background_stays_on_its_clock(preset):
    gateway, agent = await preset(timeout="1s")
    moved = agent.ask("Bash", command="echo up; sleep 600")
    process = agent.start("echo up; sleep 600")
    process.stdout.readline()
    agent.report(moved, "moved to the background")

    assert process.wait(PATIENCE) == 124
    assert has(await gateway.line(), outcome="TimedOut")


async def test_a_background_job_is_on_its_clocks_only_while_a_headless_agent_waits_for_it(preset):
    gateway, agent = await preset(timeout="500ms")
    jobs = []
    for is_attended in "01":
        use = agent.ask("Bash", command="echo up; sleep 600", run_in_background=True)
        agent.report(use, "running")
        jobs.append(agent.start("echo up; sleep 600", {"CLAUDE_CODE_SESSION_ATTENDED": is_attended}))
        jobs[-1].stdout.readline()
    headless, attended = jobs
    try:
        agent.hook("Stop")
        assert "timed out" in agent.bash("sleep 600")
        assert headless.poll() is None

        agent.hook("Stop")

        assert "job of call 1 timed out: it ran on for 500ms after" in headless.communicate(timeout=PATIENCE)[0]
        assert [warning["reason"] for warning in (await gateway.state())["warnings"]] == ["BackgroundJobTimedOut"]
        await gateway.restart()
        assert agent.bash("echo again") == "again\n" and attended.poll() is None
    finally:
        os.killpg(attended.pid, signal.SIGKILL)
        attended.wait()


async def test_an_agent_that_kills_the_shell_cancels_the_call_and_what_is_left_is_ended(preset, tmp_path):
    gateway, agent = await preset()
    command = f"sleep 600 & echo $! $$ > {tmp_path}/pids; wait"
    agent.ask("Bash", command=command)
    process = agent.start(command)
    family = await processes_in(tmp_path / "pids", 2)

    process.kill()
    process.wait()

    assert has(await gateway.line(), outcome="Cancelled", reason="AgentCancelled")
    await until(lambda: all(map(is_gone, family)))


async def test_a_restart_of_the_gateway_ends_the_command_and_keeps_the_counts(preset, tmp_path):
    gateway, agent = await preset(tools=[{"name": "Bash", "maxCalls": 2}], **WATCHED)
    read = asyncio.create_task(asyncio.to_thread(agent.bash, f"echo $$ > {tmp_path}/pids; sleep 600"))
    [shell] = await processes_in(tmp_path / "pids", 1)

    await gateway.restart()

    assert "the gateway that kept its clock went away" in await read
    assert is_gone(shell)
    assert has(await gateway.line(), outcome="UpstreamLost", reason="GatewayRestarted")
    assert agent.bash("echo again") == "again\n"
    assert "its maxCalls is 2" in agent.bash("echo once more")


async def test_a_command_does_not_start_without_the_gateway_that_admitted_it(preset):
    gateway, agent = await preset()
    agent.ask("Bash", command="echo ran")
    gateway.process.kill()
    gateway.process.wait()
    assert "was not run: the gateway" in agent.start("echo ran").communicate(timeout=PATIENCE)[0]

    await gateway.restart()

    assert "was not run, since the gateway restarted" in agent.start("echo ran").communicate(timeout=PATIENCE)[0]
    assert agent.bash("echo ran") == "ran\n"


async def test_wrap_up_ends_and_refuses_all_but_the_tools_that_are_allowed_then(preset):
    gateway, agent = await preset(budget={"wrapUp": "5m"}, tools=[{"name": "Write", "allowDuringWrapUp": True}])
    await gateway.restart(time_left=303)

    assert "kept for finishing" in agent.bash("sleep 600")
    assert "was refused" in agent.use("Read") and "finish with what you have" in agent.bash("true")
    assert agent.use("Write", "written") == "written"


async def test_a_command_that_ran_outside_the_wrapper_is_warned_of(preset):
    gateway, agent = await preset()
    agent.use("Bash", command="true")
    assert has(await gateway.line(), outcome="Completed")
    assert [warning["reason"] for warning in (await gateway.state())["warnings"]] == ["CommandNotWrapped"]
