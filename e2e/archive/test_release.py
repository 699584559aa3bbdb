"""The archive as the chart installs it, and as commands reach it."""

import json
import re
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from e2e.archive.conftest import Commands
from e2e.clusters.control_plane import kubeconfig
from e2e.clusters.namespace import is_ready
from tests.support.daemon import Daemon
from tests.support.polling import until

pytestmark = [pytest.mark.disruptive, pytest.mark.local]


def archive_pod(operator, other_than=None):
    def look():
        pods = operator.namespace.list("pods", labelSelector="app.kubernetes.io/name=curfew-archive")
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
    operator.install(archive={"enabled": True})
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
