"""The fence, beside mitmproxy and tinyproxy. Servers, proxies and clients are separate processes on loopback."""

import asyncio
import os
import resource
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPSConnection
from pathlib import Path

import psutil
import uvloop

from e2e.bench.table import Row, markdown
from tests.support import programs
from tests.support.daemon import Daemon, free_port
from tests.support.gateway import Gateway
from tests.support.sites import AUTHORITY

REQUESTS, ROUNDS, TUNNELS, CLOCKS = 2000, 3, 1000, 50
GIGABYTE = 10**9

# Any path gets a small answer; /N gets N bytes; /hang gets none.
SERVER = """
import asyncio, ssl, sys, uvloop
from aiohttp import web
async def handle(request):
    if request.path == "/hang":
        await asyncio.Event().wait()
    if not request.path[1:].isdecimal():
        return web.Response(text="hello")
    await (response := web.StreamResponse()).prepare(request)
    for _ in range(int(request.path[1:]) // 250_000):
        await response.write(bytes(250_000))
    return response
async def main():
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("server.pem")
    await (runner := web.ServerRunner(web.Server(handle, handler_cancellation=True, access_log=None))).setup()
    for port in sys.argv[1:]:
        await web.TCPSite(runner, "127.0.0.1", int(port), ssl_context=tls, backlog=4096).start()
    print("ready", flush=True)
    await asyncio.Event().wait()
uvloop.run(main())
"""


def measure() -> list[Row]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, opened, plain = Path(name), free_port(), free_port()
        AUTHORITY.cert_pem.write_to_path(folder / "sites.pem")
        AUTHORITY.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        server = stack.enter_context(Daemon(folder / "server.log", sys.executable, "-c", SERVER, opened, plain))
        server.until(lambda: "ready" in server.log.read_text(), "the server")
        gateway = stack.enter_context(_gateway(folder, opened, plain))
        mitmproxy, tinyproxy = stack.enter_context(_mitmproxy(folder)), stack.enter_context(_tinyproxy(folder))
        ours = gateway.proxy_address, gateway.folder / "ca.pem"
        return [
            _request_time(
                opened, (None, folder / "sites.pem"), ours, (mitmproxy, folder / "mitm/mitmproxy-ca-cert.pem")
            ),
            _tunnel_rate(plain, folder / "sites.pem", gateway.proxy_address, tinyproxy),
            _memory(opened, gateway),
            uvloop.run(_lateness(opened, plain, gateway)),
        ]


@contextmanager
def _gateway(folder: Path, opened: int, plain: int) -> Iterator[Gateway]:
    entries = [{"url": f"https://localhost:{opened}/hang", "timeout": "1s"}]
    entries += {"url": f"https://localhost:{opened}/*"}, {"url": f"https://localhost:{plain}"}
    spec = {"network": {"allow": entries}, "budget": {"timeout": "1h"}}
    gateway = uvloop.run(Gateway(folder / "gateway", spec, options=[f"--ca-bundle={folder / 'sites.pem'}"]).start())
    try:
        yield gateway
    finally:
        uvloop.run(gateway.close())


@contextmanager
def _mitmproxy(folder: Path) -> Iterator[str]:
    program, port = programs.fetch("mitmproxy=12.2.1") / "mitmdump", free_port()
    settings = f"confdir={folder / 'mitm'}", f"ssl_verify_upstream_trusted_ca={folder / 'sites.pem'}"
    flags = "--quiet", "--listen-host=127.0.0.1", f"--listen-port={port}", *(f"--set={one}" for one in settings)
    with _listening(Daemon(folder / "mitmproxy.log", program, *flags), port) as address:
        yield address


@contextmanager
def _tinyproxy(folder: Path) -> Iterator[str]:
    """Debian's, unpacked and not installed."""
    subprocess.run("apt-get -qq download tinyproxy-bin && dpkg -x tinyproxy*.deb .", shell=True, cwd=folder, check=True)
    (folder / "tinyproxy.conf").write_text(f"Port {(port := free_port())}\nListen 127.0.0.1\nLogLevel Error\n")
    daemon = Daemon(folder / "tinyproxy.log", folder / "usr/bin/tinyproxy", "-d", "-c", "tinyproxy.conf")
    with _listening(daemon, port) as address:
        yield address


@contextmanager
def _listening(daemon: Daemon, port: int) -> Iterator[str]:
    with daemon:
        sockets = psutil.Process(daemon.process.pid).net_connections
        daemon.until(lambda: any(one.laddr.port == port for one in sockets()), "the proxy")
        yield f"127.0.0.1:{port}"


