"""Chains of runs are evicted, stopped and resumed several times at once, under a quota, while operators die.

By itself: python -m e2e.chaos.chains SEED CHAINS
"""

import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

from e2e import clusters
from e2e.chaos import quotas
from e2e.chaos.servers import serving
from e2e.chaos.stage import Stage
from e2e.clusters.api import Object
from e2e.clusters.workloads import Run, condition
from tests.support.teams import quota, run_from, template_of

SHARED = "Two agents had one workspace at once"
FORKED = "A run was resumed twice"
OVERSPENT = "A chain passed its budgets"
_ROUNDS = 3
# Slowly enough for a fault to find a run with money left.
_CALLS, _PAUSE = 100, 4


@dataclass
class Life:
    """One run, by its agent's own record and the provider's bill."""

    run: Object
    beats: list[float]
    bill: Decimal

    @property
    def new_money(self) -> Decimal:
        spec = self.run["spec"]
        return Decimal(spec.get("budget", {}).get("costUSD", 0 if "resumeFrom" in spec else quotas.BUDGET))


def check_chains(seed: int, count: int, spare_dollars: int = 1, **variables: str) -> list[str]:
    """Plays, with those variables in the operators, and judges. Returns what went wrong."""
    dice, dollars = random.Random(seed), count * quotas.BUDGET + spare_dollars
    with clusters.up("local", install=False) as cluster, serving() as servers:
        cluster.operator.install(replicas=2, env=[{"name": name, "value": value} for name, value in variables.items()])
        stage = Stage(cluster, servers)
        spec = quotas.spender(stage, _PAUSE) | {"workspace": {}, "resumeAfterDisruption": 100}
        stage.namespace.apply(template_of({"spec": spec}), quota(limits=[{"period": "Month", "costUSD": dollars}]))
        for number in range(count):
            stage.namespace.create("agentruns", run_from("coder", f"chain{number}", input=str(_CALLS)))
        faults = Counter[str]()
        for name in (name for _ in range(_ROUNDS) for name in dice.sample(sorted(_FAULTS), len(_FAULTS))):
            faults[name] += _FAULTS[name](stage, dice)
        runs = _bring_to_an_end(stage)
        lives = [Life(run, *quotas.witnessed(stage, run["metadata"]["name"])) for run in runs]
        is_clean = "Traceback" not in cluster.operator.logs()
        stage.namespace.kubectl("delete", "agentruns", "--all")
        has_leaked = not stage.wait(lambda: not stage.namespace.list("persistentvolumeclaims"), 120)

    bill, started = sum(life.bill for life in lives), [life for life in lives if life.beats]
    print(f"\nChains: {count} came to {len(started)} agents, and were billed ${bill} of the quota's ${dollars}.")
    print(*(f"{count:8}  {fault}" for fault, count in faults.items()), sep="\n")
    chains = defaultdict(list)
    for life in started:
        chains[life.run["status"]["workspace"]["claimName"]].append(life)
    failures = [failure for claim, chain in chains.items() for failure in _judge(claim, chain)]
    failures += [f"This fault never fired: {name}." for name in _FAULTS if not faults[name]]
    for is_automatic, what in (True, "by itself"), (False, "by hand"):
        sources = (life.run["spec"].get("resumeFrom") for life in started)
        if not any(source and source.get("afterDisruption", False) is is_automatic for source in sources):
            failures.append(f"No run was resumed {what}.")
    failures += ["The bill passed the quota."] * (bill > dollars) + ["A claim outlived its runs."] * has_leaked
    return failures + ["An operator logged a traceback."] * (not is_clean)


def _judge(claim: str, lives: list[Life]) -> Iterator[str]:
    lives = sorted(lives, key=lambda life: life.beats[0])
    if any(before.beats[-1] >= after.beats[0] for before, after in pairwise(lives)):
        yield f"{SHARED}: {claim}."
    resumed = Counter(life.run["spec"].get("resumeFrom", {}).get("name") for life in lives)
    if max(resumed.values()) > 1:
        yield f"{FORKED}: {claim}."
    allowed = Decimal(0)
    for life in lives:
        # New money replaces what was left.
        allowed = (life.new_money or allowed) - life.bill
        if allowed < 0 or (not life.new_money and life is not lives[0] and _given(life) > allowed + life.bill):
            yield f"{OVERSPENT}: {life.run['metadata']['name']}."
    last = lives[-1].run["status"]
    is_all_seen = all(condition(life.run["status"], "TeardownConfirmed") == "True" for life in lives)
    if is_all_seen and Decimal(str(last["chain"]["usage"]["costUSD"])) < sum(life.bill for life in lives):
        yield f"The totals of {claim} are short of its bill."


def _given(life: Life) -> Decimal:
    return Decimal(str(life.run["status"]["budget"]["costUSD"]))


def _a_working_run(stage: Stage, dice: random.Random) -> Run | None:
    def working() -> list[str]:
        return [run["metadata"]["name"] for run in _runs(stage) if _is_working(run.get("status", {}))]

    return Run(stage.namespace, dice.choice(names)) if stage.wait(working, 30) and (names := working()) else None


def _is_working(status: Object) -> bool:
    return status.get("phase") == "Running" and bool(status.get("usage", {}).get("tokens"))


def _evict(stage: Stage, dice: random.Random) -> bool:
    if run := _a_working_run(stage, dice):
        stage.insist(run.evict)
    return bool(run)


def _resume_thrice(stage: Stage, dice: random.Random) -> bool:
    if not (run := _a_working_run(stage, dice)):
        return False
    stage.insist(run.stop)
    stage.wait(lambda: condition(stage.insist(run.status), "Finished") == "True", 120)
    more = {"budget": {"costUSD": quotas.BUDGET}} if dice.random() < 0.3 else {}
    for _ in range(3):
        body = run_from("coder", f"by-hand-{dice.getrandbits(32):x}", resumeFrom={"name": run.name}, **more)
        stage.insist(lambda body=body: stage.namespace.create("agentruns", body))
    return True


def _then_kill_an_operator(fault: Callable[[Stage, random.Random], bool]) -> Callable[[Stage, random.Random], bool]:
    def both(stage: Stage, dice: random.Random) -> bool:
        stage.wait(lambda: len(quotas.live_operators(stage)) == 2, 60)
        has_fired = fault(stage, dice)
        stage.sleep(dice.uniform(0, 0.3))
        return quotas.kill_an_operator(stage, dice) and has_fired

    return both


_FAULTS: dict[str, Callable[[Stage, random.Random], bool]] = {
    "evict a run": _evict,
    "evict a run, and kill an operator": _then_kill_an_operator(_evict),
    "resume a run three times at once": _resume_thrice,
    "resume a run three times at once, and kill an operator": _then_kill_an_operator(_resume_thrice),
}


def _runs(stage: Stage) -> list[Object]:
    return stage.insist(lambda: stage.namespace.list("agentruns"))


def _bring_to_an_end(stage: Stage) -> list[Object]:
    def is_over(run: Object) -> bool:
        status = run.get("status", {})
        return condition(status, "Finished") == "True" and "uid" in status.get("resumedBy", {"uid": ""})

    def stop_the_rest() -> bool:
        live = [run for run in _runs(stage) if not is_over(run)]
        for run in live:
            stage.insist(Run(stage.namespace, run["metadata"]["name"]).stop)
        return not live

    stage.cluster.operator.wait_ready()
    stage.sleep(5)
    assert stage.wait(stop_the_rest, 300), "a run never finished"
    return _runs(stage)


if __name__ == "__main__":
    sys.exit("\n".join(check_chains(*map(int, sys.argv[1:]))) or None)
