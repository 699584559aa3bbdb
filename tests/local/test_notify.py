import json
import shlex

from tests.local.runs import commands_for, listed
from tests.support.manifests import manifest, write_manifest
from tests.support.teams import template_of
from tests.support.waiting import until
from tests.support.webhook import KEY, TOKEN, WebhookReceiver


async def test_a_hold_is_told_with_a_command_that_works_and_then_the_ending_and_the_quota(start, server, tmp_path):
    server.answer_at_once()
    kind = {"apiVersion": "curfew.dev/v1alpha1", "metadata": {"name": "mine"}}
    template = template_of(manifest(toolServers=[server.entry()], budget={"toolCalls": 20, "onExhausted": "Hold"}), "t")
    quota = kind | {"kind": "AgentRunQuota", "spec": {"limits": [{"period": "Month", "toolCalls": 40}]}}
    document = kind | {"kind": "AgentRun", "spec": {"templateRef": {"name": "t"}}}
    file = write_manifest(tmp_path / "all.yaml", template, quota, document)
    script = "print(dict(os.environ), sys.argv)\nfor n in range(32): call(n=n)\nsys.exit(3)"

    with WebhookReceiver() as receiver:
        env = {"CURFEW_NOTIFY_KEY": KEY, "MY_HOOK": receiver.url}
        run = start(script, "--notify", receiver.url, file=file, env=env)
        [held] = await until(lambda: receiver.of("run.held"), "the notice")
        [command] = held["data"]["commands"]
        assert command.endswith("--tool-calls 20 --exceed-template")
        assert commands_for(tmp_path)(*shlex.split(command)[1:]).exit_code == 0
        assert await run.exit_code() == 3

    [ended], [spent] = receiver.of("run.ended_badly"), receiver.of("quota.nearly_spent")
    assert len(receiver.taken) == 3 and "32 calls of its 40 calls" in spent["text"]
    for message in ended, spent:
        assert commands_for(tmp_path)(*shlex.split(message["data"]["commands"][0])[1:]).exit_code == 0
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "CURFEW_RUN" in run.read("out") and TOKEN.encode() not in written and KEY.encode() not in written


async def test_a_call_is_approved_and_then_resolved_with_the_commands_in_its_notices(start, server, tmp_path):
    entry = server.entry(tools=[{"name": "refund", "approval": "Required", "timeout": "1s"}])

    with WebhookReceiver() as receiver:
        env = {"CURFEW_NOTIFY_URL": receiver.url, "CURFEW_NOTIFY_KEY": KEY}
        run = start("call('refund', card='made-up')", file=manifest(toolServers=[entry]), env=env)
        [waiting] = await until(lambda: receiver.of("run.awaits_approval"), "the notice")
        show, approve, _ = (shlex.split(command)[1:] for command in waiting["data"]["commands"])
        assert "made-up" in commands_for(tmp_path)(*show).stdout
        assert commands_for(tmp_path)(*approve).exit_code == 0
        assert await run.exit_code() == 0

    [doubt] = receiver.of("run.unresolved_write")
    assert commands_for(tmp_path)(*shlex.split(doubt["data"]["commands"][1])[1:]).exit_code == 0
    assert not listed(tmp_path)[0]["status"].get("unresolvedCalls") and "made-up" not in str(receiver.taken)


async def test_a_receiver_that_is_down_changes_nothing_of_the_run(start):
    with WebhookReceiver() as receiver:
        receiver.answers = [(503, {"Retry-After": "300"})]
        run = start("sys.exit(3)", env={"CURFEW_NOTIFY_URL": receiver.url, "CURFEW_NOTIFY_KEY": KEY})
        assert await run.exit_code() == 3
    assert "could not be sent: 1" in run.read("err") and json.loads(run.read("status"))["reason"] == "AgentFailed"


async def test_a_mistaken_url_starts_nothing(start):
    run = start("print('started')", "--notify", TOKEN)
    assert await run.exit_code() == 125
    assert "--notify" in run.read("err") and TOKEN not in run.read("err") and not run.read("out")
