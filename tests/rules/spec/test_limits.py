import pytest

from curfew.api.resources.policy import PolicySpec
from curfew.api.resources.run import AgentRun
from curfew.rules.spec.limits import Policies, Rejection, resolve_limits
from tests.support.manifests import from_secret, manifest, plan

HTTP = {"url": "http://127.0.0.1/mcp"}


def resolve(spec, *namespace, cluster=None):
    document = manifest()
    document["spec"] |= {"budget": {}, **spec}
    policies = {f"p{number}": PolicySpec.model_validate(policy) for number, policy in enumerate(namespace)}
    return resolve_limits(AgentRun.model_validate(document).spec, Policies(policies, cluster and PolicySpec(**cluster)))


def test_a_timeout_comes_from_the_tool_the_server_the_namespace_the_cluster_or_the_default():
    def timeout(server, tool, *namespace, cluster=None):
        servers = [{"name": "s", "http": HTTP, **server, "tools": [{"name": "t", **tool}]}]
        limit = resolve({"budget": {"timeout": "1h"}, "toolServers": servers}, *namespace, cluster=cluster).timeouts[
            "s", "t"
        ]
        return str(limit.total), limit.total.source

    def default(value):
        return {"default": {"toolTimeout": value}}

    policies = default("5m"), default("4m")
    assert timeout({"timeout": "8m"}, {"timeout": "9m"}, *policies) == ("9m", "the manifest")
    assert timeout({"timeout": "8m"}, {}, *policies) == ("8m", "the server")
    assert timeout({}, {}, *policies, cluster=default("3m")) == ("4m", "AgentRunPolicy p1")
    assert timeout({}, {}, cluster=default("3m")) == ("3m", "the cluster's policy")
    assert timeout({}, {}) == ("1m", "the built-in default")


def test_an_absent_or_defaulted_value_is_clamped_to_the_smallest_maximum():
    namespace = {"default": {"budget": {"timeout": "2h", "wrapUp": "1h"}}, "max": {"budget": {"tokens": 900}}}
    limits = resolve({}, namespace, cluster={"max": {"budget": {"timeout": "1h", "tokens": 500}}})
    assert limits.budget.as_json() == {"timeout": "1h", "wrapUp": "30m", "gracePeriod": "10s", "tokens": 500}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            {"budget": {"costUSD": 7}},
            r"spec.budget.costUSD: \$7.00 is over the maximum of \$5.00 set by AgentRunPolicy p0",
        ),
        (
            {"toolServers": [{"name": "s", "http": HTTP, "tools": [{"name": "t", "idleTimeout": "2m"}]}]},
            r"spec.toolServers\[0\].tools\[0\].idleTimeout: 2m is over the maximum of 1m",
        ),
        ({"budget": {"wrapUp": "2h"}}, "spec.budget.wrapUp: must be shorter than 1h"),
    ],
)
def test_a_written_value_over_a_maximum_is_rejected_with_field_limit_and_policy(spec, message):
    with pytest.raises(Rejection, match=message):
        resolve(spec, {"max": {"budget": {"timeout": "1h", "costUSD": 5}, "toolIdleTimeout": "1m"}})


def test_a_run_needs_a_timeout_from_somewhere():
    with pytest.raises(Rejection, match=r"spec\.budget\.timeout: is required"):
        resolve({})


@pytest.mark.parametrize(
    "use",
    [
        {"agent": {"env": [{"name": "KEY", "valueFrom": from_secret("crm", "auth")}]}},
        {"agent": {"envFrom": [{"secretRef": {"name": "crm"}}]}},
        {"pod": {"volumes": [{"name": "v", "secret": {"secretName": "crm"}}]}},
        {"pod": {"volumes": [{"name": "v", "projected": {"sources": [{"secret": {"name": "crm"}}]}}]}},
        {"pod": {"initContainers": [{"name": "init", "envFrom": [{"secretRef": {"name": "crm"}}]}]}},
    ],
)
def test_the_template_may_not_use_the_gateways_secret(use):
    def servers(secret):
        return [{"name": "s", "http": HTTP | {"headers": [{"name": "A", "valueFrom": from_secret(secret, "auth")}]}}]

    assert plan(toolServers=servers("another"), **use)
    with pytest.raises(Rejection, match=r"spec\.template\.spec\..*the Secret crm"):
        plan(toolServers=servers("crm"), **use)


@pytest.mark.parametrize("field", ["queueTimeout", "maxTimeout", "wrapUp", "gracePeriod"])
def test_a_maximum_alone_gives_a_run_no_time(field):
    spec = {"budget": {"timeout": "10m"}}
    assert resolve(spec, {"max": {"budget": {field: "5h"}}}).budget == resolve(spec).budget


def test_a_default_for_the_wait_in_a_queue_is_cut_to_the_maximum():
    policy = {"default": {"budget": {"timeout": "1m", "queueTimeout": "2h"}}, "max": {"budget": {"queueTimeout": "1h"}}}
    assert resolve({}, policy).budget.queue_timeout == 3600


@pytest.mark.parametrize(("stricter", "laxer"), [("Stop", "Hold"), ("Stop", "Finish"), ("Finish", "Hold")])
def test_of_two_defaults_for_running_out_the_stricter_applies(stricter, laxer):
    policies = [{"default": {"budget": {"timeout": "1h", "onExhausted": one}}} for one in (stricter, laxer)]
    assert resolve({}, *policies).budget.on_exhausted == resolve({}, *policies[::-1]).budget.on_exhausted == stricter
