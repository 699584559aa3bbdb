"""The operator's figures again, with every run under one of 100 quotas, and what a long queue costs.

To try it at a tenth of the size: python -m e2e.bench.quotas 0.1
"""

import asyncio
import statistics
import sys

from curfew.api.wire.base import encode
from curfew.kube import QUOTAS, RUNS
from e2e import clusters
from e2e.bench.cluster import on_a_hollow_node
from e2e.bench.fleet import STOP, Fleet
from e2e.bench.table import Row, markdown
from tests.support.teams import quota

TEAMS = 100
LIMITS = [{"period": "Day", "costUSD": 100_000}, {"period": "Month", "costUSD": 1_000_000}]
SAMPLES = 15


def measure(scale: float = 1) -> list[Row]:
    async def under_quotas(fleet: Fleet) -> list[Row]:
        for team in range(TEAMS):
            await _add_quota(fleet, f"team-{team}", limits=LIMITS)
        fleet.labels_for = lambda name: {"team": f"team-{int(name.rpartition('-')[2]) % TEAMS}"}
        rows = await fleet.bursts(round(200 * scale)) + await fleet.live(round(500 * scale), round(5000 * scale))
        status = (await fleet.kube.get(QUOTAS, fleet.namespace.name, "team-0"))["status"]
        size = Row(f"The status of a quota with {status['running']} running", f"{len(encode(status)) / 1024:.1f} KiB")
        return [*rows, size, await _admission(fleet, 2 * SAMPLES, max(round(2000 * scale), 4 * SAMPLES))]

    with clusters.up("local") as cluster:
        return on_a_hollow_node(cluster, under_quotas)


async def _admission(fleet: Fleet, few: int, many: int) -> Row:
    """From before the one live run is stopped until the next run's pod may be scheduled; the median counts."""
    await _add_quota(fleet, "narrow", maxRunning=1)
    fleet.labels_for = lambda _: {"team": "narrow"}
    medians, made, ended = [], 0, 0
    for queued in few, many:
        for number in range(made, made := ended + 1 + queued):
            await fleet.create_run(f"queued-{number:05}")
        await fleet.rest()
        times = []
        for _ in range(SAMPLES):
            times.append(await fleet.timed("ready", [fleet.patch(RUNS, f"queued-{ended:05}", STOP)]))
            ended += 1
            await asyncio.sleep(0.5)
        medians.append(1000 * statistics.median(times))
    measured = f"{medians[0]:.0f} ms with {few} queued; {medians[1]:.0f} ms with {many:,}"
    return Row(
        "From a stop until the next run of the queue may start", measured, "no slower", medians[1] <= 1.5 * medians[0]
    )


async def _add_quota(fleet: Fleet, team: str, **spec: object) -> None:
    await fleet.kube.create(QUOTAS, fleet.namespace.name, quota(team, selector={"matchLabels": {"team": team}}, **spec))


if __name__ == "__main__":
    print(markdown(measure(*map(float, sys.argv[1:2]))))