def _request_time(port: int, *ways: tuple[str | None, Path]) -> Row:
    """One request at a time on a connection that stays open, by turns through each way."""
    connections, times = [], [[] for _ in ways]
    for proxy, trusted in ways:
        connection = HTTPSConnection(proxy or f"localhost:{port}", context=ssl.create_default_context(cafile=trusted))
        if proxy:
            connection.set_tunnel("localhost", port)
        connections.append(connection)
    for _ in range(REQUESTS):
        for connection, own in zip(connections, times, strict=True):
            began = time.perf_counter()
            connection.request("GET", "/small")
            assert connection.getresponse().read() == b"hello"
            own.append(1000 * (time.perf_counter() - began))
    direct, ours, theirs = map(statistics.median, times)
    measured = f"{ours - direct:.2f} ms; mitmproxy {theirs - direct:.2f} ms"
    return Row(
        "Added to a request whose TLS is opened, median", measured, "Half", ours - direct <= (theirs - direct) / 2
    )


def _download(port: int, trusted: Path, proxy: str, size: int) -> float:
    """In megabytes a second."""
    flags = "--silent", "--fail", f"--cacert={trusted}", f"--proxy={proxy}", f"--output={os.devnull}"
    words = [word for flag in flags for word in flag.split("=", 1)]
    command = ["curl", *words, "--write-out", "%{size_download} %{speed_download}", f"https://localhost:{port}/{size}"]
    received, rate = map(float, subprocess.check_output(command, env={"PATH": os.environ["PATH"]}).split())
    assert received == size
    return rate / 10**6


def _tunnel_rate(port: int, trusted: Path, *proxies: str) -> Row:
    rates = [[_download(port, trusted, proxy, GIGABYTE) for proxy in proxies] for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rates, strict=True))
    return Row("A tunnel's rate", f"{ours:.0f} MB/s; tinyproxy {theirs:.0f} MB/s", "Half", ours >= theirs / 2)


def _memory(port: int, gateway: Gateway) -> Row:
    status = Path(f"/proc/{gateway.process.pid}/status")

    def mebibytes(field: str) -> float:
        return int(status.read_text().partition(f"{field}:")[2].split()[0]) / 1024

    before = mebibytes("VmRSS")
    rate = _download(port, gateway.folder / "ca.pem", gateway.proxy_address, 2 * GIGABYTE)
    added = mebibytes("VmHWM") - before
    measured = f"{added:.0f} MiB, to {before:.0f} MiB; at {rate:.0f} MB/s"
    return Row("Memory that 2 GB add at most, with TLS opened", measured, "50 MiB", added < 50)


async def _lateness(opened: int, plain: int, gateway: Gateway) -> Row:
    """Each tunnel carries a request a second, while others run out their clocks."""
    trust = ssl.create_default_context(cafile=gateway.folder / "ca.pem")

    async def connect(port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        reader, writer = await asyncio.open_connection(*gateway.proxy_address.split(":"))
        writer.write(f"CONNECT localhost:{port} HTTP/1.1\r\n\r\n".encode())
        await reader.readuntil(b"\r\n\r\n")
        await writer.start_tls(trust, server_hostname="localhost")
        return reader, writer

    async def ask(port: int, path: str, end: bytes, streams: tuple[asyncio.StreamReader, asyncio.StreamWriter]) -> None:
        streams[1].write(f"GET {path} HTTP/1.1\r\nHost: localhost:{port}\r\n\r\n".encode())
        await streams[0].readuntil(end)

    async def chatter(number: int, streams: tuple[asyncio.StreamReader, asyncio.StreamWriter]) -> None:
        await asyncio.sleep(number / TUNNELS)
        for _ in range(7):
            await asyncio.gather(ask(plain, "/small", b"hello", streams), asyncio.sleep(1))

    async def hang(number: int) -> None:
        await asyncio.sleep(number / 10)
        await ask(opened, "/hang", b"timed out", await connect(opened))

    tunnels = [await connect(plain) for _ in range(TUNNELS)]
    await asyncio.gather(*map(chatter, range(TUNNELS), tunnels), *map(hang, range(CLOCKS)))
    late = max(line["durationMs"] - 1000 for line in gateway.ledger(event="call.ended", outcome="TimedOut"))
    return Row(
        f"The latest of {CLOCKS} clocks, beside {TUNNELS:,} open tunnels", f"{late:.0f} ms late", "50 ms", late < 50
    )


if __name__ == "__main__":
    print(markdown(measure()))
