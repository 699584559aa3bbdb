import asyncio
import secrets

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.model_agent import ModelAgent
from tests.support.provider.token_services import ACCOUNT, POOL, ROLE, TokenServices

# One for each of `TokenServices.entries`.
ENDPOINTS = ("converse", "gemini", "vertex", "azure", "messages")


async def verify(token, audience):
    subject, said, _ = token.split("|")
    return subject if said == audience else None


def project_tokens(gateway, audience=None):
    """As the kubelet does, at first and at each rotation."""
    tokens = set()
    for provider in gateway.plan.providers:
        token = f"system:serviceaccount:default:agents|{audience or provider.identity.audience}|{secrets.token_hex()}"
        gateway.set_secret(f"{provider.token_file.name}/{provider.token_file.key}", token)
        tokens.add(token)
    return tokens


@pytest.fixture
async def services(mock):
    async with TokenServices(mock, verify) as running:
        yield running


@pytest.fixture
async def keyless(services, start_gateway):
    agents = []

    async def start(env=None, **changes):
        spec = {"modelProviders": services.entries(**changes), "budget": {"costUSD": 5}}
        gateway = await start_gateway(**spec, env=env or {"NO_PROXY": "*", "no_proxy": "*"}, in_pod=True)
        agents.append(ModelAgent(gateway))
        return gateway, agents[-1]

    yield start
    for agent in agents:
        await agent.session.close()


async def ask_all(agent, **options):
    return [await agent.ask(endpoint, **options) for endpoint in ENDPOINTS]


def statuses(answers):
    return [answer.status for answer in answers]


def booked(gateway):
    return sum(line.get("costUSD", 0) for line in gateway.ledger(event="call.ended"))


async def warnings(gateway):
    return [(one["reason"], one["message"]) for one in (await gateway.state()).get("warnings", [])]


@pytest.mark.parametrize("pod_identity", [False, True])
async def test_each_cloud_is_called_with_one_exchange_and_no_token_is_shown(keyless, services, mock, pod_identity):
    gateway, agent = await keyless(pod_identity=pod_identity)
    tokens = project_tokens(gateway)

    beta = {"Anthropic-Beta": "the-agents-own"}
    rounds = await asyncio.gather(*(ask_all(agent, headers=beta) for _ in range(3)))

    assert [statuses(answers) for answers in rounds] == [[200] * 5] * 3
    assert sorted(services.accepted) == sorted(tokens)
    by_dialect = {seen.path: seen.headers for seen in mock.requests}
    assert by_dialect["/v1/messages"]["Anthropic-Beta"] == "the-agents-own,oauth-2025-04-20"
    vertex = next(headers for path, headers in by_dialect.items() if "rawPredict" in path)
    assert mock.issued[vertex["Authorization"].removeprefix("Bearer ")].account == ACCOUNT
    sessions = [fields["RoleSessionName"] for _, fields in services.asked if fields.get("RoleArn") == ROLE]
    assert sessions == ([] if pod_identity else ["default.test"])

    # The provider then quotes each credential as the wrong one.
    issued = dict(mock.issued)
    mock.issued.clear()
    refusals = await ask_all(agent)
    assert statuses(refusals) == [401] * 5 and all("[redacted]" in answer.text for answer in refusals)
    assert statuses(await ask_all(agent)) == [200] * 5

    told = await warnings(gateway)
    assert (
        "CredentialRefused",
        "the provider azure refuses the run's identity: Incorrect API key provided: [redacted]",
    ) in told
    assert len(told) == 5
    await gateway.terminate()
    assert booked(gateway) == pytest.approx(float(mock.cost_usd)) and mock.cost_usd
    shown = gateway.everything_written() + "".join(answer.text for answer in refusals)
    assert not [secret for secret in (*tokens, *issued) if secret in shown]


async def test_credentials_are_renewed_with_the_pods_newest_token(keyless, services, mock):
    gateway, agent = await keyless()
    project_tokens(gateway)
    # The provider honours them for longer, so that a slow machine fails no call.
    services.life, services.leeway = 0.2, 3600
    assert statuses(await ask_all(agent)) == [200] * 5

    await asyncio.sleep(services.life)
    mock.issued.clear()
    rotated = project_tokens(gateway)

    assert statuses(await ask_all(agent)) == [200] * 5
    assert set(services.accepted[5:]) == rotated and not await warnings(gateway)


