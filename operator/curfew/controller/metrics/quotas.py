"""Quotas as Prometheus gauges. They repeat each quota's status, so a restart changes none."""

from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from curfew.rules.quotas.count import Quota

# As the namespace of a ClusterAgentRunQuota. Prometheus would fill an empty label with the operator's.
CLUSTER = "(cluster)"


class QuotaGauges(Collector):
    def __init__(self, quotas: Callable[[], list[Quota]]) -> None:
        self._quotas = quotas

    def collect(self) -> Iterator[GaugeMetricFamily]:
        def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"curfew_quota_{name}", text, labels=("namespace", "quota", *labels))

        limit = gauge("limit", "The most that a period's runs may spend.", "period", "budget")
        spent = gauge("spent", "What the period's runs that have ended spent.", "period", "budget")
        held = gauge("held", "The budgets of the period's runs that have not ended.", "period", "budget")
        assumed = gauge("assumed", "The part of what is spent that no gateway reported.", "period", "budget")
        suspended = gauge("suspended", "1 while it holds its runs.")
        running, most_running = gauge("running", "Admitted runs."), gauge("max_running", "The most runs at once.")
        queued, invalid = gauge("queued", "Runs that wait."), gauge("invalid", "1 where the spec has a mistake.")
        for quota in self._quotas():
            names, status = (quota.id.namespace or CLUSTER, quota.id.name), quota.status
            running.add_metric(names, status.running)
            queued.add_metric(names, status.queued)
            invalid.add_metric(names, bool(quota.problem))
            suspended.add_metric(names, quota.spec.suspend)
            if quota.spec.max_running is not None:
                most_running.add_metric(names, quota.spec.max_running)
            counts = status.counts
            for period, dimension, most in quota.spec.caps():
                labels = (*names, period.value, dimension.name)
                limit.add_metric(labels, float(most))
                if count := counts.get(period):
                    spent.add_metric(labels, float(dimension.of(count.spent)))
                    held.add_metric(labels, float(dimension.of(count.held)))
                    assumed.add_metric(labels, float(dimension.of(count.assumed)))
        yield from (limit, spent, held, assumed, running, most_running, queued, invalid, suspended)
