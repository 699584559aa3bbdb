"""Under `curfew run`, sub-agents are local processes."""

import asyncio
import json
import re
import signal
import subprocess
import sys

import pytest

from tests.local.runs import PRELUDE, STUBBORN
from tests.support.client import has
from tests.support.manifests import CURFEW, from_secret, manifest, write_manifest
from tests.support.processes import is_gone, kill_all, with_word
from tests.support.teams import team, template_of
from tests.support.waiting import until

VERBS = """
TASK = os.environ.get("CURFEW_INPUT")
def ask(template, task, **more):
    return json.loads(call(template, "TEAM", input=task, **more))["result"]
def text(result):
    return result["content"][0]["text"]
def answer(output):
    call("report_result", "CURFEW", achieved=True, summary="done", output=output)
"""


def running(script, name, **spec):
    command = [sys.executable, "-S", "-u", "-c", (PRELUDE + VERBS + script).replace("$", "$$")]
    return manifest(name, agent={"command": command}, **spec)


def template(name, script, **spec):
    return template_of(running(script, name, **spec), name)


@pytest.fixture
def start_tree(start, tmp_path):
    def start_root(script, *templates, entry=None, env=None, **spec):
        servers = [team(templates[0]["metadata"]["name"], **entry or {})]
        root = running(script, "root", toolServers=servers, **spec)
        return start(file=write_manifest(tmp_path / "tree.yaml", root, *templates), env=env)

    return start_root


async def test_answers_come_up_a_tree_spending_counts_once_and_the_timeline_draws_it(start_tree, server, tmp_path):
    server.answer_at_once()
    middle = "print('noise'); answer('[' + text(ask('leaf', TASK + '!')) + ']')"
    run = start_tree(
        "print(text(ask('middle', 'say $(it) ü')))",
        template("middle", middle, toolServers=[team("leaf")], budget={"toolCalls": 6}),
        template("leaf", "call(); answer(TASK.upper())", toolServers=[server.entry()], budget={"toolCalls": 2}),
        budget={"toolCalls": 10},
    )

    assert await run.exit_code() == 0, run.read("err")
    assert run.read("out") == "[SAY $(IT) Ü!]\n"
    assert run.status()["usage"]["toolCalls"] == 3
    names = [line["run"] for line in run.ledger(event="run.started")]
    assert [name.split("-")[0] for name in names] == ["root", "middle", "leaf"]
    drawn = subprocess.check_output([*CURFEW, "timeline", "--ledger", tmp_path / "ledger"], text=True)
    assert re.search(r"Child runs.*\n( +)middle-.*Succeeded\n.*\n\1  leaf-.*Succeeded", drawn), drawn


async def test_every_argument_that_a_built_in_tool_offers_takes_effect(start_tree):
    budget = {"timeout": "90s", "toolCalls": 3, "tokens": 900, "costUSD": 0.5}
    calls = {
        "helper": {"input": "go", "budget": budget},
        "run_status": {},
        "call_status": {"call": 1},
        "report_result": {"achieved": False, "summary": "Half done", "output": "42"},
    }
    script = f"""
for server in "TEAM", "CURFEW":
    listing = urllib.request.urlopen(os.environ[f"CURFEW_MCP_{{server}}_URL"], b'{{"id": 1, "method": "tools/list"}}')
    for tool in json.load(listing)["result"]["tools"]:
        result = json.loads(call(tool["name"], server, **{calls}[tool["name"]]))["result"]
        print(json.dumps([tool["name"], tool["inputSchema"]["properties"], json.loads(text(result))]))
"""
    helper = "answer(json.dumps([TASK, json.loads(call('run_status', 'CURFEW'))['result']['structuredContent']]))"
    run = start_tree(script, template("helper", helper, budget={"costUSD": 2}), budget={"costUSD": 1})

    assert await run.exit_code() == 0, run.read("err")
    names, offered, answers = zip(*map(json.loads, run.read("out").splitlines()), strict=True)
    assert dict(zip(names, map(set, offered), strict=True)) == {name: set(given) for name, given in calls.items()}
    assert offered[0]["budget"]["properties"].keys() == budget.keys()
    task, childs = answers[0]
    assert (task, childs["budget"]) == ("go", {"toolCalls": 3, "tokens": 900, "costUSD": 0.5})
    assert 0 < childs["timeLeftMs"] <= 90_000
    assert answers[2]["call"] == 1
    assert has(run.status(), report={"achieved": False, "summary": "Half done"}, output="42")


async def test_a_failed_child_is_an_error_with_its_reason_its_usage_and_its_unresolved_calls(start_tree, server):
    helper = template("helper", "call(); sys.exit(3)", toolServers=[server.entry(timeout="200ms")])
    run = start_tree("print(json.dumps(ask('helper', 'go')))", helper)

    assert await run.exit_code() == 0
    result = json.loads(run.read("out"))
    assert result["isError"]
    assert all(part in result["content"][0]["text"] for part in ("AgentFailed", "tool calls: 1", "tools/work"))


