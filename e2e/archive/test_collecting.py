"""The archive has each line once, whatever happens to it, its database, the log or the run."""

import asyncio
from datetime import UTC, datetime
from decimal import Decimal
from urllib.request import urlopen

import pytest

from curfew.api.labels import GATEWAY_CONTAINER, RUN_LABEL
from e2e.archive.conftest import Archive, is_whole
from e2e.clusters.standin import rotate_log
from e2e.clusters.workloads import Run
from tests.support.polling import until
from tests.support.postgres import PASSWORD
from tests.support.provider import GPT, KEY, MockProvider

on_sqlite = pytest.mark.parametrize("archive", ["sqlite"], indirect=True)

GROUP = {"apiVersion": "curfew.dev/v1alpha1"}
PAID = [{"name": "echo", "costPerCallUSD": 0.25}]
KEEP_CALLING = "while True: call('echo'); sleep(0.1)"
ASK_THRICE = f"""
    from urllib.request import Request, urlopen
    for words in 1000, 2000, 3000:
        # Each run's name is one token, and keeps it from another run's cache.
        text = os.environ["CURFEW_RUN"] + " word" * words
        body = {{"model": "{GPT}", "max_tokens": 100, "messages": [{{"role": "user", "content": text}}]}}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        urlopen(Request(url, json.dumps(body).encode(), {{"Content-Type": "application/json"}})).read()
"""


def more_calls(run):
    before = len(run.ledger())
    until(lambda: len(run.ledger()) > before + 4, "more calls")


def assert_agrees_with_the_tool(archive, run, tools):
    status = run.finished()
    calls = archive.curfew.json("timeline", run.name, holds=is_whole)["calls"]
    assert [call["call"] for call in calls] == list(range(1, len(calls) + 1))
    [row] = archive.curfew.json("usage", "--since", "1d", "--by", "tool")["rows"]
    assert (row["toolCalls"], row["costUSD"]) == (status["usage"]["toolCalls"], status["usage"]["costUSD"])
    # A call that a kill or the stop cut may be paid for and never arrive.
    assert 0 <= row["costUSD"] * 4 - len(tools.events(event="started", tag=run.tag)) <= 2


@pytest.mark.local
def test_no_line_is_lost_or_doubled_by_kills_rotation_and_a_gateway_s_restart(archive, start, tools, cluster):
    run = start(KEEP_CALLING, toolServers=[tools.entry(tools=PAID)])
    archive.curfew.json("timeline", run.name, holds=lambda document: len(document["calls"]) > 2)
    rotate_log(run.pod(), GATEWAY_CONTAINER)
    rotated_at = until(run.ledger, "lines after the rotation")[0]["seq"]
    archive.curfew.json("timeline", run.name, holds=lambda document: len(document["calls"]) > rotated_at / 2)

    archive.stop()
    more_calls(run)
    cluster.kill_container(run.pod(), GATEWAY_CONTAINER)
    run.pod(lambda pod: pod["status"]["initContainerStatuses"][0]["restartCount"])
    more_calls(run)
    archive.start()
    more_calls(run)
    archive.stop()
    archive.start()
    run.stop()
    assert_agrees_with_the_tool(archive, run, tools)


@pytest.mark.parametrize("archive", ["postgres"], indirect=True)
@pytest.mark.local
def test_runs_go_on_through_an_outage_of_the_database_and_are_stored_after_it(archive, postgres, start, tools):
    run = start(KEEP_CALLING, toolServers=[tools.entry(tools=PAID)])
    archive.curfew.json("timeline", run.name, holds=lambda document: document["calls"])
    postgres.stop()
    archive.until(lambda: "cannot use the database" in archive.said(), "the outage to be noticed")
    brief = start("pass", name="brief", ttlAfterFinished="0s")
    run.stop()
    run.finished()
    brief.namespace.wait_gone("agentruns", brief.name)
    postgres.start()

    assert_agrees_with_the_tool(archive, run, tools)
    assert archive.curfew.json("timeline", brief.name, holds=is_whole)["reason"] == "Completed"
    assert PASSWORD not in archive.said()


