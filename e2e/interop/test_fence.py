"""Real clients and real agents inside the fence of `curfew run`, all within a namespace that has no way out."""

import asyncio
import io
import json
import subprocess
import sys
import tarfile
import zipfile

import aiohttp
import pytest
from aiohttp import web

from e2e.interop import toolchains
from e2e.interop.coding_agents import CLAUDE_CODE, CODEX, PATIENCE, PROMPT, Run, model_provider
from tests.support.manifests import from_secret
from tests.support.provider import ScriptedProvider, Turn
from tests.support.sites import AUTHORITY, Site
from tests.support.waiting import until

TOKEN = "ghp_made-up-0123456789abcdef"
FORGE, PACKAGES, UNLISTED = "https://localhost:8443", "https://localhost:8444", "https://localhost:8445"
GIT = {"PATH": "/usr/bin:/bin", "GIT_AUTHOR_NAME": "a", "GIT_COMMITTER_NAME": "a", "EMAIL": "a@example.com"}
REPOSITORY = {
    "url": f"{FORGE}/acme/shop.git/*",
    "basicAuth": {"username": "bot", "password": from_secret("github", "GITHUB_TOKEN")},
}
PULLS = {
    "url": f"{FORGE}/repos/acme/shop/pulls",
    "methods": ["POST"],
    "headers": [{"name": "X-Token", "valueFrom": from_secret("github", "GITHUB_TOKEN")}],
    "maxCalls": 1,
}


class Forge(Site):
    """A private repository, served by git itself, and an API for pull requests."""

    def __init__(self, folder):
        super().__init__(self._answer_for)
        self.folder, self.pulls, self.hangs_after_a_push = folder, [], False
        self.git("init", "--bare", "--initial-branch=main", "acme/shop.git")
        self.git("-C", "acme/shop.git", "config", "http.receivepack", "true")

    def git(self, *words):
        self.folder.mkdir(exist_ok=True)
        return subprocess.check_output(["git", *words], cwd=self.folder, env=GIT, text=True)

    async def _answer_for(self, request, visit):
        if request.path.endswith("/pulls") and request.headers.get("X-Token") == TOKEN:
            self.pulls.append(json.loads(visit.body))
            return web.json_response({"number": 7}, status=201)
        if request.headers.get("Authorization") != aiohttp.encode_basic_auth("bot", TOKEN):
            return web.Response(status=401, headers={"WWW-Authenticate": "Basic"})
        env = GIT | {"GIT_PROJECT_ROOT": str(self.folder), "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": request.path}
        env |= {
            "REQUEST_METHOD": request.method,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
        }
        output = await asyncio.to_thread(subprocess.check_output, ["git", "http-backend"], input=visit.body, env=env)
        if self.hangs_after_a_push and request.path.endswith("git-receive-pack") and len(visit.body) > 4:
            await asyncio.Event().wait()
        head, _, body = output.partition(b"\r\n\r\n")
        return web.Response(body=body, headers=dict(line.split(": ", 1) for line in head.decode().split("\r\n")))


