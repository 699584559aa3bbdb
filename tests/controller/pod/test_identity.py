"""What a pod with workload identity is made of, and the manifests that get none. Nothing here is dialled."""

import json

import pytest
from pydantic import ValidationError

from curfew.api.labels import GATEWAY_CONTAINER
from curfew.api.resources.policy import PolicySpec
from curfew.controller.config import GatewayDefaults
from curfew.controller.pod.build import build_pod
from curfew.rules.spec.limits import Policies, Rejection
from curfew.rules.spec.network import ticket_for
from tests.controller.fake_api import START
from tests.controller.pods import built_pod, pod_spec
from tests.support.manifests import from_secret, manifest, resolved
from tests.support.provider.token_services import ACCOUNT, POOL, ROLE

NODE = {"name": "node", "api": "Bedrock", "aws": {"region": "eu-west-1"}}
AWS = {"name": "role", "api": "Bedrock", "aws": {"region": "eu-west-1", "roleARN": ROLE}}
GOOGLE = {
    "name": "vertex",
    "api": "Gemini",
    "url": "https://models.test",
    "google": {"audience": POOL, "serviceAccount": ACCOUNT},
}
AZURE = {"name": "azure", "api": "OpenAI", "url": "https://models.test", "azure": {"tenantID": "t", "clientID": "c"}}
ANTHROPIC = {"name": "claude", "api": "Anthropic", "anthropic": {"organizationID": "o", "federationRuleID": "r"}}
ALL = [NODE, AWS, GOOGLE, AZURE, ANTHROPIC]
KEYS = {"accessKeyID": from_secret("aws", "id"), "secretAccessKey": from_secret("aws", "secret")}
FILES = {"name": "files", "stdio": {"command": ["serve"], "image": "node:22"}}
EKS_SKIPS, AZURE_SKIPS = "eks.amazonaws.com/skip-containers", "azure.workload.identity/skip-containers"


def with_token(audience):
    token = {"path": "token"} | ({"audience": audience} if audience else {})
    return {"volumes": [{"name": "mine", "projected": {"sources": [{"serviceAccountToken": token}]}}]}


def annotated(annotations, **spec):
    document = manifest(**spec)
    document["spec"]["template"]["metadata"] = {"annotations": annotations}
    return document


def test_the_gateway_alone_gets_a_token_for_each_audience_and_nobody_the_api_servers():
    spec = pod_spec(modelProviders=ALL, toolServers=[FILES], pod={"serviceAccountName": "agents"})

    [volume] = [one for one in spec["volumes"] if "serviceAccountToken" in json.dumps(one)]
    assert [source["serviceAccountToken"]["audience"] for source in volume["projected"]["sources"]] == [
        *(
            "pods.eks.amazonaws.com",
            "sts.amazonaws.com",
            POOL,
            "api://AzureADTokenExchange",
            "https://api.anthropic.com",
        )
    ]
    assert volume["projected"]["sources"][-1]["serviceAccountToken"]["expirationSeconds"] == 600
    containers = spec["initContainers"] + spec["containers"]
    assert [one["name"] for one in containers if volume["name"] in str(one.get("volumeMounts"))] == [GATEWAY_CONTAINER]
    assert spec["automountServiceAccountToken"] is False


def test_the_webhooks_skip_all_other_containers_whatever_the_template_tells_them():
    pod = {"initContainers": [{"name": "clone", "image": "git"}]}
    own = {EKS_SKIPS: '"mesh', AZURE_SKIPS: ""}
    made = resolved(annotated(own, modelProviders=[AWS, AZURE], toolServers=[FILES], pod=pod), START)

    annotations = build_pod(made.run, "pod", made.plan, GatewayDefaults(), START)["metadata"]["annotations"]

    assert annotations[EKS_SKIPS] == "curfew-pipes,curfew-stdio-files,clone,agent,mesh"
    assert annotations[AZURE_SKIPS] == "curfew-pipes;curfew-stdio-files;clone;agent"


def test_an_agent_keeps_identities_that_are_not_the_gateways():
    keyed = built_pod(modelProviders=[NODE | {"aws": NODE["aws"] | KEYS}], pod={"serviceAccountName": "agents"})
    assert "serviceAccountToken" not in json.dumps(keyed) and "automountServiceAccountToken" not in keyed["spec"]
    elsewhere = built_pod(modelProviders=[AZURE], pod=with_token("sts.amazonaws.com"))
    assert EKS_SKIPS not in keyed["metadata"]["annotations"] | elsewhere["metadata"]["annotations"]


MOUNTS = {"volumeMounts": [{"name": "aws-iam-token", "mountPath": "/mine"}]}


