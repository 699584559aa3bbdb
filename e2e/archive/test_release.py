"""The archive as the chart installs it, and as commands reach it."""

import asyncio
import json
import re
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from curfew.archive.port import AUDIENCE, MEMBER, post
from curfew.kube import ApiError, connect
from e2e.archive.conftest import Commands, is_whole
from e2e.clusters.control_plane import kubeconfig
from e2e.clusters.namespace import is_ready
from e2e.clusters.workloads import Run
from tests.support.daemon import Daemon
from tests.support.polling import until

pytestmark = [pytest.mark.disruptive, pytest.mark.local]

ARCHIVE, DOOR = "app.kubernetes.io/name=curfew-archive", "curfew-archive-door-0"


def archive_pod(operator, other_than=None):
    def look():
        pods = operator.namespace.list("pods", labelSelector=ARCHIVE)
        return len(pods) == 1 and is_ready(pods[0]) and pods[0]["metadata"]["name"] != other_than and pods[0]

    return until(look, lambda: f"the archive:\n{operator.namespace.kubectl('get', 'pods,pvc,events')}")


def as_account(namespace, name, folder):
    """Commands, as a new service account that may read runs and their logs in its namespace."""
    namespace.kubectl("create", "serviceaccount", name)
    namespace.kubectl("create", "role", name, "--verb=get,list", "--resource=agentruns,pods/log")
    namespace.kubectl("create", "rolebinding", name, f"--role={name}", f"--serviceaccount={namespace.name}:{name}")
    cluster = json.loads(namespace.cluster.kubeconfig.read_text())["clusters"][0]["cluster"]
    (folder / name).write_text(
        kubeconfig(namespace.kubectl("create", "token", name).strip(), namespace.name, **cluster)
    )
    return Commands(folder / name)


def test_on_a_volume_it_outlives_its_pod_and_only_its_readers_reach_it(operator, namespace, start, tools, tmp_path):
    reader, outsider = (as_account(namespace, name, tmp_path) for name in ("reader", "outsider"))
    assert "--set archive.enabled=true" in Commands(namespace.cluster.kubeconfig).run("usage").stderr
    operator.install(archive={"enabled": True, "keepFinishedRuns": "1s"})
    binding = "--role=curfew-archive-reader", f"--serviceaccount={namespace.name}:reader"
    operator.namespace.kubectl("create", "rolebinding", namespace.name, *binding)
    first = archive_pod(operator)["metadata"]["name"]

    server = tools.entry(tools=[{"name": "echo", "costPerCallUSD": 0.25}])
    start("call('echo')", name="gone", ttlAfterFinished="0s", toolServers=[server])
    emptied = start("call('echo')", name="emptied", toolServers=[server])
    emptied.finished()
    namespace.wait_gone("agentruns", "gone")
    usage = "usage", "--since", "1d", "-n", namespace.name
    reader.json(*usage, holds=lambda document: document["total"]["costUSD"] == 0.5 and not document["warnings"])
    namespace.delete("pods", emptied.pod_name)
    namespace.wait_gone("pods", emptied.pod_name)

    command = (
        "env",
        f"KUBECONFIG={tmp_path / 'reader'}",
        sys.executable,
        "-m",
        "curfew",
        "ui",
        "--port=0",
        "--no-browser",
    )
    with Daemon(tmp_path / "ui.log", *command) as ui:
        url = ui.until(lambda: re.search(r"http://\S+", ui.log.read_text()), "the page's address")[0]
        operator.namespace.delete("pods", first)
        archive_pod(operator, other_than=first)
        with urlopen(url) as page:
            html = page.read().decode()
        assert ("emptied" in html, 'class="warning">Cannot' in html) == (True, False)
        with pytest.raises(HTTPError, match="403"):
            urlopen(Request(url, headers={"Host": "rebound.example"}))

    for name in "gone", "emptied":
        document = reader.json("timeline", name)
        assert (document["calls"][-1]["tool"], document["warnings"]) == ("echo", [])
    assert reader.json("suggest", "gone", "emptied")["suggestions"][0]["outcomes"][0]["count"] == 2
    assert "ask for the role curfew-archive-reader" in outsider.run(*usage).stderr
    assert "cannot read the ledger" in outsider.run("timeline", "emptied").stderr