async def test_an_outage_fails_calls_clearly_and_free_until_it_is_over(keyless, services, mock):
    gateway, agent = await keyless()
    project_tokens(gateway)
    services.is_down = True

    answers = [*await ask_all(agent), *await ask_all(agent, stream=True)]

    assert statuses(answers) == [502] * 10
    assert all("answered HTTP 503 (upstream connect error)" in answer.message for answer in answers)
    assert [reason for reason, _ in await warnings(gateway)] == ["TokenUnavailable"] * 5
    assert not mock.received

    services.is_down = False
    assert statuses(await ask_all(agent)) == [200] * 5
    await gateway.terminate()
    assert [line["work"] for line in gateway.ledger(event="call.ended")] == ["NotStarted"] * 10 + ["Completed"] * 5
    assert booked(gateway) == pytest.approx(float(mock.cost_usd)) and mock.cost_usd


async def test_a_call_whose_time_ends_while_the_token_service_hangs_is_free(services, start_gateway, mock):
    services.answers.clear()
    entry = services.entries()[-1] | {"timeout": "200ms"}
    gateway = await start_gateway(modelProviders=[entry], budget={"costUSD": 5}, in_pod=True)
    project_tokens(gateway)

    async with (agent := ModelAgent(gateway)).session:
        assert (await agent.ask("messages")).status == 504

    assert (await gateway.line())["work"] == "NotStarted" and not booked(gateway) and not mock.received


async def test_the_nodes_agent_is_asked_directly_and_other_services_through_the_proxy(keyless):
    heard = []

    async def refuse(request):
        heard.append(request.path)
        return web.Response(status=502, text="<html><body>Bad gateway</body></html>")

    async with RawTestServer(refuse) as proxy:
        env = {"http_proxy": str(proxy.make_url("")), "no_proxy": "other.test"}
        gateway, agent = await keyless(env, pod_identity=True)
        project_tokens(gateway)
        assert (await agent.ask("converse")).status == 200
        assert (await agent.ask("gemini")).message.count("of the provider gemini answered HTTP 502.") == 1
    assert heard == ["/v1/token"]


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b'{"access_token": "", "Token": 1}\xff'])
async def test_an_answer_with_no_credential_fails_the_call(keyless, mock, body):
    async def answer(request):
        return web.Response(body=body)

    async with RawTestServer(answer) as service:
        elsewhere = {"tokenURL": str(service.make_url("/"))}
        gateway, agent = await keyless(aws=elsewhere, google=elsewhere, azure=elsewhere)
        project_tokens(gateway)
        for endpoint in ENDPOINTS[:4]:
            assert "answered HTTP 200, but with no credential" in (await agent.ask(endpoint)).message
    assert not mock.received


async def test_a_wrong_role_is_told_once_in_the_clouds_own_words(keyless, mock):
    wrong = {"aws": {"roleARN": f"{ROLE}s"}, "azure": {"clientID": "x"}, "anthropic": {"federationRuleID": "x"}}
    gateway, agent = await keyless(**wrong, google={"serviceAccount": "other@ours.test"})
    project_tokens(gateway)

    assert statuses([*await ask_all(agent), *await ask_all(agent)]) == [502] * 10

    google = "HTTP 403 (PERMISSION_DENIED: Permission 'iam.serviceAccounts.getAccessToken' denied on resource)"
    said = {
        "bedrock": "HTTP 403 (AccessDenied: Not authorized to perform sts:AssumeRoleWithWebIdentity)",
        "gemini": google,
        "vertex": google,
        "azure": "HTTP 400 (unauthorized_client: AADSTS700016: Application was not found. Trace ID: 1)",
        "anthropic": "HTTP 401 (invalid_grant: No federation rule matches the assertion)",
    }
    assert await warnings(gateway) == [
        ("CredentialRefused", f"the token endpoint of the provider {name} answered {words}")
        for name, words in said.items()
    ]
    assert not mock.received


async def test_a_wrong_audience_is_told_without_the_token(keyless):
    gateway, agent = await keyless(google={"audience": f"{POOL}-old"})
    tokens = project_tokens(gateway, audience="someone-else")

    answers = await ask_all(agent)

    told = [message for _, message in await warnings(gateway)]
    words = (
        "Incorrect token audience in [redacted]",
        "invalid_target",
        "invalid_target",
        "AADSTS700212",
        "invalid_grant",
    )
    assert all(word in message for word, message in zip(words, told, strict=True))
    await gateway.terminate()
    shown = gateway.everything_written() + "".join(answer.text for answer in answers)
    assert not [token for token in tokens if token in shown]
