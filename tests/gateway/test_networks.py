"""Credentials, private CAs and proxies."""

import asyncio
import base64
import ipaddress
import json
import socket
import ssl
from contextlib import asynccontextmanager, closing, suppress
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from multidict import CIMultiDict

from curfew.api.wire.plan import SecretKey
from curfew.gateway.network import Network, Peer
from curfew.gateway.secrets import Secrets
from tests.support.client import MODERN, Client, ending_of, has, text_of
from tests.support.manifests import from_secret
from tests.support.puppet import Puppet

AUTHORIZATION = {"headers": [{"name": "Authorization", "valueFrom": from_secret("crm", "auth")}]}


async def test_a_header_secret_replaces_the_agents_and_is_read_anew_for_each_call(run, server):
    gateway, agent = await run(http=AUTHORIZATION, secrets={"crm/auth": "Bearer first-token\n"})
    agent.call(headers={"Authorization": "Bearer the-agents"})
    assert (await server.next()).headers.getall("Authorization") == ["Bearer first-token"]

    gateway.set_secret("crm/auth", "Bearer second-token")
    agent.call()
    assert (await server.next()).headers["Authorization"] == "Bearer second-token"


async def test_a_secret_that_is_missing_or_no_header_value_is_named_and_never_shown(run, server):
    gateway, agent = await run(http=AUTHORIZATION, revision=MODERN)
    assert "the key auth of the Secret crm" in text_of(await agent.call())

    gateway.set_secret("crm/auth", "first-line\r\nX-Smuggled: yes")
    answer = await agent.call()
    assert "Authorization is not one line" in text_of(answer)
    assert "first-line" not in text_of(answer) + gateway.everything_written()
    assert not server.heard


async def test_a_credential_that_a_result_quotes_does_not_reach_the_agent(run, server):
    _, agent = await run(http=AUTHORIZATION, secrets={"crm/auth": "Bearer a-long-made-up-token"})
    server.habits["tools/call"] = lambda request: request.answer(f"sent {request.headers['Authorization']}")
    assert text_of(await agent.call()) == "sent Bearer [redacted]"


@pytest.mark.parametrize(
    ("name", "value", "is_kept"),
    [
        ("X-Api-Key", "a-long-made-up-token", False),
        ("GITHUB_TOKEN", "a-long-made-up-token", False),
        ("JIRA_URL", "https://jira.example.com", True),
        ("X-Workspace", "0b9e4c1e-5d1b-4c3e-9d55-0f6a3f2b7a10", True),
        ("SSH_KEY", "/run/secrets/deploy-key", True),
        ("DB_PASSWORD", "postgres", True),
        ("PROJECT_KEY", "12345678901234567890", True),
    ],
)
def test_a_result_keeps_what_a_secret_holds_that_is_no_credential(name, value, is_kept):
    secrets = Secrets({"one/key": value.encode()})
    secrets.read_as(name, SecretKey(name="one", key="key"))
    assert secrets.redact_credentials(value.encode()) == (value.encode() if is_kept else b"[redacted]")


@pytest.mark.parametrize("status", [401, 500])
async def test_a_secret_that_an_error_quotes_does_not_reach_the_agent(run, server, status):
    gateway, agent = await run(http=AUTHORIZATION, secrets={"crm/auth": "Bearer sk-very-secret"})
    server.habits["tools/call"] = lambda request: request.respond(status=status, text="bad key sk-very-secret")
    pending = agent.call()
    await pending

    assert b"bad key [redacted]" in pending.body
    assert ("check the header Authorization (auth of the Secret crm)" in str(await gateway.state())) is (status == 401)
    assert "very-secret" not in pending.body.decode() + gateway.everything_written()


async def test_no_redirect_is_followed(run, server):
    _, agent = await run(http=AUTHORIZATION, secrets={"crm/auth": "Bearer a-token"})
    async with Puppet() as elsewhere:
        server.habits["tools/call"] = lambda request: request.respond(status=307, headers={"Location": elsewhere.url})
        answer = await agent.call()

        assert f"redirects to {elsewhere.url}" in text_of(answer)
        assert has(ending_of(answer), work="NotStarted")
        assert not elsewhere.heard


async def test_a_2024_server_cannot_send_the_gateway_to_another_host(server, start_gateway):
    async with Puppet() as elsewhere:
        server.habits["GET"] = lambda stream: stream.write(b"event: endpoint\ndata: %b\n\n" % elsewhere.url.encode())
        gateway = await start_gateway(toolServers=[server.entry(http={"transport": "SSE"})])
        agent = Client(gateway.url())
        answer = await agent.request("initialize")
        await agent.close()

        assert "on another server" in answer["error"]["message"]
        assert not elsewhere.heard


@asynccontextmanager
async def issuer(*, expires_in, takes_basic=True):
    forms = []

    async def issue(request):
        form = dict(await request.post())
        basic = "Basic " + base64.b64encode(b"curfew:p%40ss+word").decode()
        if not (
            request.headers.get("Authorization") == basic if takes_basic else form.get("client_secret") == "p@ss word"
        ):
            return web.json_response({"error": "invalid_client"}, status=401)
        forms.append(form)
        return web.json_response({"access_token": f"token-{len(forms)}", "expires_in": expires_in})

    async with RawTestServer(issue) as endpoint:
        oauth = {"clientID": "curfew", "clientSecret": from_secret("crm", "secret"), "scopes": ["read", "write"]}
        yield {"oauth": {"tokenURL": str(endpoint.make_url("/token")), **oauth}}, forms


