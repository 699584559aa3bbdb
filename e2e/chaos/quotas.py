"""A crowd of runs arrives at once under three overlapping quotas, while operators die and runs are disturbed.

By itself: python -m e2e.chaos.quotas SEED RUNS
"""

import json
import random
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import accumulate
from pathlib import Path

from e2e import clusters
from e2e.chaos import outages
from e2e.chaos.providers import flat_price
from e2e.chaos.servers import serving
from e2e.chaos.stage import Stage
from e2e.clusters import api
from e2e.clusters.api import Object
from e2e.clusters.namespace import is_ready
from tests.support.teams import cluster_quota, quota, run_from, template_of

# A call is 1,000 tokens, so it costs a tenth of a run's budget.
BUDGET, USD_PER_MILLION_TOKENS = 1, 100
_PATIENCE = 1200
OVERSPENT = "The bill passed a quota"
OVERCROWDED = "More agents lived at once than a quota allows"
MISCOUNTED = "A quota missed a run, or counted one twice"
OUT_OF_ORDER = "Runs did not start oldest first"


@dataclass(frozen=True)
class Cap:
    """One quota. The one named `all` is the cluster's; the others select the runs with their name as a label."""

    name: str
    running: int
    dollars: int


@dataclass
class Member:
    name: str
    teams: str
    calls: int
    # Stopped or deleted, so that it may lose its place, or pay its whole hold.
    is_cut: bool = False
    has_spent_while_suspended: bool = False
    beats: list[float] = field(default_factory=list)
    bill: Decimal = Decimal(0)

    def is_under(self, cap: Cap) -> bool:
        return cap.name == "all" or cap.name in self.teams


