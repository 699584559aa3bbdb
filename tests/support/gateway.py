"""A real `curfew gateway` process, driven as the kubelet and the controller drive it."""

import asyncio
import json
import os
import signal
import socket
import subprocess
from datetime import UTC, datetime, timedelta

import aiohttp
import msgspec

from curfew.api.wire.base import encode
from curfew.api.wire.orders import BUDGET_ANNOTATION, STOP_ANNOTATION
from curfew.api.wire.plan import PLAN_VARIABLE
from curfew.api.wire.state import KEY_HEADER
from curfew.rules.spec.environment import agent_environment
from tests.support.manifests import CURFEW, plan
from tests.support.waiting import PATIENCE, matching, until


def edit(generation=2, timeout=600, **ceilings):
    """The annotation with which the controller passes on an edit of the budget."""
    return {
        BUDGET_ANNOTATION: json.dumps({"limits": {"generation": generation, "timeout": timeout, "ceilings": ceilings}})
    }


class Gateway:
    def __init__(self, folder, spec, *, secrets=None, env=None, options=(), stdout=None):
        """`secrets` maps `name/key` to a value."""
        self.folder, self.plan = folder, plan(**spec)
        self.process = None
        self._env, self._options, self._stdout = env or {}, options, stdout
        self._sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
        self.address, self.state_address, self.proxy_address = (
            f"127.0.0.1:{one.getsockname()[1]}" for one in self._sockets
        )
        (folder / "home").mkdir(parents=True)
        for reference, value in (secrets or {}).items():
            self.set_secret(reference, value)

    @property
    def agent_env(self):
        return agent_environment(self.plan, self.address)

    def url(self, server="tools"):
        return self.agent_env[f"CURFEW_MCP_{server.upper()}_URL"]

    async def start(self):
        """The first start, or another on the same volume and ports."""
        self.launch()
        await self.state()
        return self

    def launch(self):
        descriptors = [one.fileno() for one in self._sockets]
        paths = {name: self.folder / name for name in ("home", "orders", "secrets", "termination-log")}
        options = [f"--listen=fd:{descriptors[0]}", f"--state=fd:{descriptors[1]}", "--pod-uid=pod-1"]
        if self.plan.network is not None:
            options += f"--proxy=fd:{descriptors[2]}", f"--fence-bundle={self.folder / 'ca.pem'}"
        options += [f"--{name}={path}" for name, path in paths.items()]
        with open(self.folder / "ledger", "ab") as ledger, open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [*CURFEW, "gateway", *options, *self._options],
                env=os.environ | self._env | {PLAN_VARIABLE: encode(self.plan).decode()},
                stdout=self._stdout or ledger,
                stderr=log,
                pass_fds=descriptors,
            )

    async def restart(self, *, time_left=None):
        """Kill it and start it again; with `time_left`, as if that were all that remained of the run."""
        self.process.kill()
        self.process.wait()
        if time_left is not None:
            self.plan = msgspec.structs.replace(self.plan, deadline=datetime.now(UTC) + timedelta(seconds=time_left))
        await self.start()

    async def terminate(self):
        self.process.send_signal(signal.SIGTERM)
        return await asyncio.to_thread(self.process.wait, PATIENCE)

    async def close(self):
        if self.process.poll() is None:
            await self.terminate()
        for one in self._sockets:
            one.close()

    def annotate(self, annotations):
        draft = self.folder / "orders.new"
        draft.write_text(
            "\n".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in annotations.items())
        )
        draft.replace(self.folder / "orders")

    def stop(self, text="wrong dataset"):
        self.annotate({STOP_ANNOTATION: text})

    def set_secret(self, reference, value):
        path = self.folder / "secrets" / reference
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(value)

    async def get(self, path, key=None):
        """A status and a body from the state port."""
        url, headers = f"http://{self.state_address}{path}", {KEY_HEADER: key} if key else {}
        async with asyncio.timeout(PATIENCE), aiohttp.request("GET", url, headers=headers) as response:
            return response.status, await response.text()

    async def state(self, query=""):
        return json.loads((await self.get(f"/state{query}", self.plan.state_key))[1])

    async def state_where(self, condition):
        state = await self.state()
        while not condition(state):
            state = await self.state(f"?after={state['version']}&wait={2 * PATIENCE}")
        return state

    def ledger(self, **fields):
        lines = (self.folder / "ledger").read_text().split("\n")[:-1]
        return matching([json.loads(line) for line in lines], **fields)

    async def line(self, event="call.ended", **fields):
        """The first such ledger line, once there is one."""
        return (await until(lambda: self.ledger(event=event, **fields), f"{event} with {fields}"))[0]

    def log(self):
        return (self.folder / "log").read_text()

    def everything_written(self):
        """All that an outsider can read of the run."""
        return "".join((self.folder / name).read_text() for name in ("ledger", "log", "termination-log"))
