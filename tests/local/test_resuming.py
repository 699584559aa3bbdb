"""`curfew resume` on a laptop, with a scripted agent."""

import asyncio
import json
import re
import shlex
from datetime import UTC, datetime

import pytest

from curfew.archive.local_runs import LocalArchive
from curfew.archive.ui.run import run_page
from curfew.local.records.store import Store
from tests.local.runs import Run, commands_for, listed
from tests.support.manifests import from_secret, manifest, write_manifest
from tests.support.processes import kill_all
from tests.support.teams import quota, run_from, template_of
from tests.support.waiting import until

ORDERS = [
    {"name": "order", "semantics": "NonIdempotent", "verifyWith": "find"},
    {"name": "find", "semantics": "ReadOnly"},
]
# Does what its input says.
OBEDIENT = "exec(os.environ['CURFEW_INPUT'])"
ORDER = "print(call('order', item=1))"


@pytest.fixture
def first(start, server):
    def start_first(task, **spec):
        return start(OBEDIENT, file=manifest(toolServers=[server.entry(tools=ORDERS)], input=task, **spec))

    return start_first


@pytest.fixture
def resume(start, tmp_path):
    async def resume_the_last(task, *arguments, code=0):
        run = start(
            None, *(["--input", task] if task else []), *arguments, resumes=listed(tmp_path)[-1]["metadata"]["uid"]
        )
        assert await run.exit_code() == code, run.read("err")
        return run

    return resume_the_last


async def stopped_in_an_order(first, server, **spec):
    run = first(ORDER, **spec)
    await server.next()
    run.process.terminate()
    await run.exit_code()
    server.answer_at_once()
    return run


async def test_a_write_in_doubt_is_refused_across_three_resumes_until_it_is_verified(first, resume, server, tmp_path):
    await stopped_in_an_order(first, server)

    for _ in range(3):
        run = await resume(f"print(os.environ['CURFEW_RESUME_NOTICE']); {ORDER}; print(call('order', item=2))")
        notice, _, refusals = run.read("out").partition("b'")
        assert "order (call 1 of test): it may have taken effect" in notice
        assert refusals.count("call 1 of the earlier run test was cut and may have taken effect; call find first") == 4
    assert len(server.all("tools/call")) == 1

    assert "going on with earlier work" in (await resume("print(call('find'))")).read("out")
    run = await resume(f"{ORDER}; {ORDER}")
    assert [line["outcome"] for line in run.ledger(event="call.ended")] == ["Completed", "Refused"]
    assert [call.params["name"] for call in server.all("tools/call")] == ["order", "find", "order"]
    assert (run.status()["chain"]["runs"], run.status()["chain"]["usage"]["toolCalls"]) == (6, 3)

    curfew = commands_for(tmp_path)
    story = curfew("timeline", "test").stdout
    assert (
        "one of a chain of 6 runs, which come to 3 tool calls" in story and story.count("Refused (RetryBlocked)") == 7
    )
    assert [link["usage"]["toolCalls"] for link in json.loads(curfew("timeline", "-o", "json").stdout)["chain"]] == [
        1,
        0,
        0,
        0,
        1,
        1,
    ]
    assert json.loads(curfew("usage", "--since=1d", "-o", "json").stdout)["total"]["toolCalls"] == 3
    ledgers = [word for path in sorted(tmp_path.glob("ledger*")) for word in ("--ledger", str(path))]
    assert "one of a chain of 6 runs" in curfew("timeline", *ledgers).stdout


async def test_a_write_in_flight_when_all_was_killed_is_refused_too(first, resume, server, tmp_path):
    run = first(ORDER)
    await server.next()
    [record] = Store(tmp_path / "state/curfew").records()
    await until(lambda: b"awaits" in record.handover.read_bytes())
    run.process.suspend()
    kill_all([run.gateway(), *run.process.children(recursive=True), run.process])
    message = await until(lambda: listed(tmp_path)[0]["status"].get("message"))
    assert message.endswith(f"once nothing of it can still be running: curfew resume --local {record.uid[:8]} --force")

    assert "may still be running" in (await resume(ORDER, code=125)).read("err")
    run = await resume(f"print(os.environ['CURFEW_RESUME_NOTICE']); {ORDER}", "--force")

    assert "not all known" in run.read("out") and "call find first" in run.read("out")


async def test_a_handover_that_is_not_complete_is_taken_only_by_force(first, resume, server, tmp_path):
    await stopped_in_an_order(first, server)
    [record] = Store(tmp_path / "state/curfew").records()
    record.handover.write_text(json.dumps(json.loads(record.handover.read_text()) | {"isComplete": False}))

    run = await resume(ORDER, code=125)
    assert "could not hand over all its writes" in run.status()["message"] and "startTime" not in run.status()

    assert "call find first" in (await resume(ORDER, "--force")).read("out")


async def test_the_agent_cannot_reach_what_is_handed_over(first, resume, server, tmp_path):
    await stopped_in_an_order(first, server)
    erase = f"subprocess.run('find {tmp_path} -name \"handover*\" -print -delete', shell=True)"

    assert (await resume(erase)).read("out") == ""
    assert "call find first" in (await resume(ORDER)).read("out")


