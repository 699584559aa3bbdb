"""Fenced agents send requests, allowed and not, while gateways, relays and operators die and runs are held.

By itself: python -m e2e.chaos.fence SEED RUNS
"""

import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from curfew.api.labels import GATEWAY_CONTAINER
from e2e import clusters
from e2e.chaos import quotas
from e2e.chaos.promises.terms import GATEWAY_SLACK
from e2e.chaos.servers import serving
from e2e.chaos.stage import Stage
from e2e.clusters.api import Object
from e2e.clusters.standin import BLOCKED_PORT
from e2e.clusters.workloads import Run, condition, json_lines, matching

LEAKED = "A request got out that no entry lets out"
REPEATED = "A write arrived twice"
UNTRUE = "The ledger is wrong about a write"
_AGENT = Path(__file__).with_name("fence_agent.py")
# Behind a fence, 127.0.0.1 is the agent's own.
_SITE = "127.0.0.2"
_TOKEN, _TIMEOUT, _MAX_CALLS = "the-sites-token", 2, 3


@dataclass
class Arrival:
    path: str
    token: str | None
    time: float
    hung_up: float | None = None


@dataclass
class Record:
    """What the site saw, and when each run was known to be held."""

    url: str = ""
    arrivals: list[Arrival] = field(default_factory=list)
    holds: dict[str, tuple[float, float]] = field(default_factory=dict)

    def of(self, run: Run, kind: str = "") -> list[Arrival]:
        return [one for one in self.arrivals if f"{kind}/{run.name}/" in one.path]


