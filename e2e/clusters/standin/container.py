"""One container: its starts and restarts, its probes, and its end."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from pathlib import Path

import aiohttp

from e2e.clusters.api import Object
from e2e.clusters.standin.client import now
from e2e.clusters.standin.launch import Launch, entry_point
from e2e.clusters.standin.processes import Process
from e2e.clusters.standin.sandbox import Sandbox
from e2e.clusters.standin.services import NotServed
from e2e.clusters.standin.volumes import Missing

LEAST_GRACE = 2
MESSAGE_BYTES = 4096
POD_MESSAGE_BYTES = 12 * 1024


class Container:
    def __init__(self, pod: Sandbox, spec: Object, restart: str):
        self.pod, self.spec, self.name, self._restart = pod, spec, spec["name"], restart
        self.process: Process | None = None
        self.exit_code: int | None = None
        self.attempts = 0
        self.started = asyncio.Event()
        self.idle = asyncio.Event()  # no process is running
        self.idle.set()
        self.status: Object = {
            "name": self.name,
            "image": spec["image"],
            "imageID": "",
            "restartCount": 0,
            "started": False,
            "ready": False,
            "lastState": {},
            "state": {"waiting": {"reason": "PodInitializing" if pod.has_init else "ContainerCreating"}},
        }

    def log(self, attempt: int) -> Path:
        return self.pod.folder / f"{self.name}.{attempt}.log"

    def _report(self, **changes: object) -> None:
        if "state" in changes and "terminated" in self.status["state"]:
            changes["lastState"] = self.status["state"]
        self.status = self.status | changes
        self.pod.publish()

    def _wait(self, reason: str, message: str) -> None:
        self._report(state={"waiting": {"reason": reason, "message": message}})

    async def run(self) -> None:
        """Returns once the container has ended for good."""
        if entry_point(image := self.spec["image"]) is None:
            self._wait("ErrImagePull", f'failed to pull and unpack image "{image}": not found')
            await asyncio.sleep(5)
            self._wait("ImagePullBackOff", f'Back-off pulling image "{image}": ErrImagePull: not found')
            await asyncio.Future()
        back_off = 0
        while True:
            await self._run_once()
            again = self._restart == "Always" or (self._restart == "OnFailure" and self.exit_code)
            if not again or self.pod.ending.is_set():
                return
            if back_off:
                self._wait("CrashLoopBackOff", f"back-off {back_off}s restarting failed container={self.name}")
            await asyncio.sleep(back_off or 1)  # the kubelet looks at its containers once a second
            back_off = min(back_off * 2 or 10, 300)

    async def _run_once(self) -> None:
        node, message = self.pod.node, self.pod.folder / f"{self.name}.message"
        while True:
            try:
                self._launch = Launch(self.spec, self.pod.view, node.stores, node.services, self.pod.folder, message)
                break
            except NotServed:
                await asyncio.sleep(0.2)
            except Missing as error:
                self._wait("CreateContainerConfigError", str(error))
                await asyncio.sleep(1)
        if self.pod.ending.is_set():
            return
        message.write_bytes(b"")
        log, began = self.log(self.attempts), now()
        self.status = self.status | {"restartCount": self.attempts}
        self.attempts += 1
        try:
            self.process = Process(self._launch.argv, self._launch.env, self._launch.cwd, log)
        except (OSError, IndexError) as error:
            self.exit_code, reason, text = 128, "StartError", f"unable to start container process: {error}"
        else:
            self.idle.clear()
            self._report(state={"running": {"startedAt": began}}, containerID=f"process://{self.process.pid}")
            probing = asyncio.create_task(self._probe())
            self.exit_code = await self.process.wait()
            probing.cancel()
            reason, text = "Error" if self.exit_code else "Completed", self._termination_message(message, log)
        ended = {"exitCode": self.exit_code, "reason": reason, "message": text, "startedAt": began}
        self._report(state={"terminated": ended | {"finishedAt": now()}}, started=False, ready=False)
        self.idle.set()

    def _termination_message(self, message: Path, log: Path) -> str:
        text = message.read_bytes()[-MESSAGE_BYTES:]
        if not text and self.exit_code and self.spec["terminationMessagePolicy"] == "FallbackToLogsOnError":
            text = b"".join(log.read_bytes()[-2048:].splitlines(keepends=True)[-80:])
        return text[: POD_MESSAGE_BYTES // len(self.pod.containers)].decode(errors="replace")

    async def _probe(self) -> None:
        if probe := self.spec.get("startupProbe"):
            await asyncio.sleep(probe["periodSeconds"])
            if not await anext(self._verdicts(probe)):
                await self.stop(self.pod.grace)
                return
        self.started.set()
        self._report(started=True, ready="readinessProbe" not in self.spec)
        await asyncio.gather(self._probe_readiness(), self._probe_liveness())

    async def _probe_readiness(self) -> None:
        if probe := self.spec.get("readinessProbe"):
            async for ready in self._verdicts(probe):
                if ready != self.status["ready"]:
                    self._report(ready=ready)

    async def _probe_liveness(self) -> None:
        if probe := self.spec.get("livenessProbe"):
            async for alive in self._verdicts(probe):
                if not alive and not self.pod.ending.is_set():
                    await self.stop(self.pod.grace)

    async def _verdicts(self, probe: Object) -> AsyncIterator[bool]:
        await asyncio.sleep(probe.get("initialDelaySeconds", 0))
        failures = 0
        while True:
            failures = 0 if await self._act(probe, probe["timeoutSeconds"]) else failures + 1
            if not 0 < failures < probe["failureThreshold"]:
                yield not failures
            await asyncio.sleep(probe["periodSeconds"])

    async def _act(self, action: Object, timeout: float) -> bool:
        """Runs a probe or a hook, and says whether it passed."""
        ports = {port.get("name"): port["containerPort"] for port in self.spec.get("ports", [])}
        with suppress(OSError, aiohttp.ClientError):
            async with asyncio.timeout(timeout):
                match action:
                    case {"exec": {"command": command}}:
                        hook = Process(self._launch.rewrite_all(command), self._launch.env, self._launch.cwd)
                        try:
                            return await hook.wait() == 0
                        finally:
                            hook.kill()
                    case {"httpGet": {"port": port, "path": path}}:
                        url = f"http://{self.pod.address}:{ports.get(port, port)}{path}"
                        async with self.pod.node.prober.get(url, allow_redirects=False) as response:
                            return response.ok
                    case {"tcpSocket": {"port": port}}:
                        _, writer = await asyncio.open_connection(self.pod.address, ports.get(port, port))
                        writer.close()
                        return True
                    case {"sleep": {"seconds": seconds}}:
                        await asyncio.sleep(seconds)
                        return True
        return False

    async def stop(self, grace: float, after: Iterable[Container] = ()) -> None:
        """The hook at once; SIGTERM when those to go first are gone; SIGKILL when the grace is over."""
        if self.idle.is_set():
            return
        process, clock = self.process, asyncio.get_running_loop().time
        deadline = clock() + grace
        if hook := self.spec.get("lifecycle", {}).get("preStop"):
            await self._act(hook, grace)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                for other in after:
                    await other.idle.wait()
        process.terminate()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), max(deadline - clock(), LEAST_GRACE))
        process.kill()
        await self.idle.wait()
