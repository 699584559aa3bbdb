"""The node: it registers, keeps a heartbeat, takes its pods, and serves their logs and ports."""

import asyncio
import ipaddress
import ssl
from functools import partial
from pathlib import Path

import aiohttp
from aiohttp import web

from e2e.clusters import api
from e2e.clusters.api import Object
from e2e.clusters.standin import PORT, RESERVED
from e2e.clusters.standin.claims import STORAGE_CLASS, provision
from e2e.clusters.standin.client import Client, now
from e2e.clusters.standin.container import Container
from e2e.clusters.standin.pod import Pod
from e2e.clusters.standin.sandbox import Host
from e2e.clusters.standin.services import Services
from e2e.clusters.standin.volumes import Stores

CAPACITY = {"cpu": "10000", "memory": "100Ti", "ephemeral-storage": "100Ti", "pods": "10000"}


class Kubelet(Host):
    def __init__(self, home: Path, name: str):
        self._home, self._name = home, name
        self.folder = home / "pods"
        self.client = Client(home / "kubeconfig")
        self.stores = Stores()
        self.services = Services(lambda: (pod.view for pod in self._pods.values() if pod.ready))
        self.prober = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True, limit=0))
        self._pods: dict[str, Pod] = {}
        self._admitted: set[str] = set()
        # By log file: where the part that a reader can still get begins.
        self._rotated: dict[Path, int] = {}

    async def serve(self, reserved: bool) -> None:
        await self._listen()
        labels = {"kubernetes.io/hostname": self._name, "kubernetes.io/os": "linux"}
        taints = [{"key": RESERVED, "effect": "NoSchedule"}] * reserved
        node = {"metadata": {"name": self._name, "labels": labels}, "spec": {"taints": taints}}
        await self.client.send("POST", api.path("nodes"), node | {"status": self._status()})
        if not reserved:
            await self.client.send("POST", api.path("storageclasses"), STORAGE_CLASS)
        print("registered", flush=True)
        async with asyncio.TaskGroup() as self._tasks:
            for kind in "secret", "configMap":
                changed, gone = partial(self._store_changed, kind), partial(self.stores.drop, kind)
                self._tasks.create_task(self.client.follow(f"/api/v1/{kind.lower()}s?limit=0", changed, gone))
            self._tasks.create_task(
                self.client.follow("/api/v1/services?limit=0", self.services.put, self.services.drop)
            )
            if not reserved:
                self._tasks.create_task(provision(self.client, self.folder))
            ours = f"/api/v1/pods?fieldSelector=spec.nodeName={self._name}"
            self._tasks.create_task(self.client.follow(ours, self._pod_changed, partial(self._pod_changed, gone=True)))
            while True:
                await asyncio.sleep(3)
                await self.client.send("PATCH", f"/api/v1/nodes/{self._name}/status", {"status": self._status()})

    async def _listen(self) -> None:
        """Binding 127.N.0.1 also claims 127.N.0.0/16 for this node's pods, among all clusters here."""
        app = web.Application()
        app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self._logs)
        app.router.add_post("/kill/{namespace}/{pod}/{container}", self._kill)
        app.router.add_post("/rotate/{namespace}/{pod}/{container}", self._rotate)
        app.router.add_get("/portForward/{namespace}/{pod}", self._forward)
        runner = web.AppRunner(app)
        await runner.setup()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._home / "apiserver.crt", self._home / "apiserver.key")
        for block in range(100, 250):
            self.address = f"127.{block}.0.1"
            try:
                return await web.TCPSite(runner, self.address, PORT, ssl_context=tls).start()
            except OSError:
                continue
        raise RuntimeError("Every block of loopback addresses is taken by another node")

    def _status(self) -> Object:
        return {
            "capacity": CAPACITY,
            "allocatable": CAPACITY,
            "addresses": [{"type": "Hostname", "address": self.address}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": PORT}},
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady", "lastHeartbeatTime": now()}],
        }

    def _store_changed(self, kind: str, item: Object) -> None:
        self.stores.put(kind, item)
        for pod in self._pods.values():
            if pod.key[0] == item["metadata"]["namespace"]:
                pod.refresh_volumes()

    def _pod_changed(self, manifest: Object, gone: bool = False) -> None:
        uid = manifest["metadata"]["uid"]
        if uid not in self._admitted:
            self._admitted.add(uid)
            address = ipaddress.ip_address(self.address) + len(self._admitted)
            self._pods[uid] = Pod(self, manifest, str(address))
            self._tasks.create_task(self._pods[uid].live()).add_done_callback(lambda _: self._pods.pop(uid))
        if uid in self._pods:
            self._pods[uid].update(manifest, gone=gone)

    def _container(self, request: web.Request) -> Container:
        namespace, name, container = request.match_info.values()
        for pod in reversed(self._pods.values()):
            if pod.key == (namespace, name) and container in pod.containers:
                return pod.containers[container]
        raise web.HTTPNotFound(text=f'container "{container}" in pod "{name}" is not on this node')

    async def _kill(self, request: web.Request) -> web.Response:
        if process := self._container(request).process:
            process.kill()
            await process.wait()
        return web.Response()

    async def _rotate(self, request: web.Request) -> web.Response:
        """As with the kubelet, whoever follows the log goes on, and nobody else gets what it held so far."""
        container = self._container(request)
        log = container.log(container.attempts - 1)
        self._rotated[log] = log.stat().st_size
        return web.Response()

    async def _forward(self, request: web.Request) -> web.WebSocketResponse:
        """A message's first byte is its channel, 0 for data or 1 for errors, and each channel starts with the port."""
        key, port = tuple(request.match_info.values()), int(request.query["port"])
        pod = next(pod for pod in reversed(self._pods.values()) if pod.key == key)
        tunnel = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await tunnel.prepare(request)
        for channel in b"\0", b"\1":
            await tunnel.send_bytes(channel + port.to_bytes(2, "little"))
        try:
            reader, writer = await asyncio.open_connection(pod.address, port)
        except OSError as error:
            await tunnel.send_bytes(b"\1" + str(error).encode())
            return tunnel

        async def answer() -> None:
            while data := await reader.read(32 * 1024):
                await tunnel.send_bytes(b"\0" + data)
            await tunnel.close()

        answering = asyncio.create_task(answer())
        async for message in tunnel:
            writer.write(message.data[1:])
        answering.cancel()
        writer.close()
        return tunnel

    async def _logs(self, request: web.Request) -> web.StreamResponse:
        container, query = self._container(request), request.query
        if unknown := query.keys() & {"timestamps", "sinceSeconds", "sinceTime"}:
            raise web.HTTPBadRequest(text=f"the stand-in keeps no times, so it cannot serve {unknown.pop()}")
        attempt = container.attempts - 1
        if "previous" in query and "waiting" not in container.status["state"]:
            attempt -= 1
        if attempt < 0:
            raise web.HTTPBadRequest(text=f'container "{container.name}" is waiting to start')
        response = web.StreamResponse()
        await response.prepare(request)
        with container.log(attempt).open("rb") as log:
            log.seek(self._rotated.get(container.log(attempt), 0))
            lines = log.readlines()
            await response.write(b"".join(lines[max(0, len(lines) - int(query.get("tailLines", len(lines)))) :]))
            while "follow" in query and not container.idle.is_set() and attempt == container.attempts - 1:
                await asyncio.sleep(0.1)
                await response.write(log.read())
            if "follow" in query:
                await response.write(log.read())
        return response