async def test_a_child_that_does_not_fit_is_refused_and_one_that_asks_for_less_runs(start_tree):
    script = "print(text(ask('helper', 'go'))); print(text(ask('helper', 'go', budget={'toolCalls': 1})))"
    run = start_tree(script, template("helper", "answer('ran')", budget={"toolCalls": 9}), budget={"toolCalls": 5})

    assert await run.exit_code() == 0
    refused, answered = run.read("out").splitlines()
    assert "can never fit" in refused and answered == "ran"


@pytest.mark.parametrize("how", ["cancel", "signal", "kill"])
async def test_the_end_of_a_call_or_of_its_run_ends_all_descendants(start_tree, server, tmp_path, how):
    cancel = f"""
import threading
threading.Thread(target=ask, args=('middle', 'go'), daemon=True).start()
while not os.path.exists({str(tmp_path / "cancel")!r}): time.sleep(0.05)
note = {{"method": "notifications/cancelled", "params": {{"requestId": 1}}}}
urllib.request.urlopen(os.environ["CURFEW_MCP_TEAM_URL"], json.dumps(note).encode())
time.sleep(600)
"""
    run = start_tree(
        cancel,
        template("middle", "ask('leaf', 'go'); time.sleep(600)", toolServers=[team("leaf")]),
        template("leaf", "subprocess.Popen(['sleep', '600']); call(); time.sleep(600)", toolServers=[server.entry()]),
    )
    await server.next()
    everyone = run.process.children(recursive=True)
    [middle] = with_word("curfew.local.child_main", run.process.children())
    below = [middle, *middle.children(recursive=True)]

    if how == "cancel":
        (tmp_path / "cancel").touch()
        await until(lambda: run.ledger(run="root", event="call.settled", work="Stopped"))
        assert all(is_gone(one) for one in below[1:])
    run.process.send_signal(signal.SIGKILL if how == "kill" else signal.SIGTERM)
    await run.exit_code()
    await until(lambda: all(map(is_gone, below)))
    assert has(run.ledger(event="call.ended", tool="work")[0], outcome="Cancelled")
    kill_all(everyone)


async def test_a_second_ctrl_c_skips_a_sub_agents_grace_and_loses_nothing_of_its_record(start_tree, server):
    helper = template("helper", STUBBORN, toolServers=[server.entry()], budget={"gracePeriod": "5m"})
    run = start_tree("ask('helper', 'go'); time.sleep(600)", helper)
    await server.next()
    run.process.send_signal(signal.SIGINT)
    await server.cancellation()
    run.process.send_signal(signal.SIGINT)

    assert await run.exit_code() == 130
    assert [line["run"].partition("-")[0] for line in run.ledger(event="run.ended")] == ["helper", "root"]
    assert has(run.ledger(event="call.ended", tool="work")[0], outcome="Cancelled")


@pytest.mark.parametrize("killed", ["root", "helper"])
async def test_a_sub_agent_ends_at_once_when_its_process_or_its_parents_is_killed(start_tree, server, killed):
    helper = template("helper", STUBBORN, toolServers=[server.entry()], budget={"gracePeriod": "5m"})
    run = start_tree("print(text(ask('helper', 'go')), flush=True); time.sleep(600)", helper)
    await server.next()
    [process] = with_word("curfew.local.child_main", run.process.children())
    below = process.children(recursive=True)
    (run.process if killed == "root" else process).kill()

    await server.cancellation()
    await until(lambda: all(map(is_gone, below)))
    if killed == "helper":
        await until(lambda: "PodLost" in run.read("out"))


async def test_a_template_that_lists_itself_ends_at_the_depth_limit(start_tree):
    again = template("again", "answer(text(ask('again', 'go')))", toolServers=[team("again")])
    run = start_tree("print(text(ask('again', 'go')))", again)
    await asyncio.to_thread(run.process.wait)
    assert "a tree has 8 levels at most" in run.read("out")
    assert len(run.ledger(event="run.started")) == 8


async def test_no_agent_of_a_tree_sees_a_key_of_any_of_its_gateways(start_tree, server):
    server.answer_at_once()
    keyed = server.entry(http={"headers": [{"name": "X-Key", "valueFrom": from_secret("keys", "TOOL_KEY")}]})
    helper = template("helper", "call(); answer(str(os.environ))", toolServers=[keyed])
    run = start_tree("print(os.environ, text(ask('helper', 'go')))", helper, env={"TOOL_KEY": "hush-hush"})

    assert await run.exit_code() == 0
    assert run.read("out").count("CURFEW_RUN'") == 2 and "hush-hush" not in run.read("out")
    assert server.all("tools/call")[0].headers["X-Key"] == "hush-hush"


async def test_a_sub_agent_under_a_limit_on_models_gets_a_provider_for_the_shells_key(start_tree):
    helper = template("helper", "answer(os.environ['OPENAI_API_KEY'])", budget={"tokens": 10})
    shell = {"OPENAI_API_KEY": "hush-hush", "OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}
    run = start_tree("print(text(ask('helper', 'go')))", helper, env=shell, budget={"tokens": 20})

    assert await run.exit_code() == 0
    assert run.read("out") == "curfew-holds-the-key\n"


async def test_a_listed_template_that_the_files_lack_is_named_before_anything_runs(start):
    run = start(file=manifest(toolServers=[team("absent")]))
    assert await run.exit_code() != 0
    assert "no AgentRunTemplate absent" in run.read("err")
