import pytest
from hypothesis import HealthCheck, settings

from tests.support.gateway import Gateway

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture
async def start_gateway(tmp_path):
    """`await start_gateway(toolServers=[...], budget={...})`: a run's spec, less its template."""
    started = []

    async def start(*, secrets=None, env=None, options=(), stdout=None, **spec):
        folder = tmp_path / f"gateway-{len(started)}"
        started.append(Gateway(folder, spec, secrets=secrets, env=env, options=options, stdout=stdout))
        return await started[-1].start()

    yield start
    for gateway in started:
        await gateway.close()
        assert "Traceback" not in gateway.log(), gateway.log()
