"""A tool server with a private CA's certificate, which can only be reached through an egress proxy."""

import asyncio
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from e2e.clusters.workloads import ending

pytestmark = pytest.mark.local
HOST = "tools.invalid"
PEM = serialization.Encoding.PEM


def certificate_and_key():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={HOST}")
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    signed = unsigned.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), False).sign(key, hashes.SHA256())
    secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return signed.public_bytes(PEM), secret


@pytest.fixture
async def proxy(tools, namespace, tmp_path):
    """Answers any CONNECT itself, with TLS in front of the tool server. Its CA is in the ConfigMap `ca`."""
    certificate, key = certificate_and_key()
    namespace.create("configmaps", {"metadata": {"name": "ca"}, "data": {"ca.crt": certificate.decode()}})
    (tmp_path / "pair.pem").write_bytes(certificate + key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pair.pem")
    upstream, asked = urlsplit(tools.url), []

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split(b" HTTP")[0].decode())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with suppress(OSError):
            await writer.start_tls(tls)
            answers, requests = await asyncio.open_connection(upstream.hostname, upstream.port)
            await asyncio.gather(copy(reader, requests), copy(answers, writer))

    async with await asyncio.start_server(tunnel, "127.0.0.1") as server:
        yield [{"name": "HTTPS_PROXY", "value": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"}], asked


async def test_the_call_passes_with_the_ca_bundle_and_fails_clearly_without(proxy, start, tools):
    env, asked = proxy
    script = "log('env', no_proxy=os.environ['NO_PROXY']); call('echo', text='hi')"
    spec = {"toolServers": [tools.entry(http={"url": f"https://{HOST}/mcp"})], "agent": {"env": env}}
    bundle = {"configMapKeyRef": {"name": "ca", "key": "ca.crt"}}
    trusting = start(script, name="trusting", gateway={"env": env, "caBundle": bundle}, **spec)
    wary = start(script, name="wary", gateway={"env": env}, **spec)

    for run in trusting, wary:
        assert ending(await asyncio.to_thread(run.finished)) == ("Succeeded", "Completed")

    assert trusting.agent_said("answer")["answer"]["result"]["content"][0]["text"] == "hi"
    assert set(asked) == {f"CONNECT {HOST}:443"}
    assert {"localhost", "127.0.0.1"} <= set(trusting.agent_said("env")["no_proxy"].split(","))
    assert "certificate" in str(wary.agent_said("answer")).lower()
    assert tools.events(tag=wary.tag) == []