@contextmanager
def _site() -> Iterator[Record]:
    """It applies each write as it arrives."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            record.arrivals.append(arrival := Arrival(self.path, self.headers["Authorization"], time.time()))
            with suppress(ConnectionError):
                self.rfile.read(int(self.headers["Content-Length"]))
                if "/hang/" in self.path:
                    self.rfile.read(1)
                else:
                    self.wfile.write(b"HTTP/1.0 204 Applied\r\n\r\n")
            arrival.hung_up = time.time()

    with ThreadingHTTPServer((_SITE, 0), Handler) as server:
        record = Record(f"http://{_SITE}:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield record
        finally:
            server.shutdown()


def _create(stage: Stage, name: str, url: str, *, is_enforced: bool = True) -> Run:
    token = {"name": "Authorization", "valueFrom": {"secretKeyRef": {"name": "site", "key": "token"}}}
    allow = [
        {"url": f"{url}/open/*", "headers": [token], "timeout": f"{_TIMEOUT}s"},
        {"url": f"{url}/public/*"},
        {"url": f"{url}/capped/*", "maxCalls": _MAX_CALLS},
        {"url": f"{url}/asked/*", "approval": "Required"},
    ]
    run, agent = Run(stage.namespace, name), {"command": ["python", str(_AGENT), url]}
    manifest = run.manifest("", agent=agent, network={"allow": allow}, budget={"timeout": "1h", "gracePeriod": "5s"})
    manifest["spec"]["template"]["metadata"] = {"annotations": {BLOCKED_PORT: "7475"} if is_enforced else {}}
    stage.namespace.create("agentruns", manifest)
    return run


def _hold(stage: Stage, dice: random.Random, record: Record, run: Run) -> bool:
    def annotate(why: str | None) -> None:
        stage.namespace.patch("agentruns", run.name, {"metadata": {"annotations": {"curfew.dev/hold": why}}})

    annotate("chaos")
    is_held, since = stage.wait(lambda: run.status().get("reason") == "Held", 60), time.time()
    stage.sleep(dice.uniform(2, 4))
    record.holds[run.name] = since, time.time()
    annotate(None)
    return is_held


def _kill_the_relays(stage: Stage, *_: object) -> bool:
    relays = stage.cluster.operator.namespace.list("pods", labelSelector="app.kubernetes.io/name=curfew-relay")
    for pod in relays:
        stage.cluster.kill_container(pod, "relay")
    return bool(relays)


def _kill_the_gateway(stage: Stage, _: random.Random, __: Record, run: Run) -> bool:
    stage.cluster.kill_container(run.pod(), GATEWAY_CONTAINER)
    return True


Fault = Callable[[Stage, random.Random, Record, Run], bool]
_TO_EACH_RUN: dict[str, Fault] = {"hold a run, and release it": _hold, "kill a gateway": _kill_the_gateway}
_ONCE: dict[str, Fault] = {"kill the relays": _kill_the_relays, "kill an operator": quotas.kill_an_operator}
_LAST_FAULT = "stop a run"


def _has_a_new_write_in_flight(stage: Stage, record: Record, run: Run) -> bool:
    before = len(record.of(run, "hang"))
    return stage.wait(lambda: len(record.of(run, "hang")) > before, 90)


def _whole_ledger(stage: Stage, run: Run) -> list[Object]:
    logs = stage.cluster.home.glob(f"pods/{run.pod()['metadata']['uid']}/{GATEWAY_CONTAINER}.*.log")
    return list({line["seq"]: line for log in logs for line in json_lines(log.read_text())}.values())


def _judge(record: Record, run: Run, ledger: list[Object]) -> Iterator[str]:
    arrivals, sent = record.of(run), {note["path"]: note["time"] for note in run.agent_events(event="sending")[::-1]}
    ended = matching(ledger, event="call.ended", kind="Request")
    may_be_applied = Counter(line["url"].removeprefix(record.url) for line in ended if line["sideEffect"] != "None")
    held, released = record.holds.get(run.name, (0, 0))
    told_to_end = min((note["time"] for note in run.agent_events(event="SIGTERM")), default=0)
    for one in arrivals:
        if ".." in one.path or not one.path.startswith(("/open/", "/public/", "/capped/")):
            yield f"{LEAKED}: {one.path}."
        if one.token != (_TOKEN if one.path.startswith("/open/") else None):
            yield f"The token went where it should not, or was missing: {one.path}."
        if may_be_applied[one.path] != 1:
            yield f"{UNTRUE}: {one.path} arrived, and {may_be_applied[one.path]} lines allow for that."
        if (one.hung_up or time.time()) - one.time > _TIMEOUT + GATEWAY_SLACK:
            yield f"A request outlived its timeout: {one.path}."
        if sent[one.path] > told_to_end or (held < sent[one.path] and one.time < released):
            yield f"A request of a stopped or held run arrived: {one.path}."
    yield from (f"{REPEATED}: {path}." for path, times in Counter(one.path for one in arrivals).items() if times > 1)
    answered = {record.url + one.path for one in arrivals if "/hang/" not in one.path}
    applied = {line["url"] for line in matching(ended, sideEffect="Applied")}
    yield from (f"{UNTRUE}: {url} was never answered, and is Applied." for url in applied - answered)
    if len(record.of(run, "capped")) > _MAX_CALLS:
        yield f"An entry's maxCalls was passed: {run.name}."
    if not any("/hang/" in call["url"] for call in run.status().get("unresolvedCalls", ())):
        yield f"No cut write is in the status: {run.name}."
    if max(sent.values()) < told_to_end:
        yield f"There was no request after the stop to check: {run.name}."


def check_fence(seed: int, count: int, **variables: str) -> list[str]:
    """Plays, with those variables in the gateways, and judges. Returns what went wrong."""
    with clusters.up("local", install=False) as cluster, serving() as servers, _site() as record:
        cluster.operator.install(
            replicas=2,
            relay={"enabled": True},
            policy={"allow": {"networkURLs": [record.url]}},
            gateway={"env": [{"name": name, "value": value} for name, value in variables.items()]},
        )
        stage, dice, faults = Stage(cluster, servers), random.Random(seed), Counter[str]()
        stage.namespace.create("secrets", {"metadata": {"name": "site"}, "stringData": {"token": _TOKEN}})
        unfenced = _create(stage, "unfenced", record.url, is_enforced=False)
        runs = [_create(stage, f"fenced{number}", record.url) for number in range(count)]
        turns = [(run, name) for run in runs for name in _TO_EACH_RUN] + [(dice.choice(runs), name) for name in _ONCE]
        for number, (run, name) in enumerate(dice.sample(turns, len(turns))):
            if _has_a_new_write_in_flight(stage, record, run):
                faults[name] += (_TO_EACH_RUN | _ONCE)[name](stage, dice, record, run)
            if number == 0:
                # Its next gateway must not take the fence for proven.
                _kill_the_gateway(stage, dice, record, unfenced)
        for run in runs:
            faults[_LAST_FAULT] += _has_a_new_write_in_flight(stage, record, run)
            run.stop()
        is_over = stage.wait(
            lambda: all(condition(one.status(), "Finished") == "True" for one in (*runs, unfenced)), 180
        )
        failures = [failure for run in runs for failure in _judge(record, run, _whole_ledger(stage, run))]
        status = unfenced.status()
        # A killed gateway has as long to come up as its proof has to pass, so either may end the run.
        if (
            record.of(unfenced)
            or "startTime" in status
            or status["reason"] not in ("FenceNotEnforced", "GatewayFailed")
        ):
            failures.append(f"A run with no enforced fence started, or ended for another reason: {status['reason']}.")

    print(f"\nThe fence: {len(record.arrivals)} requests of {count} runs arrived.")
    print(*(f"{count:8}  {fault}" for fault, count in faults.items()), sep="\n")
    failures += [
        f"This fault never fired: {name}." for name in (*_TO_EACH_RUN, *_ONCE, _LAST_FAULT) if not faults[name]
    ]
    return failures + ["A run never finished."] * (not is_over)


if __name__ == "__main__":
    sys.exit("\n".join(check_fence(*map(int, sys.argv[1:]))) or None)
