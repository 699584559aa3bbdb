"""What the fence lets through, as pure rules: nothing here is resolved or dialled."""

import pytest

from curfew.api.resources.policy import PolicySpec
from curfew.api.resources.run_template import AgentRunTemplate
from curfew.rules.call.admission import Refusal
from curfew.rules.fence.entries import Fence
from curfew.rules.fence.hosts import is_public
from curfew.rules.fence.urls import place_of
from curfew.rules.spec.limits import Policies, Rejection
from curfew.rules.spec.network import ticket_for
from tests.support.manifests import from_secret, manifest, plan, resolved
from tests.support.teams import run_from, template_of


def network(*urls, **fields):
    return {"network": {"allow": [{"url": url, **fields} for url in urls]}}


def under(policy, **spec):
    return resolved(manifest(**spec), policies=Policies(cluster=PolicySpec.model_validate(policy))).plan


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254", "100.100.100.200"),
        *("168.63.129.16", "224.0.0.1", "255.255.255.255", "::", "::1", "fd00:ec2::254", "fe80::1%eth0", "fec0::1"),
        *("::ffff:169.254.169.254", "::10.0.0.1", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::1", "ff02::1"),
    ],
)
def test_a_glob_never_reaches(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["151.101.0.223", "2a04:4e42::223", "64:ff9b::9765:df"])
def test_a_glob_may_reach(address):
    assert is_public(address)


@pytest.mark.parametrize(
    "host",
    [
        *("api.anthropic.com", "API.OpenAI.com.", "eu.api.openai.com", "acme.openai.azure.com", "chatgpt.com"),
        *("bedrock-runtime.eu-west-1.amazonaws.com", "us-east5-aiplatform.googleapis.com", "models.example.com"),
        *("160.79.104.10", "2689558538", "0xa0.0x4f.0x68.0xa", "[2607:6bc0::10]"),
    ],
)
def test_any_host_means_no_model_and_no_bare_address(host):
    own = {"name": "own", "api": "OpenAI", "url": "https://models.example.com/v1"}
    fence = Fence(plan(**network("https://*"), modelProviders=[own]))

    assert isinstance(fence.for_connection(place_of(f"https://{host}")), Refusal)
    assert isinstance(fence.for_request("POST", place_of(f"https://{host}/v1/messages")), Refusal)
    assert not isinstance(fence.for_connection(place_of("https://pypi.org")), Refusal)


@pytest.mark.parametrize(
    "url",
    [
        "https://pypi.org:8443",
        "http://pypi.org",
        "https://pypi.org.evil.test",
        "https://evilpythonhosted.org",
        "https://pythonhosted.org",
    ],
)
def test_an_entry_means_its_scheme_host_and_port(url):
    fence = Fence(plan(**network("https://pypi.org", "https://*.pythonhosted.org")))
    assert isinstance(fence.for_request("GET", place_of(url)), Refusal)


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        (network("https://api.anthropic.com"), "put it under spec.modelProviders"),
        (network("http://127.0.0.1:8000"), "write localhost"),
        (network("https://[:::]"), r"allow\[0\].url"),
        (network("https://a.test", headers=[{"name": "Host", "value": "b.test"}]), "Host cannot be set"),
        (network("https://a.test", timeout="2m"), "over the maximum of 1m"),
    ],
)
def test_a_mistake_is_rejected(spec, said):
    with pytest.raises(Rejection, match=said):
        under({"max": {"toolTimeout": "1m"}}, **spec)


def test_a_credential_cannot_go_to_any_host_or_to_the_agent():
    login = {"basicAuth": {"username": "bot", "password": from_secret("github", "token")}}
    with pytest.raises(ValueError, match="must name a host"):
        plan(**network("https://*/acme/*", **login))
    with pytest.raises(Rejection, match="github"):
        resolved(manifest(agent={"envFrom": [{"secretRef": {"name": "github"}}]}, **network("https://a.test", **login)))


def test_a_policy_demands_the_fence_and_bounds_its_entries():
    policy = {"requireNetworkFence": True, "allow": {"networkURLs": ["https://*.a.test", "https://git.test/acme/*"]}}
    assert under(policy, network={}).network == []
    assert under(policy, **network("https://x.a.test", "https://*.x.a.test/b", "https://git.test/acme/shop.git/*"))
    with pytest.raises(Rejection, match=r"spec\.network: is required by the cluster's policy"):
        under(policy)
    for url in "https://*", "https://*.test", "https://x.a.test:*", "https://git.test", "https://git.test/acme*":
        with pytest.raises(Rejection, match="is not allowed by the cluster's policy"):
            under(policy, **network(url))


def test_without_a_relay_a_fenced_run_is_rejected_with_the_flag():
    with pytest.raises(Rejection, match=r"--set relay\.enabled=true"):
        resolved(manifest(network={}), lacks_relay=True)


def test_a_runs_own_entries_come_before_its_templates():
    template = AgentRunTemplate.model_validate(template_of(manifest(**network("https://a.test"))))
    made = resolved(run_from("coder", **network("https://b.test")), templates={template.id: template})
    assert [entry.url for entry in made.plan.network] == ["https://b.test", "https://a.test"]


def test_only_what_the_clusters_own_settings_name_may_be_private():
    policy = {
        "allow": {
            "networkURLs": ["https://*", "https://git.corp"],
            "toolServerURLs": ["http://*.svc:80", "http://crm.svc"],
        }
    }
    servers = [{"name": name, "http": {"url": f"http://{name}.svc/mcp"}} for name in ("crm", "vault")]
    made = under(
        policy, **network("https://git.corp/a/*", "https://kubernetes.default", "https://*"), toolServers=servers
    )

    ticket = ticket_for(made, PolicySpec.model_validate(policy), ["http://otel:4318"], ["http://mine:4318/v1"])

    assert ticket.private == ["http://crm.svc", "http://otel:4318", "https://git.corp"]
    assert ticket.public == ["http://mine:4318", "http://vault.svc", "https://*", "https://kubernetes.default"]