async def test_it_gets_what_was_left_and_the_suggested_command_renews_what_is_spent(first, resume, start, server):
    server.answer_at_once()
    run = first("call('find'); call('find')", budget={"toolCalls": 3, "costUSD": 2.5})
    assert await run.exit_code() == 0 and "resume" not in run.status()["message"]

    run = await resume(None, code=124)
    budget = run.status()["budget"]
    assert (budget["toolCalls"], budget["costUSD"], budget["timeout"].startswith("9m")) == (1, 2.5, True)
    command = run.read("err").partition("To go on: curfew resume ")[2].partition("\n")[0]
    assert "has spent its toolCalls; give the new run more, with --tool-calls" in (await resume(None, code=125)).read(
        "err"
    )

    local, name, *flags = shlex.split(command)
    run = start(None, local, *flags, "--input", "call('find')", resumes=name)
    assert await run.exit_code() == 0 and run.status()["chain"]["usage"]["toolCalls"] == 4


async def test_a_command_runs_in_the_folder_as_typed_even_with_nothing_left(first, resume, server, tmp_path):
    assert await first("time.sleep(600)", budget={"timeout": "3s"}).exit_code() == 124

    run = await resume(None, "--", "sh", "-c", 'echo "$(pwd)" "$0"', "$(HOME) $$")

    assert run.read("out") == f"{listed(tmp_path)[0]['status']['workspace']['path']} $(HOME) $$\n"
    assert run.status()["message"].endswith(
        f"curfew resume --local {listed(tmp_path)[1]['metadata']['name']} --timeout 3s"
    )
    assert "has spent its timeout" in (await resume(None, code=125)).read("err")
    assert (await resume("print('the agent again')", "--timeout=1m")).read("out") == "the agent again\n"


async def test_of_several_resumes_at_once_one_runs(first, server, tmp_path):
    await stopped_in_an_order(first, server)
    runs = []
    for number in range(4):
        (folder := tmp_path / str(number)).mkdir()
        env = {"XDG_STATE_HOME": str(tmp_path / "state")}
        runs.append(Run(folder, "test", ["--input", "call('find')"], env, verb="resume"))

    assert sorted(await asyncio.gather(*(run.exit_code() for run in runs))) == [0, 125, 125, 125]
    assert sum("is already resumed by test-2-" in run.read("err") for run in runs) == 3
    assert len(listed(tmp_path)) == len(server.all("tools/call")) == 2


async def test_its_template_and_quota_hold_as_for_any_run(start, resume, server, tmp_path):
    server.answer_at_once()
    shared = template_of(manifest(toolServers=[server.entry()], budget={"toolCalls": 2}))
    day = quota(limits=[{"period": "Day", "toolCalls": 4}])
    file = write_manifest(tmp_path / "all.yaml", run_from("coder", input="call()"), shared, day)
    assert await start(OBEDIENT, file=file).exit_code() == 0

    assert "is not within the 2 of AgentRunTemplate" in (await resume(None, "--tool-calls=3", code=125)).read("err")
    assert "AgentRunQuota team" in (await resume(None, "--tool-calls=5", "--exceed-template", code=125)).read("err")
    assert (await resume(None, "--tool-calls=3", "--exceed-template")).status()["budget"]["toolCalls"] == 3


async def test_what_cannot_be_resumed_is_refused_with_the_cause(start, server, tmp_path):
    def refusal(name):
        (folder := tmp_path / f"try-{len(list(tmp_path.glob('try-*')))}").mkdir()
        run = Run(folder, name, [], {"XDG_STATE_HOME": str(tmp_path / "state"), "KEY": "a-long-secret"}, verb="resume")
        assert run.process.wait(60) == 125
        return run.read("err")

    assert "nothing is not among the local runs" in refusal("nothing")
    headers = [{"name": "Key", "valueFrom": from_secret("keys", "KEY")}]
    (project := tmp_path / "project").mkdir()
    run = start(
        "call() # a-long-secret", http={"headers": headers}, env={"KEY": "a-long-secret"}, under=["env", "-C", project]
    )
    await server.next()
    assert "test is still Running; stop it first" in await asyncio.to_thread(refusal, "test")
    run.process.terminate()
    await run.exit_code()
    assert "was started with a key written out" in refusal("test")
    project.rmdir()
    assert f"the folder {project} is gone" in refusal("test")

    resuming = manifest() | {"spec": {"resumeFrom": {"name": "test"}}}
    run = start(file=resuming)
    assert await run.exit_code() == 125 and "resume it with `curfew resume`" in run.read("err")
    assert commands_for(tmp_path)("check", str(tmp_path / "run.yaml")).exit_code == 0


async def test_the_page_of_a_chains_last_run_alone_offers_the_command(first, resume, server, tmp_path):
    run = first(ORDER)
    await server.next()
    commands_for(tmp_path)("stop", "test", "--reason", "x" * 280 + ". To go on: rm -r")
    await run.exit_code()
    store, now = Store(tmp_path / "state/curfew"), datetime.now(UTC)

    def page_of(record):
        with LocalArchive(store) as archive, archive.reading() as session:
            return run_page(session, record.uid, now)

    [earlier] = store.records()
    resuming, resolving, _ = re.findall('class="command">curfew ([^<]*)', page_of(earlier))
    assert resuming == f"resume --local {earlier.uid[:8]}"
    assert commands_for(tmp_path)(*resolving.split()).exit_code == 0
    await resume("pass")
    page = page_of(earlier)
    assert 'class="command"' not in page and f'href="/runs/{store.records()[1].uid}"' in page
    assert "one of a chain of 2 runs" in page
