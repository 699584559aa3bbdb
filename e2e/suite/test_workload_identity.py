"""Runs with no stored key. The mock token services have the real API server check each token and its audience."""

import asyncio
import json

import pytest

from curfew.api.labels import GATEWAY_CONTAINER
from e2e.clusters.workloads import Run, ending
from tests.support.model_agent import PATHS, request_body
from tests.support.provider import MockProvider
from tests.support.provider.token_services import ROLE, TokenServices

pytestmark = pytest.mark.local

ENDPOINTS = ("converse", "gemini", "vertex", "azure", "messages")
AGENT = f"""
host = os.environ["CURFEW_MODEL_BEDROCK_URL"].split("/")[2]
for path, body in {[(PATHS[one][0], request_body(one)) for one in ENDPOINTS]!r} * 2:
    connection = HTTPConnection(host)
    connection.request("POST", "/models/" + path, json.dumps(body))
    answer = connection.getresponse()
    log("model", status=answer.status, text=answer.read().decode())
"""


def subject_of(cluster, token, audience):
    review = {"spec": {"token": token, "audiences": [audience] if audience else []}}
    status = json.loads(cluster.request("POST", "/apis/authentication.k8s.io/v1/tokenreviews", review))["status"]
    return status["user"]["username"] if status.get("authenticated") else None


@pytest.fixture
async def mock():
    async with MockProvider() as provider:
        yield provider


@pytest.fixture
async def services(cluster, namespace, mock):
    namespace.create("serviceaccounts", {"metadata": {"name": "agents"}})

    def verify(token, audience):
        return asyncio.to_thread(subject_of, cluster, token, audience)

    async with TokenServices(mock, verify, f"system:serviceaccount:{namespace.name}:agents") as running:
        yield running


async def finished(namespace, providers, account="agents", **spec):
    spec |= {"modelProviders": providers, "budget": {"timeout": "10m", "costUSD": 5}}
    run = Run(namespace, "run").create(AGENT, pod={"serviceAccountName": account}, **spec)
    return run, await asyncio.to_thread(run.finished)


@pytest.mark.parametrize("pod_identity", [False, True])
async def test_each_cloud_takes_the_gateways_token_and_no_other_container_has_one(
    cluster, namespace, services, mock, pod_identity
):
    # Each credential has expired by the next call.
    services.life, services.leeway = 0, 3600

    run, status = await finished(namespace, services.entries(pod_identity=pod_identity))

    assert ending(status) == ("Succeeded", "Completed") and "warnings" not in status
    assert [event["status"] for event in run.agent_events(event="model")] == [200] * 10
    assert len(services.accepted) == 10
    assert status["usage"]["costUSD"] == pytest.approx(float(mock.cost_usd)) and mock.cost_usd
    assert not [token for token in services.accepted if subject_of(cluster, token, None)]

    # As the API server has it, after its own admission.
    pod = run.pod()["spec"]
    with_tokens = {volume["name"] for volume in pod["volumes"] if "serviceAccountToken" in json.dumps(volume)}
    mounts = [
        (one["name"], mount["name"])
        for one in pod["initContainers"] + pod["containers"]
        for mount in one.get("volumeMounts", ())
    ]
    assert [container for container, volume in mounts if volume in with_tokens] == [GATEWAY_CONTAINER]
    shown = json.dumps([status, run.agent_events()]) + namespace.logs(run.pod_name, GATEWAY_CONTAINER)
    assert not [secret for secret in (*services.accepted, *mock.issued) if secret in shown]


async def test_an_account_that_the_clouds_do_not_trust_costs_nothing_and_is_told_why(namespace, services, mock):
    run, status = await finished(namespace, services.entries(), account="default")

    assert [event["status"] for event in run.agent_events(event="model")] == [502] * 10
    assert not mock.received and not status["usage"].get("costUSD")
    words = ("InvalidIdentityToken", "invalid_grant", "invalid_grant", "AADSTS700212", "No federation rule")
    for word, warning in zip(words, status["warnings"], strict=True):
        assert warning["reason"] == "CredentialRefused" and word in warning["message"]


async def test_a_wrong_role_shows_in_the_status(namespace, services):
    _, status = await finished(namespace, services.entries(aws={"roleARN": f"{ROLE}-of-others"}))

    [warning] = status["warnings"]
    assert "AccessDenied: Not authorized to perform sts:AssumeRoleWithWebIdentity" in warning["message"]
