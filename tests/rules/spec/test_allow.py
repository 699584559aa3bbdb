import pytest
from pydantic import ValidationError

from curfew.api.resources.policy import Allow, PolicySpec
from curfew.rules.spec.allow import url_matches
from curfew.rules.spec.limits import Policies, Rejection
from tests.support.manifests import from_secret, manifest, resolved

OPENAI = {"name": "openai", "api": "OpenAI"}
FREE = [{"model": "*", "inputUSDPerMillionTokens": 0, "outputUSDPerMillionTokens": 0}]
OAUTH = {"tokenURL": "https://login.test/token", "clientID": "me", "clientSecret": from_secret("s", "KEY")}


def planned(team, cluster=None, **spec):
    own, above = (PolicySpec.model_validate({"allow": allow}) for allow in (team, cluster))
    return resolved(manifest(**spec), policies=Policies({"team": own}, above)).plan


@pytest.mark.parametrize(
    ("pattern", "url", "matches"),
    [
        ("https://api.corp.test", "https://API.corp.test.:443/v1?x=1", True),
        ("https://api.corp.test", "https://api.corp.test.evil.test", False),
        ("https://api.corp.test", "http://api.corp.test", False),
        ("https://api.corp.test", "https://api.corp.test:8443", False),
        ("https://*.corp.test", "https://a.b.corp.test/mcp", True),
        ("https://*.corp.test", "https://evilcorp.test", False),
        ("https://*.corp.test", "https://evil.test/.corp.test", False),
        ("https://*.corp.test/*", "https://evil.test?.corp.test/", False),
        ("http://*.svc:*", "http://crm.tools.svc:8080/mcp", True),
        ("http://[::1]:80", "http://[::1]/mcp", True),
        ("https://corp.test/v1/", "https://corp.test/v1", True),
        ("https://corp.test/v1", "https://corp.test/v1x", False),
        ("https://corp.test/team/*", "https://corp.test/team/a/mcp", True),
        ("https://corp.test/team/*", "https://corp.test/team/%2E%2e/admin", False),
        ("https://corp.test/team/*", "https://corp.test/team/..;/admin", False),
        ("https://*", "stdio", False),
    ],
)
def test_a_url_is_matched_by_its_parts(pattern, url, matches):
    assert url_matches(pattern, url) is matches


@pytest.mark.parametrize("pattern", ["https://api.corp.test*", "https://*corp.test", "api.corp.test", "*"])
def test_a_pattern_that_a_look_alike_would_pass_is_refused(pattern):
    with pytest.raises(ValidationError, match="must be a URL such as"):
        Allow.model_validate({"providerURLs": [pattern]})


@pytest.mark.parametrize(
    ("allow", "spec", "field"),
    [
        ({"providerURLs": ["https://llm.corp.test"]}, {"modelProviders": [OPENAI]}, "modelProviders[0].url"),
        ({"providerURLs": []}, {"modelProviders": [OPENAI]}, "modelProviders[0].url"),
        ({"ownPrices": False}, {"modelProviders": [OPENAI | {"prices": FREE}]}, "modelProviders[0].prices"),
        (
            {"otherEndpoints": False},
            {"modelProviders": [OPENAI, OPENAI | {"name": "files", "otherEndpoints": "Pass"}]},
            "modelProviders[1].otherEndpoints",
        ),
        (
            {"toolServerURLs": ["https://*"]},
            {"toolServers": [{"name": "a", "stdio": {"command": ["x"]}}]},
            "toolServers[0].stdio",
        ),
        (
            {"toolServerURLs": ["https://crm.test", "stdio"]},
            {"toolServers": [{"name": "a", "http": {"url": "https://crm.test/mcp", "oauth": OAUTH}}]},
            "toolServers[0].http.oauth.tokenURL",
        ),
    ],
)
def test_what_any_policy_does_not_allow_is_rejected(allow, spec, field):
    for team, cluster, source in (allow, {}, "AgentRunPolicy team"), ({}, allow, "the cluster's policy"):
        with pytest.raises(Rejection) as rejection:
            planned(team, cluster, **spec)
        assert str(rejection.value).startswith(f"spec.{field}: ") and source in str(rejection.value)


def test_each_policys_models_reach_the_providers_that_pass():
    team, cluster = {"models": ["gpt-5*"], "providerURLs": ["https://api.openai.com"]}, {"models": ["*-mini"]}
    [provider] = planned(team, cluster, modelProviders=[OPENAI]).providers
    assert list(provider.allowed_models.values()) == [["gpt-5*"], ["*-mini"]]
