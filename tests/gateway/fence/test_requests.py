"""HTTP requests as calls, against a real gateway."""

import asyncio
import gzip
import ssl

import aiohttp
import pytest
import trustme
from aiohttp import web
from yarl import URL

from curfew.gateway.fence.proxy import MAX_CONNECTIONS, MAX_OPENED
from curfew.timeouts import within
from tests.gateway.fence.conftest import TOKEN
from tests.support.manifests import from_secret
from tests.support.sites import Site
from tests.support.waiting import until

LOGIN = {"basicAuth": {"username": "bot", "password": from_secret("github", "token")}}
BASIC = aiohttp.encode_basic_auth("bot", TOKEN)
REFUSED = "Refused", "NotAllowed", "NotStarted", "None"


async def raw(agent, data):
    reader, writer = await asyncio.open_connection(*agent.gateway.proxy_address.split(":"))
    writer.write(data)
    return reader, writer


async def test_only_headers_are_changed_and_the_ledger_has_no_query(fenced, stack):
    async def echo(request, visit):
        return web.Response(
            body=visit.body, headers={"Content-Encoding": "gzip", "Seen": visit.headers["Authorization"]}
        )

    site = await stack.enter_async_context(Site(echo).serving())
    agent = await fenced({"url": f"{site.url}/acme/*", **LOGIN}, budget={"toolCalls": 0})
    body, sent = (
        gzip.compress(b"pack" * 9999),
        {"Content-Encoding": "gzip", "Authorization": "mine", "X-HTTP-Method-Override": "DELETE"},
    )

    async with agent.session.post(
        URL(f"{site.url}/acme/@a%2Fb?key=hush", encoded=True), data=body, headers=sent
    ) as answer:
        assert (await answer.read(), answer.headers["Seen"]) == (b"pack" * 9999, "[redacted]")

    [visit] = site.visits
    assert (visit.target, visit.body, visit.headers["Authorization"]) == ("/acme/@a%2Fb?key=hush", body, BASIC)
    assert "X-HTTP-Method-Override" not in visit.headers
    assert await agent.endings(1) == [("Completed", None, "Completed", "Applied")]
    [line] = agent.ledger(event="call.ended", kind="Request", method="POST", url=f"{site.url}/acme/@a/b")
    assert "hush" not in str(line) and (await agent.gateway.state())["usage"]["toolCalls"] == 0


async def test_a_plain_host_is_tunnelled_and_nothing_is_claimed_of_it(fenced, site):
    agent = await fenced(site.url)

    for _ in range(3):
        assert await agent.ask(f"{site.url}/a", "POST", data=b"x") == (200, "hello")
    await agent.session.close()

    assert await agent.endings(1) == [("Completed", None, "Completed", "Unknown")]
    assert agent.ledger(event="call.started", method="CONNECT", url=site.url)
    assert "unresolvedCalls" not in await agent.gateway.state()


async def test_a_credential_goes_only_where_its_entry_says(fenced, site, stack):
    other = await stack.enter_async_context(Site().serving())
    agent = await fenced(
        {"url": f"{site.url}/acme/shop.git/*", "methods": ["GET"], **LOGIN}, f"{site.url}/public/*", other.url
    )
    climbs = "../other.git/x", "%2e%2e/other.git/x", "%252e%252e/x", "..%2Fother.git/x", "..;/x", "..%5Cx", "./x"

    for path in (*(f"/acme/shop.git/{one}" for one in climbs), "/acme/shop.git.evil/x", "/x?/acme/shop.git/x"):
        assert (await agent.ask(site.url + path))[0] == 403, path
    assert (await agent.ask(f"{site.url}/acme/shop.git/x", "DELETE"))[0] == 403
    assert (await agent.ask(f"{site.url}/public/x", "TRACE"))[0] == 403
    assert "Host header" in (await agent.ask(f"{site.url}/acme/shop.git/x", headers={"Host": "evil.test"}))[1]
    assert not site.visits

    for target, status in (f"{other.url}/x", 200), (f"{site.url}/public/x", 200), (f"{site.url}/private", 403):
        async with agent.session.get(f"{site.url}/acme/shop.git/status/302", params={"Location": target}) as answer:
            assert answer.status == status
    with_login = {
        visit.target.partition("?")[0] for visit in (*site.visits, *other.visits) if "Authorization" in visit.headers
    }
    assert with_login == {"/acme/shop.git/status/302"}


async def test_a_refusal_names_the_line_to_add_and_the_user_hears_of_it_once(fenced, site):
    agent = await fenced()

    for _ in range(3):
        status, text = await agent.ask(f"{site.url}/simple")
        assert status == 403 and f"add `- url: {site.url}` there" in text

    assert await agent.endings(3) == [REFUSED] * 3 and not site.visits
    [warning] = (await agent.gateway.state())["warnings"]
    assert f"--allow {site.url}" in warning["message"]