def test_a_member_reads_their_own_namespace_and_no_other_and_a_restart_loses_no_run(
    operator, cluster, namespace, start, tools, tmp_path, monkeypatch
):
    operator.install(archive={"enabled": True, "members": {"enabled": True}})
    member, other = as_account(namespace, "member", tmp_path), cluster.namespace(f"{namespace.name}-other")
    binding = f"--clusterrole={MEMBER}", f"--serviceaccount={namespace.name}:member"
    namespace.kubectl("create", "rolebinding", MEMBER, *binding)
    until(lambda: f"create serviceaccount {MEMBER}" in member.run("usage").stderr, "the missing account to be named")
    for one in namespace, other:
        one.kubectl("create", "serviceaccount", MEMBER)
    operator.namespace.patch("deployments", "curfew-archive", {"spec": {"replicas": 0}})
    until(lambda: not operator.namespace.list("pods", labelSelector=ARCHIVE), "the archive to be gone")

    server = tools.entry(tools=[{"name": "echo", "costPerCallUSD": 0.25}])
    own = start("call('echo')", name="own", ttlAfterFinished="0s", toolServers=[server])
    foreign = Run(other, "foreign").create("pass")
    own.finished()
    operator.namespace.patch("deployments", "curfew-archive", {"spec": {"replicas": 1}})
    archive_pod(operator)
    operator.namespace.wait("pods", DOOR, is_ready)
    admin = Commands(cluster.kubeconfig)
    for run in own, foreign:
        uid = admin.json("timeline", run.name, "-n", run.namespace.name, holds=is_whole)["runUID"]
        admin.json("timeline", uid, "-n", run.namespace.name, holds=is_whole)
        run.namespace.delete("agentruns", run.name)
        run.namespace.wait_gone("agentruns", run.name)

    usage = member.json("usage", "--since", "1d")
    assert [(row["namespace"], row["costUSD"]) for row in usage["rows"]] == [(namespace.name, 0.25)]
    assert f"only namespace {namespace.name}" in usage["warnings"][0]
    assert member.json("timeline", "own")["calls"][-1]["tool"] == "echo"
    assert "there is no run" in member.run("timeline", uid).stderr
    assert f"may not read the archive of namespace {other.name}" in member.run("usage", "-n", other.name).stderr

    async def try_the_door():
        async with connect() as kube:

            async def answer(token, path, **question):
                tunnel = await kube.tunnel(operator.namespace.name, DOOR, 8080)
                return (await post(tunnel, path, json.dumps(question).encode(), token))[0]

            token = await kube.token(namespace.name, MEMBER, AUDIENCE, 600)
            assert await answer(token, "/ask/runs", namespace=namespace.name, selector="") == 200
            assert await answer(token, "/ask/runs", namespace=other.name, selector="") == 403
            assert await answer(token, "/ask/runs", selector="") == 403
            assert await answer(token, "/ask/usage", scope={"namespace": ""}, by=[]) == 403
            assert await answer(token, f"/runs/{uid}") == 404
            assert await answer(token + "x" * 9000, "/ask/runs") == 400
            another_account = namespace.kubectl("create", "token", "member", f"--audience={AUDIENCE}").strip()
            for wrong in None, "made-up", another_account:
                assert await answer(wrong, "/ask/runs", namespace=namespace.name, selector="") == 403
            with pytest.raises(ApiError, match="403"):
                await kube.tunnel(operator.namespace.name, archive_pod(operator)["metadata"]["name"], 8080)
            with pytest.raises(ApiError, match="only for the audience"):
                await kube.token(namespace.name, MEMBER, "sts.example", 600)
            assert token[:40] not in operator.namespace.logs(DOOR)

    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "member"))
    asyncio.run(try_the_door())
    other.remove()


def test_with_a_url_in_a_secret_it_uses_postgresql(operator, namespace, start, postgres):
    url = postgres.new_database()
    operator.namespace.create("secrets", {"metadata": {"name": namespace.name}, "stringData": {"url": url}})
    source = {"secretKeyRef": {"name": namespace.name, "key": "url"}}
    operator.install(archive={"enabled": True, "databaseURL": source}, namespaces=[namespace.name])
    assert not [one for one in archive_pod(operator)["spec"]["volumes"] if "persistentVolumeClaim" in one]
    start("pass").finished()
    direct = Commands(namespace.cluster.kubeconfig, "--database", url)
    direct.json("timeline", "run", holds=lambda document: document["finished"] and not document["warnings"])
    assert Commands(namespace.cluster.kubeconfig).json("usage")["warnings"] == []
