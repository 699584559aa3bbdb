"""Under `curfew run`, a person answers at its terminal or from another."""

import asyncio
import os
import re
import shlex

from tests.local.runs import commands_for, listed
from tests.local.test_sub_agents import running, template
from tests.support.manifests import CURFEW, manifest, write_manifest
from tests.support.teams import team
from tests.support.waiting import until

PAY = [{"name": "pay", "approval": "Required"}]


def actions(status):
    assert not any("by" in one for one in status["actions"])
    return [(one["action"], one.get("call"), one.get("text")) for one in status["actions"]]


async def test_a_free_terminal_asks_and_only_the_code_on_the_screen_approves(start, server):
    server.answer_at_once()
    keyboard, terminal = os.openpty()
    script = "for n in range(3): print(call('pay', n=n, note='\\x1b[2J'))"
    run = start(script, terminal=terminal, file=manifest(toolServers=[server.entry(tools=PAY)]))
    screen = bytearray()
    asyncio.get_running_loop().add_reader(keyboard, lambda: screen.extend(os.read(keyboard, 4096)))
    for number, answer in enumerate([b"y", None, b"too dear"]):
        [code] = await until(lambda number=number: re.findall(rb"type (\d{4});", screen)[number:], "the question")
        os.write(keyboard, (answer or code) + b"\n")

    assert await run.exit_code() == 0
    asyncio.get_running_loop().remove_reader(keyboard)
    os.close(keyboard), os.close(terminal)
    assert rb'call 1 waits for approval: tools/pay {"n":0,"note":"\u001b[2J"}' in screen and b"\x1b" not in screen
    assert [call.params["arguments"]["n"] for call in server.all("tools/call")] == [1]
    assert "a person denied it: too dear" in run.read("out")
    assert actions(run.status())[1:] == [("Denied", 1, "y"), ("Approved", 2, None), ("Denied", 3, "too dear")]


async def test_with_no_terminal_the_command_that_is_told_answers_a_root_and_its_sub_agent(start, server, tmp_path):
    server.answer_at_once()
    curfew = commands_for(tmp_path)
    root = running(
        "print(text(ask('payer', 'go'))); time.sleep(600)",
        "root",
        toolServers=[team("payer", tools=[{"name": "payer", "approval": "Required"}])],
        budget={"toolCalls": 5},
    )
    servers = [server.entry(tools=PAY)]
    payer = template("payer", "call('pay'); answer('paid')", toolServers=servers, budget={"toolCalls": 1})
    run = start(file=write_manifest(tmp_path / "tree.yaml", root, payer))

    for number, shown in enumerate(['team/payer {"input":"go"}', "tools/pay {}"]):
        [told] = await until(
            lambda at=number: re.findall("approval: (.*); to approve it: curfew (.*)", run.read("err"))[at:]
        )
        assert told[0] == shown and len(listed(tmp_path)) == number + 1 and not server.all("tools/call")
        assert [curfew(*shlex.split(told[1])).exit_code for _ in range(2)] == [0, 1]
    await until(lambda: run.read("out") == "paid\n")
    curfew("extend", "--local", "root", "--tool-calls=1")
    curfew("stop", "--local", "root", "--reason=enough")

    await run.exit_code()
    assert len(server.all("tools/call")) == 1
    assert actions(run.status()) == [
        ("Created", None, None),
        ("Approved", 1, None),
        ("Extended", None, "toolCalls 6"),
        ("Stopped", None, "enough"),
    ]


async def test_a_persons_word_on_a_write_holds_in_the_live_run_and_in_the_one_that_resumes_it(start, server, tmp_path):
    curfew = commands_for(tmp_path)
    script = (
        "for n in range(3): print(call('order', n=n))\nif 'CURFEW_RESUME_NOTICE' not in os.environ: time.sleep(600)"
    )
    run = start(script)
    for _ in range(3):
        (await server.next()).reset()
    await until(lambda: listed(tmp_path)[0]["status"].get("unresolvedCallCount") == 3)
    assert curfew("resolve", "--local", "test", "1", "--not-applied").exit_code == 0
    run.process.terminate()
    await run.exit_code()
    assert [line["call"] for line in run.ledger(event="run.ended")[0]["unresolvedCalls"]] == [2, 3]
    for call, word in ("2", "--applied"), ("3", "--not-applied"):
        assert curfew("resolve", "--local", "test", call, word).exit_code == 0

    server.answer_at_once()
    run = start(resumes="test")
    assert await run.exit_code() == 0, run.read("err")
    assert [call.params["arguments"]["n"] for call in server.all("tools/call")[3:]] == [0, 2]
    assert "call 2 of the earlier run test, with the same arguments, was cut but did take effect" in run.read("out")


async def test_an_agent_that_can_reach_its_record_still_cannot_approve_its_call(start, server):
    script = f"""
import threading
threading.Thread(target=call, args=["pay"], daemon=True).start()
del os.environ["CURFEW_RUN"]
approve = lambda: subprocess.run([*{CURFEW}, "approve", "--local", "test"], capture_output=True, text=True).stderr
while "no call waits" in (said := approve()): pass
print(said)
"""
    run = start(script, "--no-namespaces", file=manifest(toolServers=[server.entry(tools=PAY)]))
    assert await run.exit_code() == 0, run.read("err")
    assert "a run's own processes cannot give orders" in run.read("out") and not server.all("tools/call")