@pytest.mark.parametrize("path", ["", "/*"], ids=["tunnelled", "opened"])
async def test_a_glob_reaches_no_private_address_even_beside_an_entry_that_does(fenced, site, path):
    agent = await fenced(*([f"{site.url}/docs/*"] if path else []), f"https://*:*{path}")
    assert not path or await agent.ask(f"{site.url}/docs/a") == (200, "hello")

    status, text = await agent.ask(f"{site.url}/admin")

    assert status == 403 and "its address is private" in text and len(site.visits) == bool(path)


@pytest.mark.parametrize("name", ["evil.test", None, "not TLS"])
async def test_a_tunnel_takes_only_tls_for_its_own_name(fenced, stack, name):
    heard = []

    async def listen(reader, writer):
        heard.append(await reader.read())
        writer.close()

    server = await stack.enter_async_context(await asyncio.start_server(listen, "127.0.0.1", 0))
    port = server.sockets[0].getsockname()[1]
    agent = await fenced(f"https://localhost:{port}")
    reader, writer = await raw(agent, f"CONNECT localhost:{port} HTTP/1.1\r\n\r\n".encode())
    await reader.readuntil(b"\r\n\r\n")

    if name == "not TLS":
        writer.write(b"SSH-2.0-OpenSSH\r\n")
    else:
        (trust := ssl.create_default_context()).check_hostname = False
        with pytest.raises(OSError):
            await writer.start_tls(trust, server_hostname=name or "")

    assert await agent.endings(1) == [REFUSED] and await until(lambda: heard) == [b""]
    writer.close()


@pytest.mark.parametrize("by", ["its clock", "its idle clock", "a stop", "the agent", "a restart"])
async def test_a_write_that_hangs_is_cut_and_may_have_happened(fenced, site, by):
    clocks = {"its clock": {"timeout": "1s"}, "its idle clock": {"idleTimeout": "1s"}}.get(by, {})
    agent = await fenced({"url": f"{site.url}/*", **clocks})
    asking = asyncio.create_task(agent.ask(f"{site.url}/hang/pulls", "POST", data=b"mine"))
    [visit] = await until(lambda: site.visits)

    if by == "a stop":
        agent.gateway.stop()
    elif by == "the agent":
        asking.cancel()
    elif by == "a restart":
        await agent.gateway.restart()

    [ending] = await agent.endings(1)
    assert ending[2:] == ("Unknown", "Unknown") and await until(lambda: visit.was_cut)
    [cut] = (await agent.gateway.state())["unresolvedCalls"]
    assert (cut["method"], cut["url"]) == ("POST", f"{site.url}/hang/pulls")
    [answer] = await asyncio.gather(asking, return_exceptions=True)
    if by not in ("the agent", "a restart"):
        assert answer[0] == (403 if by == "a stop" else 504) and "may have happened" in answer[1]
    if by != "a stop":
        assert "do not repeat it" in (await agent.ask(f"{site.url}/hang/pulls", "POST", data=b"mine"))[1]
        assert await agent.ask(f"{site.url}/pulls", "POST", data=b"another") == (200, "hello")


@pytest.mark.parametrize("by", ["its clock", "a stop"])
async def test_a_tunnel_is_cut_too(fenced, site, by):
    agent = await fenced({"url": site.url, "timeout": "2s" if by == "its clock" else "10m"})
    asking = asyncio.create_task(agent.ask(f"{site.url}/hang", "POST"))
    [visit] = await until(lambda: site.visits)
    if by == "a stop":
        agent.gateway.stop()

    with pytest.raises(aiohttp.ClientError):
        await asking
    assert (await agent.endings(1))[0][2:] == ("Unknown", "Unknown") and await until(lambda: visit.was_cut)


async def test_an_answer_that_is_cut_halfway_does_not_look_whole(fenced, stack):
    async def half(request, _):
        await (response := web.StreamResponse()).prepare(request)
        await response.write(b"half")
        await asyncio.Event().wait()

    site = await stack.enter_async_context(Site(half).serving())
    agent = await fenced({"url": f"{site.url}/*", "idleTimeout": "1s"})

    with pytest.raises(aiohttp.ClientPayloadError):
        await agent.ask(f"{site.url}/file")
    assert await agent.endings(1) == [("TimedOut", "IdleTimeout", "Unknown", "None")]


@pytest.mark.parametrize(
    ("method", "path", "ending"),
    [
        ("GET", "status/500", ("ToolError", None, "Completed", "None")),
        ("HEAD", "status/200", ("Completed", None, "Completed", "None")),
        ("POST", "status/204", ("Completed", None, "Completed", "Applied")),
        ("POST", "status/303", ("Completed", None, "Completed", "Applied")),
        ("POST", "status/422", ("ProtocolError", "ServerError", "NotStarted", "None")),
        ("PUT", "status/504", ("UpstreamLost", "ServerError", "Unknown", "Unknown")),
        ("POST", "a.git/git-upload-pack", ("Completed", None, "Completed", "None")),
    ],
)
async def test_every_answer_is_passed_on_and_judged_by_the_table(fenced, site, method, path, ending):
    agent = await fenced(f"{site.url}/*")

    status, _ = await agent.ask(f"{site.url}/{path}", method)

    assert status == (int(path[-3:]) if "status" in path else 200) and await agent.endings(1) == [ending]


