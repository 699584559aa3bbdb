"""Starts each thing that is measured."""

import asyncio
import grp
import os
import resource
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from curfew.api.wire.base import encode
from curfew.api.wire.plan import PLAN_VARIABLE
from e2e.bench.load import Connection
from e2e.interop.toolchains import python_with
from tests.support import programs
from tests.support.daemon import Daemon, free_port
from tests.support.manifests import plan

HERE = Path(__file__).parent
MOCK = [sys.executable, str(HERE / "mock.py")]

# Its quickest form: one session to the server, shared by all clients.
FASTMCP_PROXY = """
import asyncio, sys
from fastmcp import Client
from fastmcp.server import create_proxy
async def main():
    async with Client(sys.argv[1], mode="legacy") as client:
        await create_proxy(client).run_async(
            "http", show_banner=False, host="127.0.0.1", port=int(sys.argv[2]), log_level="warning"
        )
asyncio.run(main())
"""
NGINX_CONFIG = """
daemon off; master_process off; user nobody {group}; pid nginx.pid; error_log stderr;
events {{ worker_connections 1024; }}
http {{
  access_log off; client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  keepalive_requests 1000000; client_max_body_size 0; client_body_buffer_size 2m; proxy_buffering off;
  upstream mock {{ server {upstream}; keepalive 64; }}
  server {{
    listen 127.0.0.1:{port};
    location / {{ proxy_pass http://mock; proxy_http_version 1.1; proxy_set_header Connection ""; }}
  }}
}}
"""


@dataclass
class Subject:
    url: str
    process: psutil.Process
    folder: Path
    seconds_to_ready: float

    def mebibytes(self, field="VmRSS"):
        """The process alone, without a stdio server that it started. `VmHWM` is its peak."""
        status = dict(line.split(":") for line in Path(f"/proc/{self.process.pid}/status").read_text().splitlines())
        return int(status[field].split()[0]) / 1024


@contextmanager
def started(command_for, path="/mcp", call=None):
    """Ready means that a first call has been answered."""
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        url, command = f"http://127.0.0.1:{port}{path}", command_for(folder, port)
        began = time.perf_counter()
        with Daemon(folder / "log", *command) as daemon:
            asyncio.run(_first_call(call or _echo, url, daemon))
            yield Subject(url, psutil.Process(daemon.process.pid), folder, time.perf_counter() - began)


async def _echo(url):
    connection = await Connection.open(url)
    await connection.echo()
    connection.close()


async def _first_call(call, url, daemon):
    deadline = time.monotonic() + 180
    while True:
        try:
            return await call(url)
        except ConnectionRefusedError:
            assert daemon.process.poll() is None and time.monotonic() < deadline, daemon.log.read_text()
            await asyncio.sleep(0.005)


def allow_many_files():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))


def mock():
    return started(lambda _, port: [*MOCK, port])


def curfew(upstream=None, **entry):
    """With no upstream URL, the mock on stdio."""
    link = {"http": {"url": upstream}} if upstream else {"stdio": {"command": MOCK}}
    budget, server = {"timeout": "1h", "toolCalls": 10**9}, {"name": "tools", **link, **entry}
    return started(gateway_command(budget=budget, toolServers=[server]), "/mcp/tools")


def gateway_command(**spec):
    """The real gateway with its journal, and its ledger going to a file."""
    run = plan(**spec)
    return lambda folder, port: [
        *("env", f"{PLAN_VARIABLE}={encode(run).decode()}", Path(sys.executable).with_name("curfew"), "gateway"),
        *(f"--listen=127.0.0.1:{port}", "--state=127.0.0.1:0", f"--home={folder}", f"--orders={folder}/orders"),
        f"--termination-log={folder}/last-word",
    ]


def mcp_proxy():
    program = python_with(["mcp-proxy"], HERE / "pins/mcp-proxy.txt").with_name("mcp-proxy")
    return started(lambda _, port: [program, "--host=127.0.0.1", f"--port={port}", "--log-level=WARNING", *MOCK])


def fastmcp(upstream):
    python = python_with(["fastmcp"], HERE / "pins/fastmcp.txt")
    offline = ("env", "FASTMCP_CHECK_FOR_UPDATES=off")
    return started(lambda _, port: [*offline, python, "-c", FASTMCP_PROXY, upstream, port])


def nginx(upstream):
    return started(nginx_command(upstream))


def nginx_program():
    return programs.fetch("nginx=1.31.1").parent / "sbin/nginx"


def nginx_command(upstream):
    program = nginx_program()

    def command(folder, port):
        # Its default group does not exist on every system.
        group = grp.getgrgid(os.getgid()).gr_name
        (folder / "nginx.conf").write_text(NGINX_CONFIG.format(upstream=upstream.split("/")[2], port=port, group=group))
        return [program, "-p", folder, "-e", "stderr", "-c", folder / "nginx.conf"]

    return command
