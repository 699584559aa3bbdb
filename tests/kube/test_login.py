"""The client takes a kubeconfig, a proxy and a 429 as kubectl does."""

import base64
import json
import os
import re
import ssl
import sys
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from curfew.kube import RUNS, ApiError, KubeError, connect

VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture
async def api(tmp_path, monkeypatch):
    """Keeps each request, and answers 429 to the first `throttled`."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    async def answer(request):
        api.requests.append(request)
        if len(api.requests) <= api.throttled:
            return web.json_response({"message": "too many requests"}, status=429, headers={"Retry-After": "0"})
        return web.json_response({"echo": await request.text()})

    def configure(user, **cluster):
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": api.url} | cluster}],
            "users": [{"name": "test", "user": user}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))

    async with RawTestServer(answer, host="127.0.0.2") as server:
        api = SimpleNamespace(requests=[], throttled=0, configure=configure, url=f"http://127.0.0.2:{server.port}")
        configure({"token": "plain"})
        yield api


async def create():
    async with connect() as kube:
        return await kube.create(RUNS, "team", {"kind": "AgentRun"})


def plugin(folder, script, **fields):
    (folder / "plugin").write_text(f"#!{sys.executable}\nimport json, os, sys\n{script}")
    (folder / "plugin").chmod(0o700)
    return {"exec": {"apiVersion": VERSION, "command": "./plugin", **fields}}


async def test_the_user_acts_as_whom_the_kubeconfig_says(api):
    api.configure({"token": "t", "as": "ci", "as-groups": ["a", "b"], "as-user-extra": {"x.test/y": ["1"]}})
    await create()
    headers = api.requests[0].headers
    assert (headers["Impersonate-User"], headers.getall("Impersonate-Group")) == ("ci", ["a", "b"])
    assert headers["Impersonate-Extra-x.test%2Fy"] == "1"


async def test_a_plugin_beside_the_kubeconfig_is_told_of_the_cluster_if_it_asks(api, tmp_path):
    (tmp_path / "ca.crt").write_text("authority")
    script = "print(json.dumps({'status': {'token': os.environ['KUBERNETES_EXEC_INFO']}}))"
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}]
    user = plugin(tmp_path, script, provideClusterInfo=True)
    api.configure(user, extensions=extensions, **{"certificate-authority": "ca.crt"})
    await create()
    assert json.loads(api.requests[0].headers["Authorization"].removeprefix("Bearer "))["spec"]["cluster"] == {
        "server": api.url,
        "certificate-authority-data": base64.b64encode(b"authority").decode(),
        "config": {"audience": "x"},
    }


@pytest.mark.parametrize(
    ("script", "fields", "said"),
    [
        ("sys.exit('the session has expired')", {}, "exit code 1.*the session has expired"),
        ("print('hello')", {}, "printed no ExecCredential"),
        ("", {"command": "./absent", "installHint": "Install it\nfirst."}, "absent cannot be run.*Install it first"),
    ],
)
async def test_a_plugin_that_fails_is_named_and_nothing_is_sent(api, tmp_path, capfd, script, fields, said):
    api.configure(plugin(tmp_path, script, **fields))
    with pytest.raises(KubeError) as raised:
        await create()
    assert re.search(said, f"{raised.value} {capfd.readouterr().err}")
    assert not api.requests


async def test_the_environment_s_proxy_is_used_unless_no_proxy_covers_the_server(api, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", api.url)
    await create()
    monkeypatch.setenv("NO_PROXY", "127.0.0.0/24")
    await create()
    # Only a proxy is sent the whole URL.
    assert [request.raw_path.startswith("http://") for request in api.requests] == [True, False]


async def test_a_socks_proxy_is_named_and_its_password_is_not(api):
    api.configure({"token": "plain"}, **{"proxy-url": "socks5://me:hunter2@127.0.0.1:1"})
    with pytest.raises(KubeError, match=r"SOCKS proxy.*kubectl proxy") as raised:
        await create()
    assert ("hunter2" in str(raised.value), api.requests) == (False, [])


async def test_a_throttled_write_is_sent_again_but_not_for_ever(api):
    api.throttled = 2
    assert await create() == {"echo": '{"kind":"AgentRun"}'}
    api.throttled = 1000
    with pytest.raises(ApiError, match="too many requests"):
        await create()


async def test_an_older_cluster_s_ca_is_not_held_to_the_strict_rules_of_newer_pythons(api, monkeypatch):
    context = ssl.create_default_context()
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    monkeypatch.setattr(ssl, "create_default_context", lambda **_: context)
    await create()
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert context.verify_mode is ssl.CERT_REQUIRED
