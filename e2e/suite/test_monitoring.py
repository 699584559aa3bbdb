"""The chart's alerts and dashboard, against a real Prometheus that scrapes the real operator."""

import json
import re
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection
from itertools import product
from urllib.parse import urlencode

import pytest
import yaml

from e2e.clusters.operator import CHART
from tests.support import programs
from tests.support.daemon import Daemon, free_port
from tests.support.teams import quota

pytestmark = pytest.mark.local

EVERYTHING = [f"--set=monitoring.{part}.enabled=true" for part in ("serviceMonitor", "alerts", "dashboard")]
GRAFANA_VARIABLES = {"$namespace": ".*", "$server": ".*", "$__rate_interval": "5m"}


def rendered(cluster, *flags):
    """The objects of the monitoring template, by kind."""
    text = cluster.helm("template", "curfew", str(CHART), "--set=image.repository=curfew", *flags)
    return {
        body["kind"]: body
        for body in (yaml.safe_load(part) for part in text.split("\n---\n") if "/monitoring.yaml" in part)
    }


class Prometheus:
    def __init__(self, folder, target, endpoint, rules):
        job = {
            "job_name": "curfew",
            "metrics_path": endpoint["path"],
            "honor_labels": endpoint["honorLabels"],
            # As the Prometheus Operator labels a target.
            "static_configs": [{"targets": [target], "labels": {"namespace": "curfew-system", "pod": "curfew-1"}}],
        }
        timing = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config = {"global": timing, "rule_files": ["rules.json"], "scrape_configs": [job]}
        (folder / "rules.json").write_text(json.dumps(rules))
        (folder / "config.json").write_text(json.dumps(config))
        self._address = f"127.0.0.1:{free_port()}"
        program = programs.fetch("prometheus=2.34") / "prometheus"
        flags = "--config.file=config.json", f"--web.listen-address={self._address}"
        self.daemon = Daemon(folder / "prometheus.log", program, *flags)

    def get(self, path, **query):
        connection = HTTPConnection(self._address)
        connection.request("GET", f"/api/v1/{path}?{urlencode(query)}")
        answer = json.load(connection.getresponse())
        assert answer["status"] == "success", (query, answer)
        return answer["data"]

    def values(self, query):
        return [float(series["value"][1]) for series in self.get("query", query=query)["result"]]

    def wait(self, query):
        def look():
            with suppress(ConnectionError, json.JSONDecodeError):  # it is still starting
                return self.values(query)

        return self.daemon.until(look, query)


