"""One pod: volumes, then init containers in order, then the rest; and the way back."""

from __future__ import annotations

import asyncio
import shutil
from contextlib import suppress
from pathlib import Path

from e2e.clusters import api
from e2e.clusters.api import Object
from e2e.clusters.control_plane import kubeconfig
from e2e.clusters.standin import PUBLISHED_ADDRESS, volumes
from e2e.clusters.standin.claims import claim_folder
from e2e.clusters.standin.client import now
from e2e.clusters.standin.container import Container
from e2e.clusters.standin.sandbox import Host, Sandbox

DEADLINE_EXCEEDED = {
    "phase": "Failed",
    "reason": "DeadlineExceeded",
    "message": "Pod was active on the node longer than the specified deadline",
}
NEVER_RAN = {
    "exitCode": 137,
    "reason": "ContainerStatusUnknown",
    "message": "The container could not be located when the pod was terminated",
}


class Pod(Sandbox):
    def __init__(self, node: Host, manifest: Object, address: str):
        self.node, self.manifest, self.address = node, manifest, address
        metadata, spec = manifest["metadata"], manifest["spec"]
        self.key = metadata["namespace"], metadata["name"]
        self.folder = node.folder / metadata["uid"]
        self.has_init = "initContainers" in spec
        self.ending = asyncio.Event()
        self._url = api.path("pods", metadata["name"], metadata["namespace"])
        self._deleted = asyncio.Event()
        restart = spec["restartPolicy"]
        self._init = [
            Container(self, c, c.get("restartPolicy", "Never" if restart == "Never" else "OnFailure"))
            for c in spec.get("initContainers", [])
        ]
        self._sidecars = [c for c in self._init if "restartPolicy" in c.spec]
        self._main = [Container(self, c, restart) for c in spec["containers"]]
        self.containers = {c.name: c for c in self._init + self._main}
        self._began, self._start_time = asyncio.get_running_loop().time(), now()
        self._expiry: asyncio.TimerHandle | None = None
        self._expired = self._mounted = self._initialized = False
        self._outcome: Object = {}
        self._tokens: dict[str, str] = {}
        self._contents: dict[str, dict[str, bytes]] = {}
        self._conditions: dict[str, Object] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._writer: asyncio.Task[None] | None = None
        self._unpublished: Object | None = None

    @property
    def ready(self) -> bool:
        return all(container.status["ready"] for container in self._sidecars + self._main)

    def update(self, manifest: Object, *, gone: bool = False) -> None:
        self.manifest = manifest
        if gone or "deletionTimestamp" in manifest["metadata"]:
            self._deleted.set()
            self.ending.set()
        if seconds := manifest["spec"].get("activeDeadlineSeconds"):
            if self._expiry:
                self._expiry.cancel()
            self._expiry = asyncio.get_running_loop().call_at(self._began + seconds, self._expire)
        self.refresh_volumes()

    def _expire(self) -> None:
        if not self.ending.is_set():
            self._expired = True
            self.ending.set()

    def refresh_volumes(self) -> None:
        if self._mounted and not self.ending.is_set():  # the kubelet stops refreshing a pod that is ending
            with suppress(volumes.Missing):
                self._write_volumes()

    def _write_volumes(self) -> None:
        for volume in self.manifest["spec"].get("volumes", []):
            folder = self.folder / "volumes" / volume["name"]
            if claim := volume.get("persistentVolumeClaim"):
                self._link(folder, claim_folder(self.node.folder, self.key[0], claim["claimName"]))
                continue
            folder.mkdir(parents=True, exist_ok=True)
            if "emptyDir" not in volume:
                try:
                    contents = volumes.files(volume, self.view, self.node.stores, self._tokens)
                except volumes.Missing as error:
                    failure = f'MountVolume.SetUp failed for volume "{volume["name"]}" : {error}'
                    raise volumes.Missing(failure) from None
                if contents != self._contents.get(volume["name"]):
                    volumes.swap_in(folder, contents)
                    self._contents[volume["name"]] = contents

    @staticmethod
    def _link(folder: Path, lasting: Path) -> None:
        if not folder.exists():
            for parent in lasting, folder.parent:
                parent.mkdir(parents=True, exist_ok=True)
            folder.symlink_to(lasting)

    async def live(self) -> None:
        self.folder.mkdir(parents=True)
        starting = asyncio.create_task(self._start())
        starting.add_done_callback(lambda _: self.ending.set())
        await self.ending.wait()
        await asyncio.gather(*(c.stop(self.grace, self._goes_after(c)) for c in self.containers.values()))
        for task in starting, *self._tasks:
            task.cancel()
        with suppress(asyncio.CancelledError):
            await starting
        self._conclude()
        await self._writer
        await self._deleted.wait()
        uid = self.manifest["metadata"]["uid"]
        await self.node.client.send("DELETE", self._url, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})
        shutil.rmtree(self.folder, ignore_errors=True)

    def _goes_after(self, container: Container) -> list[Container]:
        if container not in self._sidecars:
            return []
        return self._main + self._init[self._init.index(container) + 1 :]

    async def _start(self) -> None:
        """Returns when the pod has nothing more to run."""
        self.publish()
        await self._mount()
        for container in self._init:
            self._tasks.append(asyncio.create_task(container.run()))
            if container in self._sidecars:
                await container.started.wait()
            else:
                await self._tasks[-1]
                if container.exit_code != 0:
                    return
        self._initialized = True
        await asyncio.gather(*(container.run() for container in self._main))

    async def _mount(self) -> None:
        spec, client = self.manifest["spec"], self.node.client
        sources = [s for v in spec.get("volumes", []) for s in v.get("projected", {}).get("sources", [])]
        for audience in {s["serviceAccountToken"].get("audience", "") for s in sources if "serviceAccountToken" in s}:
            account = api.path("serviceaccounts", spec["serviceAccountName"], self.key[0])
            bound = {"apiVersion": "v1", "kind": "Pod", "name": self.key[1]}
            wanted = {"expirationSeconds": 86400, "boundObjectRef": bound, "audiences": [audience] if audience else []}
            while not (answer := await client.send("POST", f"{account}/token", {"spec": wanted})):
                await asyncio.sleep(1)
            self._tokens[audience] = answer["status"]["token"]
        if token := self._tokens.get(""):
            (self.folder / "kubeconfig").write_text(kubeconfig(token, self.key[0], **client.cluster))
        told = None
        while not self._mounted:
            try:
                self._write_volumes()
                self._mounted = True
            except volumes.Missing as error:
                if told != str(error):
                    await self._warn("FailedMount", told := str(error))
                await asyncio.sleep(0.5)

    async def _warn(self, reason: str, message: str) -> None:
        about = {key: self.manifest["metadata"][key] for key in ("name", "namespace", "uid")}
        event = {
            "metadata": {"generateName": f"{about['name']}."},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **about},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "lastTimestamp": now(),
        }
        await self.node.client.send("POST", api.path("events", namespace=about["namespace"]), event)

    def _conclude(self) -> None:
        succeeded = all(container.exit_code == 0 for container in self._main)
        self._outcome = DEADLINE_EXCEEDED if self._expired else {"phase": "Succeeded" if succeeded else "Failed"}
        for container in self._main:
            if "waiting" in container.status["state"] and self._initialized:
                container.status = container.status | {"state": {"terminated": NEVER_RAN}}
        self.publish()

    def publish(self) -> None:
        if self.ending.is_set() and not self._outcome:
            return  # the kubelet is silent until it has stopped every container
        self._unpublished = self._status()
        if not self._writer or self._writer.done():
            self._writer = asyncio.create_task(self._write_status())

    async def _write_status(self) -> None:
        while status := self._unpublished:
            self._unpublished = None
            patch = {"metadata": {"uid": self.manifest["metadata"]["uid"]}, "status": status}
            await self.node.client.send("PATCH", f"{self._url}/status", patch)

    def _status(self) -> Object:
        for kind, holds in {
            "PodReadyToStartContainers": self._mounted and not self._outcome,
            "Initialized": self._initialized or not self._init,
            "ContainersReady": self.ready,
            "Ready": self.ready,
        }.items():
            if self._conditions.get(kind, {}).get("status") != str(holds):
                self._conditions[kind] = {"type": kind, "status": str(holds), "lastTransitionTime": now()}
        address = self.manifest["metadata"].get("annotations", {}).get(PUBLISHED_ADDRESS, self.address)
        return {
            "phase": "Running" if all(container.attempts for container in self._main) else "Pending",
            "startTime": self._start_time,
            "hostIP": self.node.address,
            **({"podIP": address, "podIPs": [{"ip": address}]} if self._mounted else {}),
            "conditions": list(self._conditions.values()),
            "initContainerStatuses": [container.status for container in self._init],
            "containerStatuses": [container.status for container in self._main],
            **self._outcome,
        }
