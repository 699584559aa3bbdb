import asyncio
from types import SimpleNamespace

import pytest

from curfew.gateway import tokens
from curfew.gateway.faults import Fault
from curfew.gateway.tokens import NoToken, Renewed


class Service:
    def __init__(self):
        self.now, self.asked, self.is_down, self.hangs = 0.0, 0, False, False

    def monotonic(self):
        self.now += 0.001
        return self.now

    async def fetch(self):
        self.asked += 1
        await asyncio.sleep(3600 if self.hangs else 0)
        if self.is_down:
            raise Fault("it is down")
        return f"token-{self.asked}", 1000


@pytest.fixture
def service(monkeypatch):
    made = Service()
    monkeypatch.setattr(tokens, "time", SimpleNamespace(monotonic=made.monotonic))
    return made


async def test_a_token_that_is_still_good_bridges_an_outage_and_no_longer(service):
    token = Renewed("the service", service.fetch)
    assert await token.get() == "token-1"
    service.is_down, service.now = True, 810
    assert [await token.get() for _ in range(3)] == ["token-1"] * 3 and service.asked == 2

    service.now = 960
    with pytest.raises(NoToken, match="it is down"):
        await token.get()
    service.is_down = False
    assert await token.get() == "token-4"


async def test_calls_that_wait_for_a_silent_service_fail_together(service, monkeypatch):
    monkeypatch.setattr(tokens, "_FETCH_TIMEOUT", 0.05)
    token, service.hangs = Renewed("the service", service.fetch), True
    faults = await asyncio.gather(*(token.get() for _ in range(20)), return_exceptions=True)
    assert {str(fault) for fault in faults} == {"the service did not answer within 0.05s"} and service.asked == 1


async def test_a_slow_renewal_holds_up_one_call_and_its_cancellation_none(service):
    token = Renewed("the service", service.fetch)
    await token.get()
    service.hangs, service.now = True, 810
    renewing = asyncio.create_task(token.get())
    await asyncio.sleep(0)
    assert await token.get() == "token-1"

    renewing.cancel()
    await asyncio.wait([renewing])
    service.hangs = False
    assert await token.get() == "token-3"
