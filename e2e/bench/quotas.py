"""The operator's figures again, with every run under one of 100 quotas, and what a long queue and a suspension cost.

To try it at a tenth of the size: python -m e2e.bench.quotas 0.1
To leave out the thousands of live runs, which take most of its time: python -m e2e.bench.quotas --short
"""

import argparse
import asyncio
import statistics
from decimal import Decimal

from curfew.api.wire.base import encode
from curfew.api.wire.state import Totals
from curfew.kube import QUOTAS, RUNS
from e2e import clusters
from e2e.bench.cluster import on_a_hollow_node
from e2e.bench.fleet import SPEC, STOP, Fleet
from e2e.bench.table import Row, markdown
from tests.support.teams import quota

TEAMS = 100
LIMITS = [{"period": "Day", "costUSD": 100_000}, {"period": "Month", "costUSD": 1_000_000}]
SAMPLES = 15


def measure(scale: float = 1, *, is_short: bool = False) -> list[Row]:
    async def under_quotas(fleet: Fleet) -> list[Row]:
        for team in range(TEAMS):
            await _add_quota(fleet, f"team-{team}", limits=LIMITS)
        await fleet.rest()
        fleet.labels_for = lambda name: {"team": f"team-{int(name.rpartition('-')[2]) % TEAMS}"}
        rows = await fleet.bursts(round(200 * scale))
        if not is_short:
            rows += await fleet.live(round(500 * scale), round(5000 * scale))
            status = (await fleet.kube.get(QUOTAS, fleet.namespace.name, "team-0"))["status"]
            size = f"{len(encode(status)) / 1024:.1f} KiB"
            rows.append(Row(f"The status of a quota with {status['running']} running", size))
        rows.append(await _suspension(fleet, round(200 * scale)))
        return [*rows, await _admission(fleet, 2 * SAMPLES, max(round(2000 * scale), 4 * SAMPLES))]

    with clusters.up("local") as cluster:
        return on_a_hollow_node(cluster, under_quotas)


async def _suspension(fleet: Fleet, roots: int) -> Row:
    """From before the quota is patched until the node has seen the hold on the last pod. Each run has one child."""
    await _add_quota(fleet, "braked", limits=LIMITS)
    fleet.labels_for = lambda _: {"team": "braked"}
    names = [f"root-{number}" for number in range(roots)]
    await fleet.timed("running", map(fleet.create_run, names))
    children = (fleet.create_run(f"child-of-{name}", parentRef={"name": name}, budget=_budget(1)) for name in names)
    await fleet.timed("running", children)
    await fleet.rest()
    seconds = await fleet.timed("held", [fleet.patch(QUOTAS, "braked", {"spec": {"suspend": True}})], 2 * roots)
    await fleet.rest()
    return Row(f"Suspending {roots} live runs with a child each", f"{seconds:.1f} s", "2 s", seconds <= 2)


async def _admission(fleet: Fleet, few: int, many: int) -> Row:
    medians = [await _median_admission(fleet, queued) for queued in (few, many)]
    measured = f"{medians[0]:.0f} ms with {few} queued; {medians[1]:.0f} ms with {many:,}"
    what = "From a stop until the next run may start, behind blocked runs"
    return Row(what, measured, "no slower", medians[1] <= 1.5 * medians[0])


async def _median_admission(fleet: Fleet, queued: int) -> float:
    """From before the one live run is stopped until the next run's pod may be scheduled, in milliseconds.

    The older half of the queue needs more than the month has left, and no two of those have the same budget.
    """
    team = f"narrow-{queued}"
    await _add_quota(fleet, team, maxRunning=1, limits=[{"period": "Month", "costUSD": 10}])
    fleet.labels_for = lambda _: {"team": team}
    await fleet.timed("running", [fleet.create_run(f"{team}-spender", budget=_budget(6))])
    [*_, spender] = fleet.node.gateways.values()
    spender.say(usage=Totals(cost_usd=Decimal(6)))
    await fleet.timed("end", [fleet.patch(RUNS, f"{team}-spender", STOP)])
    names = [f"{team}-{number:05}" for number in range(queued + 1)]
    for number, name in enumerate(names):
        await fleet.create_run(name, budget=_budget(5 + number / 1000 if number < queued // 2 else 1))
    await fleet.rest()
    times = []
    for name in names[queued // 2 :][:SAMPLES]:
        times.append(await fleet.timed("ready", [fleet.patch(RUNS, name, STOP)]))
        await asyncio.sleep(0.5)
    return 1000 * statistics.median(times)


def _budget(dollars: float) -> dict[str, object]:
    return SPEC["budget"] | {"toolCalls": 10, "costUSD": round(dollars, 3)}


async def _add_quota(fleet: Fleet, team: str, **spec: object) -> None:
    await fleet.kube.create(QUOTAS, fleet.namespace.name, quota(team, selector={"matchLabels": {"team": team}}, **spec))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("scale", nargs="?", type=float, default=1)
    parser.add_argument("--short", action="store_true")
    arguments = parser.parse_args()
    print(markdown(measure(arguments.scale, is_short=arguments.short)))