@on_sqlite
@pytest.mark.local
def test_lines_rotated_away_while_the_archive_is_down_are_a_gap_and_the_total_is_right(archive, start, tools, tmp_path):
    archive.stop()
    run = start(KEEP_CALLING, toolServers=[tools.entry(tools=PAID)])
    tools.wait("finished", run, count=3)
    rotate_log(run.pod(), GATEWAY_CONTAINER)
    more_calls(run)
    run.stop()
    status = run.finished()
    archive.start()

    document = archive.curfew.json("timeline", run.name, holds=lambda document: document["calls"])
    assert "the ledger lacks" in document["warnings"][0]
    usage = archive.curfew.json("usage", "--since", "1d", "--by", "tool")
    assert {row["tool"] for row in usage["rows"]} == {"tools/echo", "(not itemised)"}
    assert usage["total"]["costUSD"] == status["usage"]["costUSD"]

    cluster, file = run.namespace.cluster, str(tmp_path / "archive.db")
    with Archive(tmp_path, cluster.kubeconfig, run.namespace.name, file, "--retention=1s"):
        pruned = archive.curfew.json("timeline", run.name, holds=lambda document: not document["calls"])
    assert "retention" in pruned["warnings"][0]
    assert archive.curfew.json("usage", "--since", "1d", "--by", "tool")["rows"] == usage["rows"]


@on_sqlite
@pytest.mark.kubelet
def test_a_run_with_no_time_to_live_and_one_deleted_in_flight_are_kept(archive, start, hanging, tools, namespace):
    start("call('echo')", name="brief", ttlAfterFinished="0s", toolServers=[tools.entry()])
    deleted, unseen = hanging(name="deleted"), hanging(name="unseen")
    namespace.delete("agentruns", deleted.name)
    assert archive.curfew.json("timeline", "brief", holds=is_whole)["calls"][-1]["tool"] == "echo"
    [cut] = archive.curfew.json("timeline", "deleted", holds=is_whole)["unresolvedCalls"]
    assert (cut["tool"], cut["outcome"]) == ("hang", "Cancelled")

    archive.curfew.json("timeline", "unseen", holds=lambda document: document["calls"])
    archive.stop()
    namespace.delete("agentruns", unseen.name)
    until(lambda: not namespace.list("pods"), "the pods to be gone")
    archive.start()
    document = archive.curfew.json("timeline", "unseen", holds=lambda document: document["finished"])
    assert "no run.ended" in document["warnings"][0]
    with urlopen(archive.url) as page:
        assert b"No run is live" in page.read()


@on_sqlite
@pytest.mark.local
def test_a_pod_that_only_looks_like_the_run_s_is_not_believed(archive, start, namespace, cluster):
    run = start("sleep(600)")
    run.running()
    forged = run.ledger()[0] | {"event": "run.ended", "seq": 99, "reason": "Completed", "message": "forged"}
    forged |= {"unresolvedCalls": [], "usage": {"costUSD": 1000}}
    script = f"import json; print(json.dumps({forged}))"
    first = {"name": GATEWAY_CONTAINER, "image": cluster.agent_image, "command": ["python", "-c", script]}
    spec = {"restartPolicy": "Never", "initContainers": [first], "containers": [first | {"name": "main"}]}
    labels = run.pod()["metadata"]["labels"]
    namespace.create("pods", {"metadata": {"name": "forger", "labels": {RUN_LABEL: labels[RUN_LABEL]}}, "spec": spec})
    namespace.wait("pods", "forger", lambda pod: pod["status"]["phase"] == "Succeeded")
    run.stop()
    assert archive.curfew.json("timeline", run.name, holds=is_whole)["usage"]["costUSD"] == 0