def test_monitoring_is_off_by_default_and_the_service_monitor_finds_the_operator(cluster):
    assert rendered(cluster) == {}
    objects, [pod] = rendered(cluster, *EVERYTHING), cluster.operator.pods()
    service, monitor = objects["Service"], objects["ServiceMonitor"]["spec"]
    [port], [endpoint] = service["spec"]["ports"], monitor["endpoints"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert endpoint["port"] == port["name"]
    assert port["targetPort"] in [port["name"] for port in pod["spec"]["containers"][0]["ports"]]


def test_every_query_runs_on_what_the_operator_exports(cluster, tools, start, namespace, tmp_path):
    objects, [pod] = rendered(cluster, *EVERYTHING), cluster.operator.pods()
    rules, [endpoint] = objects["PrometheusRule"]["spec"], objects["ServiceMonitor"]["spec"]["endpoints"]
    prometheus = Prometheus(tmp_path, f"{pod['status']['podIP']}:8080", endpoint, rules)
    ours = f'namespace="{namespace.name}"'
    script = """
        for number in range(40):
            call('echo'); call('hang', tag=str(number)); sleep(0.1)
            if number == 20: call('hang', tag='0'); call('late', seconds=0.5)
        call('chatter')
    """
    with prometheus.daemon:
        prometheus.wait("curfew_operator_queue_depth")
        namespace.apply(quota("team", limits=[{"period": "Day", "toolCalls": 1000}]))
        limits = [{"name": name, "timeout": "100ms"} for name in ("hang", "late")]
        run = start(
            script, toolServers=[tools.entry(name="tools", tools=limits)], budget={"timeout": "10m", "toolCalls": 500}
        )
        tools.wait("started", run, tool="chatter")
        run.stop()
        usage = run.finished()["usage"]
        assert prometheus.wait(f'curfew_runs_finished_total{{{ours}, reason="StopRequested"}} > 0') == [1]
        assert sum(prometheus.values(f"curfew_call_timeouts_total{{{ours}}}")) == usage["timeouts"] >= 41
        assert prometheus.values(f"curfew_late_results_total{{{ours}}}") == [usage["lateResults"]]
        assert prometheus.values(f"curfew_unknown_side_effects_total{{{ours}}}") == [usage["unknownSideEffects"]]
        assert prometheus.values(f'curfew_call_refusals_total{{{ours}, reason="RetryBlocked"}}') == [1]
        assert prometheus.values(f'curfew_call_cancellations_total{{{ours}, reason="StopRequested"}}') == [1]
        assert prometheus.values("curfew_stop_to_cancellation_seconds_count > 0")
        prometheus.wait(f'ALERTS{{alertname="CurfewUnknownSideEffect", alertstate="firing", {ours}}}')

        assert prometheus.wait(f'curfew_quota_spent{{{ours}, budget="toolCalls"}} > 0') == [usage["toolCalls"]]

        dashboard = json.loads(objects["ConfigMap"]["data"]["curfew.json"])
        for query in dashboard_queries(dashboard):
            assert prometheus.values(query), f"finds nothing: {query}"
            assert_selectors_match(prometheus, query)
        for rule in rules["groups"][0]["rules"]:
            prometheus.values(rule["expr"])
            assert_selectors_match(prometheus, rule["expr"])


def dashboard_queries(dashboard):
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            yield re.sub(r"label_values\((\w+), (\w+)\)", r'\1{\2!=""}', variable["query"])
    for panel in dashboard["panels"]:
        for target in panel.get("targets", []):
            yield re.sub(r"\$\w+", lambda name: GRAFANA_VARIABLES[name[0]], target["expr"])


def assert_selectors_match(prometheus, query):
    """A misspelt metric or label is no error to Prometheus. It just never matches."""
    selectors = re.findall(r"\bcurfew_\w+(?:\{.*?\})?", query)
    assert selectors, query
    for selector in selectors:
        assert prometheus.values(selector), f"no such series: {selector}"


def steps(*minutes):
    """A counter over half an hour that rises by one at each of these minutes."""
    return [sum(minute <= now for minute in minutes) for now in range(30)]


CALLS = 'curfew_call_duration_seconds_count{server="s",tool="t",outcome="%s"}'
STEADY = {CALLS % "Completed": range(0, 120, 4), "curfew_stop_to_cancellation_seconds_count{}": range(30)}
STEADY['curfew_quota_limit{quota="q"}'] = [50] * 30
# For each alert a series, with a value a minute in calm and in trouble. None is no sample.
HISTORIES = {
    "CurfewUnknownSideEffect": ('curfew_unresolved_writes{namespace="n"}', [1] * 28 + [0] * 2, [None] * 25 + [1] * 5),
    "CurfewCallWaitsForApproval": ('curfew_pending_approvals{namespace="n"}', steps(25), steps(5)),
    "CurfewRunLost": ('curfew_runs_finished_total{namespace="n",reason="PodLost"}', steps(3), steps(3, 25)),
    "CurfewCallsTimingOut": (CALLS % "TimedOut", steps(20, 25), range(0, 60, 2)),
    "CurfewStopsAreSlow": ('curfew_stop_to_cancellation_seconds_bucket{le="5.0"}', range(30), [*range(28), 27, 28]),
    "CurfewRunHeld": ('curfew_runs_held{namespace="n",reason="CostExhausted"}', [1] * 5 + [0] * 25, steps(25)),
    "CurfewQuotaNearlySpent": ('curfew_quota_spent{quota="q"}', [39.9] * 30, [40] * 30),
    "CurfewQuotaQueueIsLong": ('curfew_quota_queued{quota="q"}', [9] * 24 + [0] + [9] * 5, [1] * 30),
    "CurfewQuotaInvalid": ('curfew_quota_invalid{quota="q"}', [0] * 30, [1] * 30),
    "CurfewOperatorDown": ("curfew_operator_queue_depth{}", [0] * 30, [0] * 10),
    "CurfewOperatorErrors": ("curfew_operator_errors_total{}", steps(27, 28), range(0, 90, 3)),
    "CurfewOperatorBacklog": ("curfew_operator_queue_depth{}", [0] * 28 + [500] * 2, [500] * 30),
}


def test_each_alert_finds_its_trouble_once_across_two_replicas_and_nothing_in_calm(cluster, tmp_path):
    """Prometheus scrapes a made-up half hour from a file, in which each case has its own prefix."""
    [group] = rendered(cluster, *EVERYTHING)["PrometheusRule"]["spec"]["groups"]
    start_ms = int(time.time() - 30 * 60) * 1000
    with (tmp_path / "metrics").open("w") as file:
        for alert, (name, calm, trouble) in HISTORIES.items():
            for (case, values), replica in product({"calm": calm, "trouble": trouble}.items(), "ab"):
                for series, history in (STEADY | {name: values}).items():
                    series = f"{case}_{alert}_" + series.replace("{", f'{{instance="{replica}",')
                    samples = ((value, start_ms + minute * 60_000) for minute, value in enumerate(history))
                    file.writelines(f"{series} {value} {at}\n" for value, at in samples if value is not None)
    port = free_port()
    files = Daemon(tmp_path / "files.log", sys.executable, "-m", "http.server", "--bind=127.0.0.1", port)
    prometheus = Prometheus(tmp_path, f"127.0.0.1:{port}", {"path": "/metrics", "honorLabels": True}, {"groups": []})
    with files, prometheus.daemon:
        prometheus.wait("up == 1")
        found = {
            rule["alert"]: [
                len(prometheus.values(rule["expr"].replace("curfew_", f"{case}_{rule['alert']}_curfew_")))
                for case in ("calm", "trouble")
            ]
            for rule in group["rules"]
        }
    assert found == {alert: [0, 1] for alert in HISTORIES}