@pytest.mark.parametrize("takes_basic", [True, False])
async def test_an_oauth_token_is_shared_until_the_server_rejects_it(run, server, takes_basic):
    async with issuer(expires_in=3600, takes_basic=takes_basic) as (http, forms):
        gateway, agent = await run(http=http, secrets={"crm/secret": "p@ss word"}, revision=MODERN)
        server.answer_at_once()
        await asyncio.gather(*(agent.call() for _ in range(10)))
        server.habits["tools/call"] = lambda request: request.respond(status=401)
        await agent.call()
        server.answer_at_once()
        await agent.call()

    assert [request.headers["Authorization"] for request in server.heard] == ["Bearer token-1"] * 11 + [
        "Bearer token-2"
    ]
    assert has(forms[0], grant_type="client_credentials", scope="read write")
    assert "token-1" not in gateway.everything_written()


async def test_an_oauth_token_is_renewed_before_it_expires_and_a_refusal_is_explained(run, server):
    async with issuer(expires_in=0.5) as (http, _):
        gateway, agent = await run(http=http, secrets={"crm/secret": "p@ss word"}, revision=MODERN)
        server.answer_at_once()
        for _ in range(2):
            await agent.call()
            await asyncio.sleep(0.5)
        gateway.set_secret("crm/secret", "wrong")
        answer = await agent.call()

    assert [request.headers["Authorization"] for request in server.heard] == ["Bearer token-1", "Bearer token-2"]
    assert "check oauth.clientSecret (secret of the Secret crm)" in (await gateway.state())["warnings"][0]["message"]
    assert "HTTP 401 (invalid_client)" in text_of(answer)
    assert has(ending_of(answer), work="NotStarted")


@pytest.fixture
def private_ca(tmp_path):
    """A server's TLS context, and the file that makes it trusted."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=private")
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("crm.test")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    pem, key_format = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (tmp_path / "ca.pem").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key.pem").write_bytes(key.private_bytes(pem, key_format, serialization.NoEncryption()))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    return tls, tmp_path / "ca.pem"


async def test_a_private_ca_is_trusted_only_with_the_bundle(private_ca, start_gateway, connect):
    tls, bundle = private_ca
    async with Puppet(tls=tls) as server:
        server.answer_at_once()
        texts = []
        for options in ([], [f"--ca-bundle={bundle}"]):
            gateway = await start_gateway(toolServers=[server.entry()], options=options)
            texts.append(text_of(await (await connect(gateway.url(), MODERN)).call()))

    assert "gateway.caBundle" in texts[0]
    assert texts[1] == "done"


async def test_an_egress_proxy_tunnels_tls_and_no_proxy_is_honoured(private_ca, start_gateway, connect):
    tls, bundle = private_ca
    asked = []

    async def pipe(reader, writer):
        with suppress(ConnectionError), closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def tunnel(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", server.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, server_writer), pipe(server_reader, writer))

    async with Puppet(tls=tls) as server, await asyncio.start_server(tunnel, "127.0.0.1") as proxy:
        server.answer_at_once()
        urls = {"far": "https://crm.test/mcp", "near": f"https://127.0.0.2:{server.port}/mcp"}
        gateway = await start_gateway(
            toolServers=[{"name": name, "http": {"url": url}} for name, url in urls.items()],
            env={"https_proxy": f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}", "no_proxy": "127.0.0.2"},
            options=[f"--ca-bundle={bundle}"],
        )
        far, near = [await (await connect(gateway.url(name), MODERN)).call() for name in urls]
        await gateway.terminate()

    assert text_of(far) == "done"
    assert "connection refused" in json.dumps(near)
    assert asked == [[b"CONNECT", b"crm.test:443"]]


async def test_oauth_asks_for_a_resource_and_an_audience_and_takes_a_token_with_no_expiry(run, server):
    async with issuer(expires_in=None) as (http, forms):
        http["oauth"] |= {"resource": "https://crm.test/mcp", "audience": "crm"}
        _, agent = await run(http=http, secrets={"crm/secret": "p@ss word"})
        server.answer_at_once()
        assert text_of(await agent.call()) == "done"

    [form] = forms
    assert has(form, resource="https://crm.test/mcp", audience="crm")


async def test_each_session_keeps_its_own_sticky_cookie_across_a_restart(run, server, connect):
    replicas = iter(["a/1==", "b/2=="])
    server.welcome_headers = lambda: {"Set-Cookie": f"replica={next(replicas)}; Path=/; HttpOnly"}
    gateway, first = await run(http={"headers": [{"name": "Cookie", "value": "team=search"}]})
    second = await connect(gateway.url())
    server.answer_at_once()
    await first.call()
    await gateway.restart()
    await second.call()
    await (last := first.call())

    cookies = [request.headers["Cookie"] for request in server.all("initialize") + server.all("tools/call")]
    assert cookies == ["team=search"] * 2 + [f"team=search; replica={one}" for one in ("a/1==", "b/2==", "a/1==")]
    assert "Set-Cookie" not in last.headers


async def test_a_silent_connection_is_probed_so_that_no_nat_forgets_it(server):
    network = Network(Secrets(None))
    server.habits["GET"] = lambda stream: stream.write(b":\n\n")
    async with await Peer(network, "the server", server.url, {}).request("GET", CIMultiDict()) as response:
        connection = response.connection.transport.get_extra_info("socket")
        assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) <= 60
    await network.close()