async def test_a_server_that_is_not_there_or_not_trusted_changed_nothing(fenced, stack):
    stranger = Site()
    trustme.CA().issue_cert("localhost").configure_cert(stranger.tls)
    await stack.enter_async_context(stranger.serving())
    agent = await fenced({"url": f"{stranger.url}/*", **LOGIN}, "https://localhost:1")

    assert "its certificate is not trusted" in (await agent.ask(f"{stranger.url}/a", "POST"))[1]
    status, text = await agent.ask("https://localhost:1/a")

    assert status == 502 and "cannot be reached" in text and not stranger.visits
    assert await agent.endings(2) == [("UpstreamLost", "Unreachable", "NotStarted", "None")] * 2


async def test_max_calls_a_hold_and_the_wrap_up_act_on_requests(fenced, site):
    once = {"url": f"{site.url}/pulls", "maxCalls": 1, "allowDuringWrapUp": True}
    agent = await fenced(once, f"{site.url}/*", budget={"wrapUp": "9m59.9s"})
    assert "kept for finishing" in (await agent.ask(f"{site.url}/other"))[1]
    agent.gateway.annotate({"curfew.dev/hold": "wait"})
    await until(lambda: agent.ledger(event="run.held"))

    asking = asyncio.create_task(agent.ask(f"{site.url}/pulls", "POST"))
    await until(lambda: agent.ledger(event="call.waiting"))
    assert not site.visits
    agent.gateway.annotate({})

    assert await asking == (200, "hello")
    assert "the maxCalls of spec.network.allow[0] is 1" in (await agent.ask(f"{site.url}//pulls/", "POST"))[1]


async def test_plain_http_works_with_and_without_a_tunnel_and_large_bodies_stream(fenced, stack):
    site = await stack.enter_async_context(Site(has_tls=False).serving())
    agent = await fenced({"url": site.url, "headers": [{"name": "Key", "valueFrom": from_secret("github", "token")}]})

    async def chunks():
        for _ in range(50):
            yield b"x" * 100_000

    assert await agent.ask(f"{site.url}/up", "POST", data=chunks(), expect100=True) == (200, "hello")
    authority = f"localhost:{site.port}"
    reader, writer = await raw(
        agent, f"CONNECT {authority} HTTP/1.1\r\n\r\nGET /in HTTP/1.1\r\nHost: {authority}\r\n\r\n".encode()
    )
    await reader.readuntil(b"hello")
    writer.close()

    assert [(visit.target, len(visit.body), visit.headers["Key"]) for visit in site.visits] == [
        ("/up", 5_000_000, TOKEN),
        ("/in", 0, TOKEN),
    ]


@pytest.mark.parametrize(
    "data",
    [
        b"CONNECT \xff:443 HTTP/1.1\r\n\r\n",
        b"CONNECT localhost:99999 HTTP/1.1\r\n\r\n",
        b"CONNECT localhost:0 HTTP/1.1\r\n\r\nGET /\xff HTTP/1.1\r\nHost: a\r\n\r\n",
        b"CONNECT ..:443 HTTP/1.1\r\n\r\n\x16\x03\x01\x00\x01\x00",
        b"CONNECT [:::]:443 HTTP/1.1\r\n\r\n",
        b"CONNECT " + b"a" * 100_000,
        b"GET /no-host HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n",
        b"GET ftp://localhost/ HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n",
        b"GET http://localhost:1/ HTTP/1.1\r\nHost: [\r\nConnection: close\r\n\r\n",
        b"\x05\x01\x00 socks\r\n\r\n",
    ],
    ids=lambda data: repr(data[:30]),
)
async def test_what_is_no_request_gets_nowhere_and_harms_nothing(fenced, site, data):
    agent = await fenced(site.url, "http://localhost:1")
    reader, writer = await raw(agent, data)

    [answer] = await asyncio.gather(within(30, reader.read()), return_exceptions=True)

    writer.close()
    assert not isinstance(answer, TimeoutError) and await agent.ask(site.url) == (200, "hello")


@pytest.mark.parametrize(("most", "start"), [(MAX_CONNECTIONS, b""), (MAX_OPENED, b"GET")])
async def test_a_connection_past_a_limit_is_refused_at_once(fenced, site, most, start):
    agent = await fenced(f"{site.url}/*")
    held = [await raw(agent, start) for _ in range(most)]

    async def is_refused():
        [answer] = await asyncio.gather(agent.ask(f"{site.url}/a"), return_exceptions=True)
        return isinstance(answer, aiohttp.ClientHttpProxyError) and f"{most} connections" in answer.message

    assert await is_refused()
    for _, writer in held:
        writer.close()
    while await is_refused():
        await asyncio.sleep(0.05)
