import pytest

from tests.support.model_agent import ModelAgent
from tests.support.provider import SECRETS, MockProvider


@pytest.fixture
async def mock():
    async with MockProvider() as providers:
        yield providers


@pytest.fixture
async def run(mock, start_gateway):
    """`gateway, agent = await run({"tokens": 1000}, timeout="1s")`. Other keywords go to each provider."""
    agents = []

    async def start(budget=None, *, env=None, clouds=False, spec=None, **entry):
        providers = (mock.cloud_entries if clouds else mock.entries)(**entry)
        spec = {"modelProviders": providers, "budget": budget or {}, **(spec or {})}
        gateway = await start_gateway(**spec, secrets=SECRETS, env=env)
        agents.append(ModelAgent(gateway))
        return gateway, agents[-1]

    yield start
    for agent in agents:
        await agent.session.close()