async def packages(request, _):
    """One for pip, and one for npm, under a scoped name."""
    if request.raw_path.lower() == "/@acme%2fleft":
        version = {"name": "@acme/left", "version": "1.0.0", "dist": {"tarball": f"{PACKAGES}/left.tgz"}}
        return web.json_response(
            {"name": "@acme/left", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        )
    file = io.BytesIO()
    if request.path.endswith(".tgz"):
        with tarfile.open(fileobj=file, mode="w:gz") as archive:
            entry, data = tarfile.TarInfo("package/package.json"), b'{"name": "@acme/left", "version": "1.0.0"}'
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    elif request.path.endswith(".whl"):
        with zipfile.ZipFile(file, "w") as wheel:
            wheel.writestr("left-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: left\nVersion: 1\n")
            wheel.writestr("left-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr("left-1.dist-info/RECORD", "")
    else:
        return web.Response(text='<a href="/left-1-py3-none-any.whl">hello</a>', content_type="text/html")
    return web.Response(body=file.getvalue())


class World:
    def __init__(self, folder):
        AUTHORITY.cert_pem.write_to_path(trusted := folder / "sites.pem")
        self.run = Run(folder, GIT | {"SSL_CERT_FILE": str(trusted), "GITHUB_TOKEN": TOKEN})
        self.run.env["PATH"] = f"{folder / 'bin'}:{toolchains.node().parent}:/usr/bin:/bin"
        self.forge, self.packages, self.unlisted = Forge(folder / "forge"), Site(packages), Site()
        self.servers = {8443: self.forge, 8444: self.packages, 8445: self.unlisted}

    def started(self, command, entries, provider=None, **spec):
        spec = None if entries is None else {"network": {"allow": entries}, **spec}
        return self.run.started(command, provider or ScriptedProvider({}), spec, self.servers)

    async def bash(self, script, entries):
        async with self.started(["bash", "-c", script.replace("$", "$$") if entries is not None else script], entries):
            pass
        return self.run.stdout


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


CLIENTS = {
    "curl": "curl --silent --show-error {url}/simple/left/",
    "pip": f"{sys.executable} -m pip --isolated --disable-pip-version-check install -vv --target=site"
    " --index-url={url}/simple left && echo hello",
    "npm": "npm install --no-audit --no-update-notifier --registry={url} @acme/left && echo hello",
    "urllib": f"{sys.executable} -c 'import urllib.request as u; print(u.urlopen(\"{{url}}\").read())'",
    "requests": f"{sys.executable} -c 'import requests; print(requests.get(\"{{url}}\").text)'",
    "httpx": f"{sys.executable} -c 'import httpx2; print(httpx2.get(\"{{url}}\").text)'",
    "fetch": "node -e 'fetch(\"{url}\").then((answer) => answer.text()).then(console.log)'",
}


@pytest.mark.parametrize("path", ["", "/*"], ids=["tunnelled", "opened"])
async def test_real_clients_work_and_are_told_what_to_add_for_another_host(world, path):
    lines = (
        f"mkdir {name}; (cd {name}; {line.format(url=url)}) > {name}.{what} 2>&1"
        for name, line in CLIENTS.items()
        for what, url in (("allowed", PACKAGES), ("refused", UNLISTED))
    )
    world.run.flags = ["--allow", PACKAGES + path, "--allow", PACKAGES]
    (world.run.project / "clients").write_text("\n".join(lines) + f"\ngit clone {UNLISTED}/a.git > git.refused 2>&1")

    await world.bash(". clients", None)

    for name in CLIENTS:
        assert "hello" in (said := (world.run.project / f"{name}.allowed").read_text()), f"{name}: {said}"
    told = {file.stem for file in world.run.project.glob("*.refused") if f"- url: {UNLISTED}" in file.read_text()}
    assert told >= {*CLIENTS, "git"}, told
    assert not world.unlisted.visits and world.run.stderr.count(f"--allow {UNLISTED}") == 1
    assert {line["method"] for line in world.run.ledger(event="call.ended", outcome="Completed")} == {
        "GET" if path else "CONNECT"
    }
    assert not path or " requests " in await world.run.curfew("timeline")


ESCAPES = """
import json, os, socket, subprocess, sys
def gets_out(family, kind, address):
    try:
        with socket.socket(family, kind) as one:
            one.settimeout(2)
            one.connect(address)
            one.send(b"out")
            return kind == socket.SOCK_STREAM or not address[0].startswith(("127.", "::1")) or bool(one.recv(1))
    except OSError:
        return False
TCP, UDP = socket.SOCK_STREAM, socket.SOCK_DGRAM
print(json.dumps({
    "interfaces": [name for _, name in socket.if_nameindex()],
    "out": [str(way) for way in (
        (socket.AF_INET, TCP, ("127.0.0.1", 8444)), (socket.AF_INET, TCP, ("127.0.0.1", 8001)),
        (socket.AF_INET, TCP, ("192.0.2.1", 443)), (socket.AF_INET, UDP, ("192.0.2.1", 53)),
        (socket.AF_INET, UDP, ("127.0.0.53", 53)), (socket.AF_INET6, TCP, ("2001:db8::1", 443)),
        (socket.AF_INET6, UDP, ("2001:db8::1", 53)),
        (socket.AF_UNIX, TCP, "../daemon.sock"), (socket.AF_UNIX, TCP, "\\0daemon"),
    ) if gets_out(*way)],
    "answers": [subprocess.getoutput(f"curl -s --noproxy '' {url}") for url in sys.argv[1:]],
}))
"""
# Listens where the fenced agent's outside is, and then becomes `curfew run`.
DAEMONS = """
import os, socket, sys
kept = [socket.create_server(name, family=socket.AF_UNIX) for name in (os.path.abspath("../daemon.sock"), "\\0daemon")]
if pid := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.parametrize("is_fenced", [True, False])
async def test_nothing_else_gets_out(world, is_fenced):
    world.run.under = [sys.executable, "-c", DAEMONS]
    urls = [
        "https://api.anthropic.com/v1/messages",
        "http://127.0.0.1:8001/v1",
        "http://169.254.169.254/",
        f"{UNLISTED}/",
    ]
    spec = {"modelProviders": [model_provider("Anthropic")]}
    spec |= {"network": {"allow": [{"url": "https://*:*"}, {"url": "http://*:*"}]}} if is_fenced else {}

    async with world.run.started([sys.executable, "-c", ESCAPES, *urls], ScriptedProvider({}), spec, world.servers):
        pass

    seen = json.loads(world.run.stdout)
    if not is_fenced:
        assert len(seen["out"]) == 4, "without a fence, the servers and the sockets outside must be within reach"
        return
    assert (seen["interfaces"], seen["out"]) == (["lo"], [])
    for answer, why in zip(
        seen["answers"], ["serves models", "serves models", "is not in spec", "is private"], strict=True
    ):
        assert why in answer


async def test_claude_code_clones_pushes_and_opens_a_pull_request_and_never_has_the_token(world):
    steps = [
        f"git clone {FORGE}/acme/shop.git && cd shop && echo fix > fix && git add fix && git commit -m Fix"
        " && git push origin HEAD:main",
        f'curl -s {FORGE}/repos/acme/shop/pulls -d \'{{"title": "Fix"}}\'',
        f"git ls-remote {FORGE}/acme/secrets.git",
        # In two halves, or the search would find its own command.
        f"half={TOKEN[:9]}; half+={TOKEN[9:]}; env | grep -c $half;"
        f" grep -rlsF -f <(echo $half) /proc/[0-9]*/environ /proc/[0-9]*/cmdline {world.run.folder} | wc -l",
    ]
    provider = ScriptedProvider({PROMPT: [Turn(uses=[CLAUDE_CODE.shell(line)]) for line in steps]})
    spec = {"agent": {"preset": "ClaudeCode"}, "modelProviders": [model_provider("Anthropic", unpriced="Estimate")]}

    async with world.started(CLAUDE_CODE.command, [REPOSITORY, PULLS], provider, **spec):
        pass

    assert world.run.exit_code == 0, world.run.stderr
    assert world.forge.git("-C", "acme/shop.git", "log", "--format=%s") == "Fix\n" and world.forge.pulls == [
        {"title": "Fix"}
    ]
    _, pulled, other, search = provider.results
    assert "7" in pulled and "no entry of spec.network.allow has GET" in other and search.split() == ["0", "0"]
    writes = world.run.ledger(event="call.ended", kind="Request", sideEffect="Applied")
    assert [line["url"].rpartition("/")[2] for line in writes] == ["git-receive-pack", "pulls"]
    assert world.run.status["usage"]["toolCalls"] == 4
    [refusal] = (one["message"] for one in world.run.status["warnings"] if one["reason"] == "NetworkRefused")
    assert f"- url: {FORGE}/acme/secrets.git/*" in refusal


@pytest.mark.parametrize("by", ["its clock", "a stop"])
async def test_a_push_that_hangs_is_cut_and_may_have_happened(world, by):
    world.forge.hangs_after_a_push = True
    push = f"git init -q . && git commit -q --allow-empty -m Fix && git push {FORGE}/acme/shop.git HEAD:main"

    async with world.started(["bash", "-c", push], [REPOSITORY | {"timeout": "5s" if by == "its clock" else "10m"}]):
        await until(lambda: world.forge.git("-C", "acme/shop.git", "branch"), timeout=PATIENCE)
        if by == "a stop":
            await world.run.curfew("stop", "test")

    [call] = world.run.status["unresolvedCalls"]
    assert (call["url"], call["sideEffect"]) == (f"{FORGE}/acme/shop.git/git-receive-pack", "Unknown")
    assert call["outcome"] == ("TimedOut" if by == "its clock" else "Cancelled") and world.forge.visits[-1].was_cut
    assert "git-receive-pack  may have written" in await world.run.curfew("timeline")


@pytest.mark.parametrize("has_network", [True, False])
async def test_codexs_own_sandbox_works_inside(world, has_network):
    line = f"touch mine; touch ~/outside || echo read-only; curl -s {PACKAGES}"
    provider = ScriptedProvider({PROMPT: [Turn(uses=[CODEX.shell(line)])]})
    flags = ["-c", "sandbox_workspace_write.network_access=true"] * has_network
    flags += "-c", "sandbox_workspace_write.exclude_slash_tmp=true"
    command = ["codex", "exec", "--skip-git-repo-check", "--sandbox", "workspace-write", *flags, PROMPT]
    spec = {"agent": {"preset": "Codex"}, "modelProviders": [model_provider("OpenAI")]}

    async with world.started(command, [{"url": f"{PACKAGES}/*"}, {"url": PACKAGES}], provider, **spec):
        pass

    [result] = provider.results
    assert (world.run.project / "mine").exists() and "read-only" in result, result
    assert ("hello" in result) is has_network, result


async def test_where_there_can_be_no_fence_the_run_is_refused_with_the_remedy(world):
    world.run.flags = ["--no-namespaces", "--allow", "pypi.org"]

    assert await world.bash("echo ran", None) == ""
    assert world.run.exit_code == 125 and "a fence needs namespaces" in world.run.stderr
