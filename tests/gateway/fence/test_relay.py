"""A real gateway behind a real relay."""

import asyncio
import signal
import socket
import subprocess
import time
from datetime import UTC, datetime, timedelta

import pytest
from yarl import URL

from curfew import tunnels
from curfew.api.wire.tickets import TICKET_VARIABLE, Ticket
from curfew.gateway import relay_link
from curfew.gateway.relay_link import RelayLink
from curfew.tunnels import Barred, NoRoute
from tests.support.manifests import BARE_ENV, CURFEW
from tests.support.puppet import Puppet
from tests.support.sites import EgressProxy, Site
from tests.support.waiting import until

KEY = b"the relay's key"
BLOCKED = "http://127.0.0.1:1"


def ticket(*private, public=(), key=KEY, minutes=10):
    expires = datetime.now(UTC) + timedelta(minutes=minutes)
    return Ticket(run="team/run", expires=expires, private=list(private), public=list(public)).signed(key)


@pytest.fixture
def start_relay(tmp_path):
    started = []

    def start(**env):
        (tmp_path / "key").write_bytes(KEY + b"\n")
        with socket.create_server(("127.0.0.1", 0)) as port, socket.create_server(("127.0.0.1", 0)) as probe:
            flags = f"--listen=fd:{port.fileno()}", f"--probe=fd:{probe.fileno()}", f"--key={tmp_path / 'key'}"
            descriptors = port.fileno(), probe.fileno()
            process = subprocess.Popen(
                [*CURFEW, "relay", *flags], env=BARE_ENV | env, pass_fds=descriptors, stderr=subprocess.PIPE
            )
            process.url, process.probe = (f"http://127.0.0.1:{one.getsockname()[1]}" for one in (port, probe))
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        assert b"Traceback" not in process.communicate()[1]


def behind(relay, shown, **env):
    return {"options": ["--relay", relay.url, BLOCKED], "env": {TICKET_VARIABLE: shown, **env}}


async def test_requests_tunnels_tools_and_traces_all_go_through_it_and_a_companys_proxy(fenced, start_relay, stack):
    company, tools = [await stack.enter_async_context(one) for one in (EgressProxy().serving(), Puppet(sessions=False))]
    opened, collector = [await stack.enter_async_context(Site(has_tls=False).serving()) for _ in range(2)]
    tools.answer_at_once()
    # Names that only the company's proxy knows. Nothing resolves them, since the ticket lets them be private.
    urls = [f"http://{name}.test:{one.port}" for name, one in (("web", opened), ("tools", tools), ("otel", collector))]
    tunnelled = await stack.enter_async_context(Site().serving())
    relay = start_relay(HTTPS_PROXY=company.url, HTTP_PROXY=company.url)
    settings = behind(
        relay, ticket(*urls, tunnelled.url), OTEL_EXPORTER_OTLP_ENDPOINT=urls[2], OTEL_BSP_SCHEDULE_DELAY="50"
    )
    agent = await fenced(urls[0], tunnelled.url, toolServers=[tools.entry(http={"url": f"{urls[1]}/mcp"})], **settings)

    assert await agent.ask(f"{urls[0]}/page") == await agent.ask(tunnelled.url) == (200, "hello")
    call = {"id": 1, "method": "tools/call", "params": {"name": "work"}}
    async with agent.session.post(agent.gateway.url(), json=call, proxy="") as answer:
        assert "done" in await answer.text()

    await until(
        lambda: any(f"{urls[0]}/page".encode() in visit.body for visit in collector.visits), "the request's span"
    )
    assert set(company.targets) == {url.removeprefix("http://") for url in urls}
    heard = [*(visit.headers for visit in (*opened.visits, *collector.visits)), *(one.headers for one in tools.heard)]
    assert not any("Proxy-Authorization" in headers for headers in heard)


async def test_it_serves_only_a_good_ticket_and_only_that_tickets_destinations(start_relay, site):
    relay, target = start_relay(), URL(site.url)
    content, _, signature = ticket("https://localhost:1").partition(".")

    for shown, why in {
        "": "valid ticket",
        ticket(site.url, key=b"a guess"): "valid ticket",
        ticket(site.url, minutes=-1): "valid ticket",
        f"{ticket(site.url).partition('.')[0]}.{signature}": "valid ticket",
        f"{content}.{signature}": "not among the run's destinations",
        ticket(public=[site.url]): "only if the cluster's policy.allow names it",
        ticket(public=["https://*:*"]): "its address is private",
    }.items():
        with pytest.raises(Barred, match=why):
            await RelayLink(URL(relay.url), URL(BLOCKED), shown).dial(target, must_be_public=False)
    link = RelayLink(URL(relay.url), URL(BLOCKED), ticket(site.url))
    with pytest.raises(Barred, match="its address is private"):
        await link.dial(target, must_be_public=True)
    (await link.dial(target, must_be_public=False)).close()


async def test_the_fence_is_proven_only_if_one_port_answers_and_the_other_does_not(start_relay, monkeypatch):
    relay = start_relay()

    def doubt(url, probe, shown=None):
        return RelayLink(URL(url), URL(probe), shown or ticket()).doubt_of_the_fence()

    assert await doubt(relay.url, BLOCKED) is None
    monkeypatch.setattr(relay_link, "PROOF_TIMEOUT", 3)
    is_open, is_cut_off, has_old_key = await asyncio.gather(
        doubt(relay.url, relay.probe), doubt(BLOCKED, BLOCKED), doubt(relay.url, BLOCKED, ticket(key=b"old"))
    )
    assert "enforces no NetworkPolicy" in is_open and "does not answer" in is_cut_off and "valid ticket" in has_old_key


async def test_the_proof_gives_up_though_its_time_ends_just_as_a_connection_does(monkeypatch):
    stalls = [0.5]

    async def connect(url):
        time.sleep(stalls.pop() if stalls else 0)
        raise NoRoute("connection refused")

    monkeypatch.setattr(tunnels, "connect", connect)
    monkeypatch.setattr(relay_link, "PROOF_TIMEOUT", 0.4)

    async with asyncio.timeout(10):
        assert "does not answer" in await RelayLink(URL(BLOCKED), URL(BLOCKED), ticket()).doubt_of_the_fence()


async def test_no_agent_starts_before_the_proof(fenced, start_relay):
    relay = start_relay()
    unproven = await fenced(options=["--relay", relay.url, relay.probe], env={TICKET_VARIABLE: ticket()})
    proven = await fenced(**behind(relay, ticket()))

    while (await proven.gateway.get("/startupz"))[0] != 200:
        await asyncio.sleep(0.05)

    assert (await unproven.gateway.get("/startupz"))[0] == 503


async def test_a_relay_that_is_told_to_go_lets_its_tunnels_finish(start_relay, stack):
    relay, site = start_relay(), await stack.enter_async_context(Site(has_tls=False).serving())
    tunnel = await RelayLink(URL(relay.url), URL(BLOCKED), ticket(site.url)).dial(URL(site.url), must_be_public=False)
    reader, writer = await asyncio.open_connection(sock=tunnel)

    relay.send_signal(signal.SIGTERM)

    writer.write(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    await reader.readuntil(b"hello")
    writer.close()
    assert await asyncio.to_thread(relay.wait, 30) == 0