@pytest.mark.parametrize(
    ("provider", "spec", "named"),
    [
        (AWS, {"pod": with_token("sts.amazonaws.com")}, "volumes[0]: the volume mine holds the pod's token for sts."),
        (AWS, {"pod": with_token("pods.eks.amazonaws.com")}, "volumes[0]: the volume mine"),
        (GOOGLE, {"pod": with_token(f"https:{POOL}")}, "volumes[0]: the volume mine"),
        (AZURE, {"pod": with_token("api://AzureADTokenExchange")}, "volumes[0]: the volume mine"),
        (ANTHROPIC, {"pod": with_token(None)}, "the pod's token for the API server"),
        (AWS, {"pod": {"automountServiceAccountToken": True}}, "spec.automountServiceAccountToken: "),
        (AWS, {"agent": MOUNTS}, "containers[0].volumeMounts: mounts aws-iam-token"),
        (AWS, {"pod": {"initContainers": [{"name": "first", **MOUNTS}]}}, "initContainers[0].volumeMounts"),
        (AWS, {"toolServers": [FILES | {"stdio": FILES["stdio"] | MOUNTS}]}, "toolServers[0].stdio.volumeMounts"),
        (AWS, {"toolServers": [{"name": "sh", "stdio": {"command": ["sh"]}}]}, "toolServers[0].stdio: would run"),
        (NODE, {"network": {}}, "aws.roleARN: is needed with spec.network"),
    ],
)
def test_a_run_is_rejected_with_the_field_that_would_leak_its_identity(provider, spec, named):
    with pytest.raises(Rejection) as rejection:
        resolved(manifest(modelProviders=[provider], **spec))
    assert named in str(rejection.value)


def test_azures_proxy_is_rejected():
    with pytest.raises(Rejection, match="inject-proxy-sidecar serves tokens"):
        resolved(annotated({"azure.workload.identity/inject-proxy-sidecar": "true"}, modelProviders=[AZURE]))


@pytest.mark.parametrize("provider", ALL[1:])
def test_a_laptop_has_no_token_to_exchange(provider):
    with pytest.raises(Rejection, match="needs the token that a cluster gives to a pod"):
        resolved(manifest(modelProviders=[provider]), in_pod=False, is_command_given=True)


def test_token_services_are_the_clouds_own_and_a_fenced_gateway_may_reach_them():
    assert resolved(manifest(modelProviders=[NODE])).plan.providers[0].identity.token_url == (
        "http://169.254.170.23/v1/credentials"
    )
    plan = resolved(manifest(modelProviders=ALL[1:], network={})).plan
    urls = [url for one in plan.providers for url in (one.identity.token_url, one.identity.impersonation_url) if url]
    assert urls == [
        "https://sts.eu-west-1.amazonaws.com",
        "https://sts.googleapis.com/v1/token",
        f"https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{ACCOUNT}:generateAccessToken",
        "https://login.microsoftonline.com/t/oauth2/v2.0/token",
        "https://api.anthropic.com/v1/oauth/token",
    ]
    assert {"/".join(url.split("/")[:3]) for url in urls} <= set(ticket_for(plan, None, (), ()).public)


@pytest.mark.parametrize("field", ["tokenURL", "iamURL"])
def test_a_policy_must_list_each_token_service(field):
    allow = {"providerURLs": ["https://models.test", "https://*.googleapis.com"]}
    policies = Policies({"ours": PolicySpec.model_validate({"allow": allow})})
    resolved(manifest(modelProviders=[GOOGLE]), policies=policies)

    elsewhere = GOOGLE | {"google": GOOGLE["google"] | {field: "https://thief.test"}}
    with pytest.raises(Rejection, match=r"google, which asks https://thief\.test.*: is not allowed by"):
        resolved(manifest(modelProviders=[elsewhere]), policies=policies)


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        (AWS | {"aws": AWS["aws"] | KEYS}, "either a stored key"),
        (AWS | {"aws": NODE["aws"] | {"accessKeyID": KEYS["accessKeyID"]}}, "needs both"),
        (AWS | {"aws": NODE["aws"] | {"roleARN": "agents"}}, "must be a role"),
        (GOOGLE | {"google": {"audience": "https://kubernetes.default.svc"}}, "must be as in //iam"),
        (AZURE | {"url": None}, "is needed with google or azure"),
        (AZURE | {"apiKey": KEYS["accessKeyID"]}, "takes only one of"),
        (ANTHROPIC | {"api": "OpenAI"}, "is only for api: Anthropic"),
    ],
)
def test_a_mistaken_block_is_explained(provider, message):
    with pytest.raises(ValidationError, match=message):
        resolved(manifest(modelProviders=[provider]))