@pytest.mark.local
async def test_usage_agrees_with_the_provider_s_bill_and_the_quotas_over_trees_that_are_gone(archive, namespace):
    namespace.create("secrets", {"metadata": {"name": "models"}, "stringData": {"KEY": KEY}})

    def quota(name, **spec):
        # It is about noon there, so no period ends meanwhile.
        spec |= {"limits": [{"period": "Month", "costUSD": 100}], "timeZone": f"Etc/GMT{datetime.now(UTC).hour - 12:+}"}
        namespace.apply({**GROUP, "kind": "AgentRunQuota", "metadata": {"name": name}, "spec": spec})

    for team in "search", "ads":
        quota(team, selector={"matchLabels": {"team": team}})
    metadata = {"name": "advertiser", "labels": {"team": "ads"}}
    namespace.apply({**GROUP, "kind": "AgentRunTemplate", "metadata": metadata, "spec": {"description": "Advertises"}})

    def create(name, script, providers, cost, labels=None, **spec):
        run = Run(namespace, name)
        manifest = run.manifest(script, modelProviders=providers, budget={"timeout": "10m", "costUSD": cost}, **spec)
        manifest["metadata"]["labels"] = labels
        namespace.create("agentruns", manifest)
        return run

    def campaign(providers):
        root = create("root", ASK_THRICE + "    sleep(600)", providers, 4, {"team": "search"})
        child = create("child", ASK_THRICE + "    sleep(600)", providers, 2, parentRef={"name": "root"})
        leaf = create("leaf", ASK_THRICE, providers, 1, parentRef={"name": "child"})
        lone = create("lone", ASK_THRICE, providers, 1, templateRef={"name": "advertiser"})
        leaf.finished()
        for run in root, child:
            until(lambda run=run: len(run.ledger(event="call.ended")) == 3, "three answers")
        root.stop()
        for run in root, child, leaf, lone:
            run.finished()
        archive.curfew.json("timeline", "root", holds=is_whole)
        archive.curfew.json("timeline", "lone", holds=is_whole)
        quota("late")
        namespace.wait("agentrunquotas", "late", lambda late: late.get("status", {}).get("limits"))
        namespace.kubectl("delete", "agentruns", "--all", "--cascade=foreground")

    async with MockProvider() as mock:
        await asyncio.to_thread(campaign, mock.entries()[:1])
    for name in "search", "ads", "late":
        namespace.wait("agentrunquotas", name, lambda quota: not quota["status"].get("running"))
    question = "usage", "--since", "1d", "--by", "label:team,model"
    usage = archive.curfew.json(*question, holds=lambda document: not document["quotaDifferences"])
    billed = {("search", GPT): mock.cost_usd * 3 / 4, ("ads", GPT): mock.cost_usd / 4}
    assert {(row["label:team"], row["model"]): Decimal(str(row["costUSD"])) for row in usage["rows"]} == billed
    assert (usage["total"]["tokens"], usage["total"]["estimatedCostUSD"], usage["warnings"]) == (mock.tokens, 0, [])
    assert mock.cost_usd > Decimal("0.05")
    for row in usage["rows"]:
        status = namespace.wait("agentrunquotas", row["label:team"], lambda quota: not quota["status"].get("running"))
        spent = status["status"]["limits"][0]["spent"]
        assert (spent["costUSD"], spent["tokens"]) == (row["costUSD"], row["tokens"])
    with urlopen(archive.url) as page:
        assert page.read().decode().partition("<h2>Quotas")[2].count("$100.00") == 3

    def unseen(providers):
        create("unseen", ASK_THRICE, providers, 1, {"team": "search"}, ttlAfterFinished="0s")
        namespace.wait_gone("agentruns", "unseen")

    archive.stop()
    async with MockProvider() as mock:
        await asyncio.to_thread(unseen, mock.entries()[:1])
    archive.start()
    missed = dict.fromkeys(("search", "late"), float(mock.cost_usd))
    usage = archive.curfew.json(
        *question,
        holds=lambda document: {one["name"]: one["unexplainedUSD"] for one in document["quotaDifferences"]} == missed,
    )
    assert "that the archive never saw" in usage["warnings"][0]
