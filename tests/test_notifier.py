"""The sender, against a receiver on loopback."""

import asyncio
import json
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest
import trustme

from curfew.notifier import BadReceiver, Notifier, Receiver
from curfew.rules.notices.notice import Notice, Topic
from curfew.rules.notices.occasions import Changes
from tests.support.waiting import PATIENCE, until
from tests.support.webhook import KEY, TOKEN, WebhookReceiver


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("curfew.rules.notices.backlog.INTERVAL", 0.001)
    monkeypatch.setattr("curfew.rules.notices.backlog._FIRST_PAUSE", 0.01)


@pytest.fixture
def receiver():
    with WebhookReceiver() as receiver:
        yield receiver


def notice(run):
    return Notice(f"msg_{run}", Topic.ENDED, str(run), "It ended.", ["curfew timeline"], {"name": run})


@asynccontextmanager
async def posting(url, runs, **variables):
    """Yields the notifier and its warnings."""
    warnings = []
    receiver = Receiver({"CURFEW_NOTIFY_URL": url, "CURFEW_NOTIFY_KEY": KEY, **variables})
    notifier = Notifier(receiver, "curfew list", warnings.append)
    notifier.post(Changes([notice(run) for run in runs], set()))
    sending = asyncio.create_task(notifier.run())
    yield notifier, warnings
    assert not sending.done() and TOKEN not in str(warnings)
    sending.cancel()
    await asyncio.wait([sending])


async def test_a_notice_outlasts_an_outage_with_one_id_and_follows_no_redirect(receiver):
    receiver.answers = [(503, {}), (503, {"Retry-After": "soon"}), (307, {"Location": "/elsewhere"})]
    async with posting(receiver.url, ["a"]) as (notifier, warnings):
        assert await notifier.unsent_after(PATIENCE) == 0

    data = {"name": "a", "commands": ["curfew timeline"]}
    message = {"text": "It ended.\n`curfew timeline`", "id": "msg_a", "event": "run.ended_badly", "data": data}
    assert receiver.taken == [message] and receiver.tries == [(f"/{TOKEN}", "msg_a")] * 4
    assert [warning[-3:] for warning in warnings] == ["503", "307"]


async def test_a_refused_notice_is_dropped_and_a_pause_that_is_asked_for_is_kept(receiver):
    receiver.answers = [(400, {}), (429, {"Retry-After": "300"})]
    async with posting(receiver.url, ["a", "b"]) as (notifier, warnings):
        await until(lambda: len(warnings) == 2)
        assert await notifier.unsent_after(0.2) == 1
    assert "dropped" in warnings[0] and [identity for _, identity in receiver.tries] == ["msg_a", "msg_b"]


async def test_a_burst_of_a_thousand_is_folded(receiver):
    async with posting(receiver.url, range(1000)) as (notifier, _):
        assert await notifier.unsent_after(PATIENCE) == 0
    assert len(receiver.taken) == 51 and receiver.taken[-1]["data"]["counts"] == {"run.ended_badly": 950}
    assert "950 more" in receiver.taken[-1]["text"]


async def test_it_goes_through_the_proxy(receiver, monkeypatch):
    monkeypatch.setattr("os.environ", {"HTTP_PROXY": receiver.address})
    async with posting(f"http://127.0.0.2:9/{TOKEN}", ["a"]) as (notifier, _):
        assert await notifier.unsent_after(PATIENCE) == 0
    assert receiver.tries == [(f"http://127.0.0.2:9/{TOKEN}", "msg_a")]


async def test_a_private_certificate_takes_its_authority():
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with WebhookReceiver(tls) as receiver:
        async with posting(receiver.url, ["a"]) as (_, warnings):
            assert "not trusted" in (await until(lambda: warnings))[0]
        async with posting(receiver.url, ["b"], CURFEW_NOTIFY_CA=authority.cert_pem.bytes().decode()) as (notifier, _):
            assert await notifier.unsent_after(PATIENCE) == 0
    assert [message["id"] for message in receiver.taken] == ["msg_b"]


def test_google_chat_gets_only_text_and_no_key_means_no_signature():
    receiver = Receiver({"CURFEW_NOTIFY_URL": "https://chat.googleapis.com/v1/spaces/A/messages\n"})
    body, headers = receiver.request(notice("a"), datetime.now(UTC))
    assert json.loads(body).keys() == {"text"} and "webhook-signature" not in headers


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("URL", f"hooks.test/{TOKEN}", "URL for notices"),
        ("URL", f"https://hooks.test:port/{TOKEN}", "URL for notices"),
        ("KEY", "whsec_", "whsec_ and base64"),
        ("KEY", "whsec_abcde", "whsec_ and base64"),
        ("CA", "not a certificate", "caBundle"),
    ],
)
def test_a_mistaken_setting_is_named_and_not_repeated(name, value, said):
    with pytest.raises(BadReceiver, match=said) as raised:
        Receiver({"CURFEW_NOTIFY_URL": "https://hooks.test", f"CURFEW_NOTIFY_{name}": value})
    assert TOKEN not in str(raised.value)
