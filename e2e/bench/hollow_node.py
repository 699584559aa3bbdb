"""A node that runs nothing, so that one machine can hold thousands of pods.

It binds the pods that name it as their scheduler, reports them running, serves a state port for each on an address
of its own, and reports their end when told to end them. The API server and the operator are real.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from ipaddress import IPv4Address

import aiohttp
import msgspec
from aiohttp import web

from curfew.api.codes import Reason
from curfew.api.labels import GATEWAY_CONTAINER
from curfew.api.wire.base import encode
from curfew.api.wire.orders import CHILDREN_ANNOTATION, HOLD_ANNOTATION, STOP_ANNOTATION, Children
from curfew.api.wire.state import Cause, GatewayState, Grant, Tallies, Totals, Verdict, termination_message
from curfew.controller.pod.annotations import STATE_PORT
from curfew.kube import PODS, ApiError, Json, Kube, Resource

NAME = "hollow"
PLACEMENT = {"schedulerName": NAME, "tolerations": [{"operator": "Exists"}]}
# The stand-in kubelet keeps to 127.100.0.0 and above.
_FIRST_ADDRESS = 127 << 24 | 77 << 16


class HollowGateway:
    def __init__(self, uid: str):
        self.state = GatewayState(pod_uid=uid, version=1, seq=1, usage=Totals())
        self.changed = asyncio.Event()
        self.is_polled = False
        # A fleet that started at once would renew its polls at once. The first is cut short to spread them out.
        self._share_of_wait = random.random()

    def say(self, **fields: object) -> None:
        self.state = msgspec.structs.replace(self.state, version=self.state.version + 1, **fields)
        self.changed.set()
        self.changed = asyncio.Event()

    async def answer(self, request: web.BaseRequest) -> web.Response:
        if int(request.query.get("after", -1)) == self.state.version:
            wait, self._share_of_wait, self.is_polled = float(request.query["wait"]) * self._share_of_wait, 1, True
            with suppress(TimeoutError):
                await asyncio.wait_for(self.changed.wait(), wait)
        return web.Response(body=encode(self.state))


class HollowNode:
    def __init__(self, kube: Kube, namespace: str, tasks: asyncio.TaskGroup):
        self._kube, self._namespace, self._tasks = kube, namespace, tasks
        self._room = asyncio.Semaphore(8)
        self._servers: list[asyncio.Server] = []
        self._running: dict[str, asyncio.Task[None]] = {}
        self.gateways: dict[str, HollowGateway] = {}
        # By event and pod name, its first sight: `ready` to be scheduled, `held`, `ordered` to stop, told to `end`.
        self.seen: dict[str, dict[str, float]] = defaultdict(dict)

    async def follow(self, session: aiohttp.ClientSession) -> None:
        url, since = self._kube.login.server + PODS.path(self._namespace), "0"
        while True:  # The API server drops a watch that falls behind.
            query = {"watch": "true", "resourceVersion": since}
            async with session.get(url, params=query, timeout=aiohttp.ClientTimeout()) as response:
                async for line in response.content:
                    pod = msgspec.json.decode(line)["object"]
                    self._notice(pod)
                    since = pod["metadata"]["resourceVersion"]

    def _notice(self, pod: Json) -> None:
        metadata, spec, name = pod["metadata"], pod["spec"], pod["metadata"]["name"]
        if not spec.get("schedulingGates") and self._is_first("ready", name):
            self._running[name] = self._tasks.create_task(self._start(pod))
        annotations = metadata.get("annotations", {})
        if CHILDREN_ANNOTATION in annotations:
            claims = msgspec.json.decode(annotations[CHILDREN_ANNOTATION], type=Children).claims
            if claims.keys() != self.gateways[name].state.grants.keys():
                self.gateways[name].say(grants=dict.fromkeys(claims, Grant(verdict=Verdict.GRANTED)))
        if HOLD_ANNOTATION in annotations and self._is_first("held", name):
            hold = Cause(reason=Reason.HOLD_REQUESTED, message="measuring", time=datetime.now(UTC))
            self.gateways[name].say(hold=hold, tallies=Tallies())
        if STOP_ANNOTATION in annotations and self._is_first("ordered", name):
            self.gateways[name].say(closed_at=datetime.now(UTC))
        if ("deletionTimestamp" in metadata or spec.get("activeDeadlineSeconds") == 1) and self._is_first("end", name):
            self._tasks.create_task(self._end(pod))

    def _is_first(self, event: str, name: str) -> bool:
        now = time.monotonic()
        return self.seen[event].setdefault(name, now) == now

    async def _start(self, pod: Json) -> None:
        name, status = pod["metadata"]["name"], _status(pod, "Running", {"running": {"startedAt": _now()}})
        if "initContainers" in pod["spec"]:
            gateway = self.gateways[name] = HollowGateway(pod["metadata"]["uid"])
            status["podIP"] = address = str(IPv4Address(_FIRST_ADDRESS + len(self.gateways)))
            listening = asyncio.get_running_loop().create_server(web.Server(gateway.answer), address, STATE_PORT)
            self._servers.append(await listening)
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": NAME}}
        async with self._room:
            await self._kube.create(Resource("v1", "bindings"), self._namespace, binding)
            await self._kube.patch(PODS, self._namespace, name, {"status": status | {"startTime": _now()}}, "status")
        self._is_first("running", name)

    async def _end(self, pod: Json) -> None:
        name, end = pod["metadata"]["name"], {"exitCode": 143, "finishedAt": _now()}
        await self._running[name]
        if gateway := self.gateways.get(name):
            gateway.say(final=True)
            end["message"] = termination_message(gateway.state).decode()
        async with self._room:
            with suppress(ApiError):  # it is gone
                status = _status(pod, "Failed", {"terminated": end})
                await self._kube.patch(PODS, self._namespace, name, {"status": status}, "status")

    def close(self) -> None:
        for server in self._servers:
            server.close()


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _status(pod: Json, phase: str, state: Json) -> Json:
    is_up = phase == "Running"
    common = {"state": state, "started": is_up, "ready": is_up, "restartCount": 0, "image": "none", "imageID": ""}
    sidecars = [{"name": GATEWAY_CONTAINER, **common}] if "initContainers" in pod["spec"] else []
    return {"phase": phase, "initContainerStatuses": sidecars, "containerStatuses": [{"name": "agent", **common}]}


@asynccontextmanager
async def hollow_node(kube: Kube, namespace: str) -> AsyncIterator[HollowNode]:
    """Pods whose spec has PLACEMENT go there."""
    reserved = {"taints": [{"key": NAME, "effect": "NoSchedule"}]}
    await kube.create(Resource("v1", "nodes"), "", {"metadata": {"name": NAME}, "spec": reserved})
    async with kube.login.session() as session, asyncio.TaskGroup() as tasks:
        node = HollowNode(kube, namespace, tasks)
        following = tasks.create_task(node.follow(session))
        try:
            yield node
        finally:
            following.cancel()
            node.close()
