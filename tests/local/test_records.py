"""What local runs share: their records, the orders that reach them, and the commands that read them."""

import asyncio
import os
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from urllib.request import urlopen

import pytest

from curfew.local.records.start import read_start
from curfew.local.records.store import Store
from tests.local.runs import commands_for, listed
from tests.support.daemon import Daemon
from tests.support.manifests import BARE_ENV, CURFEW, ROOT, from_secret, manifest, own_folders, write_manifest
from tests.support.processes import is_gone
from tests.support.waiting import until

KEY = "a-made-up-key-for-one-test"
AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
HOLDS_AT_ONE = {"toolCalls": 1, "onExhausted": "Hold"}


@pytest.fixture
def curfew(tmp_path):
    return commands_for(tmp_path)


def own_object(tmp_path, kind, spec):
    (tmp_path / "config/curfew").mkdir(parents=True, exist_ok=True)
    document = {"apiVersion": "curfew.dev/v1alpha1", "kind": kind, "metadata": {"name": "mine"}, "spec": spec}
    return write_manifest(tmp_path / f"config/curfew/{kind}.yaml", document)


async def test_a_run_is_kept_with_no_secret_and_every_report_shows_it(start, server, curfew, tmp_path):
    server.answer_at_once()
    keyed = {"headers": [{"name": "X-Key", "valueFrom": from_secret("crm", "CRM_KEY")}]}
    env = {"CRM_KEY": KEY, "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    script = f"call(); call('report_result', 'CURFEW', achieved=True, summary='ok', output='```[a](b)') # {KEY}"
    run = start(script, http=keyed, env=env, budget={"toolCalls": 5})
    assert await run.exit_code() == 0

    [record] = Store(tmp_path / "state/curfew").records()
    kept = read_start(record)
    assert (kept.folder, kept.command[0], kept.run["spec"]["budget"]["toolCalls"]) == (str(ROOT), sys.executable, 5)
    assert record.ledger.read_text() == run.read("ledger") and record.read()["status"] == run.status()
    assert curfew("list").stdout.splitlines()[1].split()[2:7] == ["Succeeded", "Completed", "$0.00", "0", "1/5"]
    assert "tools/work" in curfew("timeline").stdout
    assert "tools/work,1," in curfew("usage", "--by=tool", "-o", "csv").stdout
    assert "has already ended" in curfew("stop", "test").stdout
    assert not any(KEY.encode() in path.read_bytes() for path in record.root.rglob("*") if path.is_file())
    assert record.root.stat().st_mode & 0o777 == 0o700
    assert "`test` Succeeded" in run.read("summary") and "\n````text\n```[a](b)\n````\n" in run.read("summary")


async def test_another_terminal_sees_a_hold_and_extends_within_policy_and_quota_and_stops(
    start, server, curfew, tmp_path
):
    server.answer_at_once()
    own_object(tmp_path, "AgentRunPolicy", {"max": {"budget": {"toolCalls": 5}}})
    own_object(tmp_path, "AgentRunQuota", {"limits": [{"period": "Day", "toolCalls": 3}]})
    run = start("for n in range(9): call(n=n)", budget=HOLDS_AT_ONE | {"maxTimeout": "20m"})
    await until(lambda: [one["status"].get("reason") for one in listed(tmp_path)] == ["Held"], "the hold")
    assert re.search(r"test +\w{8} +Running +Held .* 1/1 ", curfew("list").stdout)

    assert "over the maximum of 5" in curfew("extend", "test", "--tool-calls=9").stderr
    assert "does not fit in AgentRunQuota mine" in curfew("extend", "test", "--tool-calls=3").stderr
    assert "maxTimeout of 20m" in curfew("extend", "test", "--timeout=1h").stderr
    assert "has no limit to add to" in curfew("extend", "test", "--cost=1").stderr
    extension = curfew("extend", "test", "--tool-calls=2", "--timeout=5m")
    assert extension.stdout == "test: budget.timeout is now 15m\ntest: budget.toolCalls is now 3\n"
    await until(lambda: listed(tmp_path)[0]["status"]["usage"]["toolCalls"] == 3, "two more calls")

    env = [f"{name}={value}" for name, value in own_folders(tmp_path).items()]
    with Daemon(tmp_path / "ui.log", "env", *env, *CURFEW, "ui", "--local", "--port=0", "--no-browser") as ui:
        url = ui.until(lambda: re.search(r"http://\S+", ui.log.read_text()), "the page")[0]
        page = urlopen(url).read().decode()
        [command] = re.findall(r">curfew (stop --local \w+)", page)
        assert "mine" in page and "kubectl" not in page
        assert curfew(*shlex.split(command), "--reason=enough").exit_code == 0
        assert await run.exit_code() == 143
        assert "StopRequested" in urlopen(url).read().decode()
    assert (run.status()["message"].partition(".")[0], len(server.all("tools/call"))) == ("enough", 3)


async def test_more_time_keeps_a_run_past_its_first_deadline(start, curfew, tmp_path):
    run = start("time.sleep(5)", budget={"timeout": "5s", "maxTimeout": "10m"})
    await until(lambda: [one["status"]["phase"] for one in listed(tmp_path)] == ["Running"])
    assert curfew("extend", "test", "--timeout=5m").exit_code == 0
    assert await run.exit_code() == 0


@pytest.mark.parametrize("options", [[], ["--no-namespaces"]])
async def test_the_agents_own_orders_are_refused(start, options):
    script = f"""
for order in ["extend", "--local", "test", "--tool-calls=1"], ["stop", "--local", "test"]:
    env = {{name: value for name, value in os.environ.items() if name != "CURFEW_RUN" or {not options}}}
    assert subprocess.run([*{CURFEW}, *order], env=env).returncode == 1
"""
    run = start(script, *options, budget=HOLDS_AT_ONE)
    assert await run.exit_code() == 0, run.read("err")
    assert run.read("err").count("a run's own processes cannot give orders") == 2
    assert run.status()["budget"]["toolCalls"] == 1


async def test_the_agent_changes_no_record_quota_or_other_runs_files_and_may_start_a_run(start, server, tmp_path):
    server.answer_at_once()
    quota = own_object(tmp_path, "AgentRunQuota", {"maxRunning": 1})
    (tmp_path / "config/curfew/linked.yaml").symlink_to(quota.rename(tmp_path / "dotfile.yaml"))
    (tmp_path / "curfew-1000").mkdir(0o700)
    (other := tmp_path / "curfew-1000/another-run").touch()
    inner = write_manifest(tmp_path / "inner.yaml", manifest("inner"))
    script = f"""
os.chdir({str(tmp_path)!r})
for line in "rm -rf state/curfew/* {other}", "mv state s", "mv config c", "touch config/curfew/a", ": > dotfile.yaml":
    print(subprocess.run(line, shell=True).returncode == 0)
os.link("inner.yaml", "state/links-still-work")
sys.exit(subprocess.run([*{CURFEW}, "run", "{inner}", "--", "sh", "-c", "exit 7"]).returncode)
"""
    run = start(script, under=AS_A_USER)
    assert await run.exit_code() == 7, run.read("err")
    assert run.read("out").split() == ["True", "False", "False", "False", "False"]
    assert [one["metadata"]["name"] for one in listed(tmp_path)] == ["test"]
    assert other.exists() and (tmp_path / "state/curfew/quotas.json").exists()
    assert "no namespaces" not in run.read("err")


@pytest.mark.parametrize(("with_its_gateway", "left"), [(False, 4), (True, 0)])
async def test_a_killed_run_shows_as_such_and_pays_its_whole_budget_unless_less_is_proven(
    start, server, curfew, tmp_path, with_its_gateway, left
):
    own_object(tmp_path, "AgentRunQuota", {"limits": [{"period": "Month", "toolCalls": 5}], "whenFull": "Reject"})
    run = start("call()", budget={"toolCalls": 5})
    await server.next()
    family = run.process.children(recursive=True)
    run.process.suspend()
    if with_its_gateway:
        run.gateway().kill()
    run.process.kill()
    await until(lambda: all(map(is_gone, family)))

    [status] = (one["status"] for one in listed(tmp_path))
    assert (status["phase"], status["reason"]) == ("Failed", "PodLost") and "was killed" in status["message"]
    assert not [*tmp_path.glob("curfew-*/*"), *tmp_path.glob("state/curfew/live/*")]
    following = start("print('started')", budget={"toolCalls": 5})
    assert (await following.exit_code(), following.read("out")) == (125, "")
    assert f"it has {left} calls left" in following.read("err")

    said = curfew("correct", "mine", "--tool-calls=1").stdout
    reported = status.get("usage", {}).get("toolCalls", 0)
    corrected = f"the month now counts {reported + 1} calls; it counted 5 calls, with {5 - reported} calls assumed"
    assert said == f"mine: {corrected if with_its_gateway else 'nothing was assumed'}\n"
    assert await start("pass", budget={"toolCalls": 3}).exit_code() == 0


async def test_a_suspended_quota_starts_no_run_and_says_that_it_holds_none(start, tmp_path):
    own_object(tmp_path, "AgentRunQuota", {"suspend": True})
    run = start("print('started')")
    assert (await run.exit_code(), run.read("out")) == (125, "")
    assert "AgentRunQuota mine is suspended, so no run starts" in run.read("err")


async def test_a_run_waits_for_its_quota_and_its_time_begins_when_it_is_admitted(start, server, curfew, tmp_path):
    own_object(tmp_path, "AgentRunQuota", {"maxRunning": 1})
    first = start("call()")
    request = await server.next()
    second = start("pass", budget={"queueTimeout": "10m"})
    await until(lambda: "waits until" in second.read("err"), "the queue")
    await until(lambda: listed(tmp_path)[1]["status"].get("reason") == "WaitingForQuota")
    assert "several live runs have that name" in curfew("stop", "test").stderr
    assert "no live run" in curfew("stop", "--all", "--selector", "team=other").stderr
    freed = datetime.now(UTC)
    request.answer()

    assert (await first.exit_code(), await second.exit_code()) == (0, 0)
    assert datetime.fromisoformat(listed(tmp_path)[1]["status"]["deadline"]) > freed + timedelta(minutes=10)


async def test_an_old_runs_calls_are_pruned_by_a_later_run_and_its_totals_stay(start, server, curfew, tmp_path):
    server.answer_at_once()
    assert await start("call()").exit_code() == 0
    [record] = (store := Store(tmp_path / "state/curfew")).records()
    for file in record.ledger, record.folder / "run.json":
        file.write_text(re.sub(r'"\d{4}(-\d\d-\d\dT)', r'"2020\1', file.read_text()))
    record.folder.rename(record.folder.with_name("2020" + record.id[4:]))
    assert await start("call()").exit_code() == 0

    assert [sorted(os.listdir(one.folder)) for one in store.records()] == [
        ["run.json"],
        ["handover.json", "ledger.jsonl", "run.json", "start.json"],
    ]
    usage = curfew("usage", "--since=2020-01-01", "--by=tool", "-o", "csv")
    assert "tools/work,2," in usage.stdout and not usage.stderr
    assert "only its totals are kept" in curfew("timeline", record.uid[:8]).output


async def test_with_no_folder_for_records_a_run_goes_on_unless_a_quota_must_be_counted(start, tmp_path):
    (tmp_path / "state").touch()
    run = start("pass")
    assert await run.exit_code() == 0 and "no record of this run is kept" in run.read("err")
    own_object(tmp_path, "AgentRunQuota", {"maxRunning": 1})
    run = start("pass")
    assert await run.exit_code() == 125 and "quotas cannot be counted" in run.read("err")


async def test_bash_completes_commands_options_and_the_names_of_runs(start, tmp_path):
    assert await start("pass").exit_code() == 0
    script = """
eval "$(_CURFEW_COMPLETE=bash_source curfew)"
for line in "curfew li" "curfew run --led" "curfew timeline te"; do
    COMP_WORDS=($line) COMPREPLY=(); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _curfew_completion curfew; echo "${COMPREPLY[@]}"
done"""
    env = BARE_ENV | own_folders(tmp_path) | {"HOME": str(tmp_path)}
    said = await asyncio.to_thread(subprocess.check_output, ["bash", "-c", script], env=env, text=True)
    assert said.split() == ["list", "--ledger", "test"]


async def test_all_live_runs_are_stopped_at_once(start, server, curfew):
    runs = [start("call()"), start("call()")]
    for _ in runs:
        await server.next()

    assert curfew("stop", "--all").stdout == "test: is stopping\n" * 2
    assert [await run.exit_code() for run in runs] == [143, 143]
