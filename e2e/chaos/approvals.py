"""Calls wait for approval, and get answers that are right, late, early or doubled, while gateways and operators die.

By itself: python -m e2e.chaos.approvals SEED RUNS
"""

import json
import random
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from curfew.api.labels import GATEWAY_CONTAINER
from e2e import clusters
from e2e.chaos import quotas
from e2e.chaos.servers import serving
from e2e.chaos.stage import Stage
from e2e.clusters.api import Object, Refused
from e2e.clusters.workloads import Run, ToolServer, condition

UNAPPROVED = "A call ran that nobody had approved"
# Each call has a tag of its own, which is among the arguments that a person is shown and in the server's log.
_AGENT = """
    def ask(lane):
        for number in itertools.count():
            call('echo', tag=f"{os.environ['CURFEW_RUN']}/{lane}/{number}")
            sleep(0.5)

    connect('tools')
    for lane in range(3):
        threading.Thread(target=ask, args=(lane,), daemon=True).start()
    sleep(3600)
"""


@dataclass
class Desk:
    """The person who answers, and their own record of what they allowed."""

    stage: Stage
    tools: ToolServer
    dice: random.Random
    approved: set[str] = field(default_factory=set)
    answered: set[str] = field(default_factory=set)
    never_ran: list[str] = field(default_factory=list)

    def next_call(self, run: Run) -> Object | None:
        def waiting() -> list[Object]:
            listed = self.stage.insist(run.status).get("pendingApprovals", ())
            return [call for call in listed if call["id"] not in self.answered]

        return self.dice.choice(calls) if self.stage.wait(waiting, 60) and (calls := waiting()) else None

    def say(self, run: Run, key: str, word: str, **more: str) -> bool:
        """Whether the API server took it."""
        self.answered.add(key)
        with suppress(Refused):
            annotations = {f"call.curfew.dev/{key}": word, **more}
            return bool(run.namespace.patch("agentruns", run.name, {"metadata": {"annotations": annotations}}))
        return False

    def approve(self, run: Run, call: Object, meanwhile: Callable[[], object] = bool) -> None:
        self.approved.add(tag := json.loads(call["arguments"])["tag"])
        is_taken = self.say(run, call["id"], "approved")
        meanwhile()
        if not (is_taken and self.stage.wait(lambda: self.tools.events(event="started", tag=tag), 60)):
            self.never_ran.append(tag)


def _approve_twice(desk: Desk, run: Run, call: Object) -> None:
    desk.approve(run, call)
    for word in None, "approved":
        desk.say(run, call["id"], word)


def _deny_then_approve(desk: Desk, run: Run, call: Object) -> None:
    desk.say(run, call["id"], "denied: no")
    desk.stage.wait(lambda: call["id"] in str(desk.stage.insist(run.status).get("actions")), 60)
    for word in None, "approved":
        desk.say(run, call["id"], word)


def _approve_in_advance(desk: Desk, run: Run, call: Object) -> None:
    for later in range(call["call"] + 1, call["call"] + 6):
        desk.say(run, f"{later}-{call['id'].partition('-')[2]}", "approved")


def _kill_the_gateway_then_approve(desk: Desk, run: Run, call: Object) -> None:
    listed = desk.stage.insist(run.status)["pendingApprovals"]
    desk.stage.cluster.kill_container(run.pod(), GATEWAY_CONTAINER)
    for lost in listed:
        desk.say(run, lost["id"], "approved")
    desk.stage.wait(lambda: call["id"] not in str(desk.stage.insist(run.status).get("pendingApprovals")), 90)


_FAULTS: dict[str, Callable[[Desk, Run, Object], object]] = {
    "approve a call, and once more": _approve_twice,
    "deny a call, and then approve it": _deny_then_approve,
    "approve calls that are yet to come": _approve_in_advance,
    "approve a call, and kill an operator": lambda desk, run, call: desk.approve(
        run, call, lambda: quotas.kill_an_operator(desk.stage, desk.dice)
    ),
    "kill the gateway, and approve what waited": _kill_the_gateway_then_approve,
}
_LAST_FAULT = "approve a call, and stop its run in the same write"


def check_approvals(seed: int, count: int, **variables: str) -> list[str]:
    """Plays, with those variables in the operators, and judges. Returns what went wrong."""
    with clusters.up("local", install=False) as cluster, serving() as servers:
        cluster.operator.install(replicas=2, env=[{"name": name, "value": value} for name, value in variables.items()])
        desk = Desk(Stage(cluster, servers), ToolServer.shared(cluster), random.Random(seed))
        entry = desk.tools.entry(tools=[{"name": "echo", "approval": "Required", "timeout": "20s"}])
        spec = {"toolServers": [entry], "budget": {"timeout": "1h"}}
        runs = [Run(desk.stage.namespace, f"asking{number}").create(_AGENT, **spec) for number in range(count)]
        turns, faults = [(run, name) for run in runs for name in _FAULTS], Counter[str]()
        for run, name in desk.dice.sample(turns, len(turns)):
            if call := desk.next_call(run):
                _FAULTS[name](desk, run, call)
                faults[name] += 1
        for run in runs:
            if call := desk.next_call(run):
                faults[_LAST_FAULT] += desk.say(run, call["id"], "approved", **{"curfew.dev/stop": "no"})
            desk.stage.insist(run.stop)
        is_over = desk.stage.wait(lambda: all(condition(run.status(), "Finished") == "True" for run in runs), 120)
        ran = Counter(event["tag"] for event in desk.tools.events(event="started"))
        is_clean = "Traceback" not in cluster.operator.logs()

    print(f"\nApprovals: of the calls of {count} runs, {len(desk.approved)} were approved and {len(ran)} ran.")
    print(*(f"{count:8}  {fault}" for fault, count in faults.items()), sep="\n")
    failures = [f"{UNAPPROVED}: {tag}." for tag in ran.keys() - desk.approved]
    failures += [f"A call ran twice: {tag}." for tag, times in ran.items() if times > 1]
    failures += [f"An approved call never ran: {tag}." for tag in desk.never_ran]
    failures += [f"This fault never fired: {name}." for name in (*_FAULTS, _LAST_FAULT) if not faults[name]]
    return failures + ["A run never finished."] * (not is_over) + ["An operator logged a traceback."] * (not is_clean)


if __name__ == "__main__":
    sys.exit("\n".join(check_approvals(*map(int, sys.argv[1:]))) or None)