def check_quotas(seed: int, runs: int, **variables: str) -> list[str]:
    """Plays, with those variables in the operators, and judges. Returns what went wrong."""
    dice, fitting = random.Random(seed), max(runs // 10, 4)
    caps = [Cap("a", 3, fitting), Cap("b", 4, fitting * 3 // 4), Cap("all", 5, fitting)]
    members = [
        Member(f"run-{number:04}", dice.choice(["a", "b", "ab"]), dice.choice([1, 1, 2, 3, 20]))
        for number in range(runs)
    ]
    with clusters.up("local", install=False) as cluster, serving() as servers:
        cluster.operator.install(replicas=2, env=[{"name": name, "value": value} for name, value in variables.items()])
        stage = Stage(cluster, servers)
        _arrive(stage, caps, members)
        faults = _disturb(stage, dice, caps, members)
        statuses, waiting = _statuses(stage, caps), {run["metadata"]["name"] for run in _runs(stage, "Pending")}
        for member in members:
            member.beats, member.bill = witnessed(stage, member.name)
        is_clean = "Traceback" not in cluster.operator.logs()

    started = [member for member in members if member.beats]
    print(f"\nQuotas: of {runs} runs {len(started)} started, and {len(waiting)} wait for the next month.")
    print(*(f"{count:8}  {fault}" for fault, count in faults.items()), sep="\n")
    failures = [failure for cap in caps for failure in _judge(cap, statuses[cap.name], members)]
    failures += _judge_queue(caps, statuses, members, waiting)
    failures += [
        f"A run spent under a suspended quota: {one.name}." for one in members if one.has_spent_while_suspended
    ]
    failures += [f"This fault never fired: {fault}." for fault in _FAULTS if not faults[fault]]
    failures += ["No money came back for another run."] * (len(started) <= fitting)
    return failures + ["An operator logged a traceback."] * (not is_clean)


def spender(stage: Stage, pause: float) -> Object:
    """A spec whose agent makes as many model calls as its input says."""
    provider = stage.servers.providers.entries()[0]
    script = str(Path(__file__).with_name("quota_agent.py"))
    command = ["python", "-S", "-I", script, f"{stage.records}/$(CURFEW_RUN)", "$(CURFEW_INPUT)", str(pause)]
    return {
        "budget": {"timeout": "2h", "gracePeriod": "2s", "costUSD": BUDGET},
        "modelProviders": [provider | {"prices": [flat_price(USD_PER_MILLION_TOKENS)]}],
        "template": {
            "spec": {"containers": [{"name": "agent", "image": stage.cluster.agent_image, "command": command}]}
        },
    }


def witnessed(stage: Stage, run: str) -> tuple[list[float], Decimal]:
    """When such an agent was alive, and its bill."""
    record = stage.records / run
    tokens = sum(visit.tokens for visit in stage.servers.visits if visit.call.startswith(f"{run}."))
    beats = list(map(float, record.read_text().split())) if record.exists() else []
    return beats, Decimal(tokens) * USD_PER_MILLION_TOKENS / 10**6


def _arrive(stage: Stage, caps: list[Cap], members: list[Member]) -> None:
    for cap in caps:
        spec = {"maxRunning": cap.running, "limits": [{"period": "Month", "costUSD": cap.dollars}]}
        team = {"matchLabels": {cap.name: "yes"}}
        stage.namespace.apply(cluster_quota(**spec) if cap.name == "all" else quota(cap.name, selector=team, **spec))
    labels = {one.teams: dict.fromkeys(one.teams, "yes") for one in members}
    for teams, own in labels.items():
        stage.namespace.apply(template_of({"spec": spender(stage, pause=0.3)}, teams, own))
    for one in members:
        stage.namespace.create("agentruns", run_from(one.teams, one.name, labels[one.teams], input=str(one.calls)))


def _disturb(stage: Stage, dice: random.Random, caps: list[Cap], members: list[Member]) -> Counter[str]:
    """Until nothing runs or starts. Runs are cut only at first, so that most money is spent and not assumed."""
    by_name, faults, give_up = {member.name: member for member in members}, Counter[str](), time.monotonic() + _PATIENCE
    agenda = list(_FAULTS)

    def is_quiet() -> bool:
        return not any(status["running"] for status in _statuses(stage, caps).values())

    stage.wait(lambda: _runs(stage, "Running"), _PATIENCE)
    while time.monotonic() < give_up:
        if is_quiet():
            stage.cluster.operator.wait_ready()
            if not stage.wait(lambda: not is_quiet(), 8):
                break
        fault = agenda.pop(0) if agenda else dice.choice([_KILL, _KILL, _RELABEL, _DELETE_QUEUED])
        faults[fault] += _FAULTS[fault](stage, dice, by_name)
        stage.sleep(dice.uniform(0.2, 1) if agenda else dice.uniform(2, 6))
    return faults


def kill_an_operator(stage: Stage, dice: random.Random, *_: object) -> bool:
    """Its pod goes too, so that the next one comes with no back-off."""
    operator = stage.cluster.operator
    stage.wait(lambda: len(live_operators(stage)) == 2, 60)
    pod = dice.choice(live_operators(stage))
    stage.cluster.kill_container(pod, "operator")
    stage.insist(lambda: operator.namespace.delete("pods", pod["metadata"]["name"], gracePeriodSeconds=1))
    return True


def live_operators(stage: Stage) -> list[Object]:
    pods = stage.insist(stage.cluster.operator.pods)
    return [pod for pod in pods if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]]


def _to_a_run(phase: str, act: Callable[[Stage, Object], object], *, cuts: bool = True) -> Callable[..., bool]:
    def fault(stage: Stage, dice: random.Random, members: dict[str, Member]) -> bool:
        found: list[Object] = []

        def look() -> list[Object]:
            found.extend(run for run in _runs(stage, phase) if "quotas" in run["status"])
            return found

        if stage.wait(look, 15):
            run = dice.choice(found)
            members[run["metadata"]["name"]].is_cut |= cuts
            stage.insist(lambda: act(stage, run))
        return bool(found)

    return fault


def _suspend(stage: Stage, dice: random.Random, members: dict[str, Member]) -> bool:
    """The cluster's quota, over an operator's death. It counts from when every status has said so."""

    def order(suspend: bool) -> None:
        patch = json.dumps({"spec": {"suspend": suspend}})
        stage.namespace.kubectl("patch", "clusteragentrunquota", "all", "--type=merge", "--patch", patch)

    def is_in_force() -> bool:
        statuses = [run["status"] for phase in ("Pending", "Running") for run in _runs(stage, phase)]
        told = [status for status in statuses if status.get("message", "").endswith("is suspended")]
        return bool(told) and all(status in told for status in statuses if "podName" in status)

    order(True)
    if has_fired := stage.wait(is_in_force, 120):
        stage.sleep(1)  # for calls that were already on their way
        before = len(stage.servers.visits)
        kill_an_operator(stage, dice)
        stage.cluster.operator.wait_ready()
        stage.sleep(dice.uniform(2, 4))
        for visit in stage.servers.visits[before:]:
            members[visit.call.partition(".")[0]].has_spent_while_suspended = True
    order(False)
    return has_fired


def _delete(stage: Stage, run: Object) -> None:
    stage.namespace.delete("agentruns", run["metadata"]["name"])


def _delete_pod(stage: Stage, run: Object) -> None:
    stage.namespace.delete("pods", run["status"]["podName"])


def _relabel(stage: Stage, run: Object) -> None:
    stage.namespace.patch("agentruns", run["metadata"]["name"], {"metadata": {"labels": None}})


_KILL, _RELABEL, _DELETE_QUEUED = "kill one of two operators", "relabel a queued run", "delete a queued run"
_FAULTS: dict[str, Callable[..., bool]] = {
    "suspend a quota, and kill an operator": _suspend,
    "delete a live run": _to_a_run("Running", _delete),
    _KILL: kill_an_operator,
    "relabel a live run": _to_a_run("Running", _relabel, cuts=False),
    "delete a live run's pod": _to_a_run("Running", _delete_pod),
    _RELABEL: _to_a_run("Pending", _relabel, cuts=False),
    _DELETE_QUEUED: _to_a_run("Pending", _delete),
    outages.RESTART_API: lambda stage, dice, _: outages.restart_api(stage, dice) or True,
}


def _runs(stage: Stage, phase: str) -> list[Object]:
    return stage.insist(lambda: stage.namespace.list("agentruns", fieldSelector=f"status.phase={phase}"))


def _statuses(stage: Stage, caps: list[Cap]) -> dict[str, Object]:
    def read(cap: Cap) -> Object:
        if cap.name == "all":
            return json.loads(stage.cluster.request("GET", api.path("clusteragentrunquotas", cap.name)))
        return stage.namespace.get("agentrunquotas", cap.name)

    return {cap.name: stage.insist(lambda cap=cap: read(cap))["status"] for cap in caps}


def _spent(status: Object) -> Decimal:
    return Decimal(str(status["limits"][0]["spent"]["costUSD"]))


def _judge(cap: Cap, status: Object, members: list[Member]) -> Iterator[str]:
    """By the provider's bill and the agents' own records."""
    own = [member for member in members if member.is_under(cap)]
    bill, spent = sum(member.bill for member in own), _spent(status)
    lives = sorted(edge for one in own if one.beats for edge in ((one.beats[0], 1), (one.beats[-1] + 1e-6, -1)))
    most = max(accumulate(step for _, step in lives), default=0)
    print(f"{cap.name:>8}  billed ${bill}, counted ${spent}, of ${cap.dollars}; {most} at once, of {cap.running}")
    if bill > cap.dollars:
        yield f"{OVERSPENT}: {cap.name}."
    if most > cap.running:
        yield f"{OVERCROWDED}: {cap.name}."
    if not bill <= spent <= sum(BUDGET if member.is_cut else member.bill for member in own):
        yield f"{MISCOUNTED}: {cap.name}."
    if status["running"] or status["limits"][0]["held"]["costUSD"]:
        yield f"The quota {cap.name} still holds room for runs that have ended."


def _judge_queue(
    caps: list[Cap], statuses: dict[str, Object], members: list[Member], waiting: set[str]
) -> Iterator[str]:
    for teams in sorted({member.teams for member in members}):
        line = [member for member in members if member.teams == teams and not member.is_cut]
        theirs = [cap for cap in caps if cap.name == "all" or cap.name in teams]
        by_start = sorted((member for member in line if member.beats), key=lambda member: member.beats[0])
        # Runs that are admitted together may start in any order.
        slack = min(cap.running for cap in theirs)
        is_in_order = all(line.index(member) < place + slack for place, member in enumerate(by_start))
        if not is_in_order or not all(member.beats for member in line[: len(by_start)]):
            yield f"{OUT_OF_ORDER}: {teams}."
        rest = {member.name for member in line if not member.beats}
        if rest - waiting:
            yield f"Runs of {teams} neither started nor wait."
        if rest and all(_spent(statuses[cap.name]) + BUDGET <= cap.dollars for cap in theirs):
            yield f"Runs of {teams} wait, though they fit."


if __name__ == "__main__":
    sys.exit("\n".join(check_quotas(*map(int, sys.argv[1:]))) or None)
