"""Posts notices to one URL, as Standard Webhooks. That URL is a secret, so no error's own text is ever passed on."""

import asyncio
import json
import ssl
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus

import aiohttp
from standardwebhooks import Webhook
from standardwebhooks.webhooks import EmptyWebhookSecretError
from yarl import URL

from curfew.api.notifying import NOTIFY_CA_VARIABLE, NOTIFY_KEY_VARIABLE, NOTIFY_URL_VARIABLE
from curfew.proxies import proxy_for
from curfew.rules.notices.backlog import Backlog
from curfew.rules.notices.notice import Notice
from curfew.rules.notices.occasions import Changes
from curfew.timeouts import wait_at_most

_TIMEOUT = aiohttp.ClientTimeout(total=15, sock_connect=5)
# These refuse the one message. Any other failure may pass, or be mended at the other end.
_NEVER_TAKEN = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)
# Google Chat refuses a message with a field that it does not know.
_TAKES_ONLY_TEXT = "chat.googleapis.com"


class BadReceiver(Exception):
    """The text says what to mend."""


class Receiver:
    def __init__(self, variables: Mapping[str, str]) -> None:
        """Raises BadReceiver."""
        self.url, self.trust = _url(variables[NOTIFY_URL_VARIABLE]), ssl.create_default_context()
        key = variables.get(NOTIFY_KEY_VARIABLE, "").strip()
        try:
            self._signer = Webhook(key) if key else None
        except (ValueError, EmptyWebhookSecretError):
            raise BadReceiver(f"the key that signs notices ({NOTIFY_KEY_VARIABLE}) must be whsec_ and base64") from None
        try:
            if authorities := variables.get(NOTIFY_CA_VARIABLE):
                self.trust.load_verify_locations(cadata=authorities)
        except (ssl.SSLError, TypeError):
            raise BadReceiver("notifications.caBundle must be certificates in PEM, and only ASCII") from None

    def request(self, notice: Notice, now: datetime) -> tuple[str, dict[str, str]]:
        """The body and the headers."""
        message: dict[str, object] = {"text": notice.text}
        if self.url.host != _TAKES_ONLY_TEXT:
            data = {**notice.data, "commands": notice.commands}
            # Mattermost would take `type` for its own field, and refuse the value.
            message |= {"id": notice.id, "event": notice.topic, "data": data}
        body = json.dumps(message)
        headers = {"webhook-id": notice.id, "webhook-timestamp": str(int(now.timestamp()))}
        if self._signer:
            headers["webhook-signature"] = self._signer.sign(notice.id, now, body)
        return body, headers | {"Content-Type": "application/json"}


class Notifier:
    def __init__(self, receiver: Receiver, overview_command: str, warn: Callable[[str], None]) -> None:
        self._receiver, self._backlog, self._warn = receiver, Backlog(overview_command), warn
        self._has_work, self._is_idle = asyncio.Event(), asyncio.Event()
        self._is_idle.set()
        self._trouble: str | None = None

    def post(self, changes: Changes) -> None:
        """Returns at once."""
        if changes.over:
            self._backlog.withdraw(changes.over)
        for notice in changes.new:
            self._backlog.add(notice, time.monotonic())
            self._is_idle.clear()
            self._has_work.set()

    async def run(self, completed: Callable[[Notice], Awaitable[Notice]] | None = None) -> None:
        """`completed` adds to a notice what is too costly to find out for those that are never sent."""
        connector = aiohttp.TCPConnector(ssl=self._receiver.trust)
        async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
            while await self._has_work.wait():
                await asyncio.sleep(self._backlog.wait(time.monotonic()))
                if self._backlog:
                    notice = self._backlog.take(time.monotonic())
                    await self._send(session, await completed(notice) if completed else notice)
                if not self._backlog:
                    self._has_work.clear()
                    self._is_idle.set()

    async def unsent_after(self, seconds: float) -> int:
        """Waits that long at most."""
        await wait_at_most(seconds, self._is_idle.wait())
        return len(self._backlog)

    async def _send(self, session: aiohttp.ClientSession, notice: Notice) -> None:
        url, asked_pause = self._receiver.url, ""
        body, headers = self._receiver.request(notice, datetime.now(UTC))
        try:
            async with session.post(
                url, data=body, headers=headers, proxy=proxy_for(url), timeout=_TIMEOUT, allow_redirects=False
            ) as answer:
                if answer.status in _NEVER_TAKEN:
                    self._warn(f"a notice ({notice.topic}) is dropped, since its receiver answered {answer.status}")
                if answer.status in _NEVER_TAKEN or HTTPStatus.OK <= answer.status < HTTPStatus.MULTIPLE_CHOICES:
                    self._trouble = None
                    self._backlog.done(notice)
                    return
                trouble, asked_pause = f"answered {answer.status}", answer.headers.get("Retry-After", "")
        except aiohttp.ClientConnectorCertificateError:
            trouble = "has a certificate that is not trusted"
        except (aiohttp.ClientError, OSError, ValueError) as error:
            trouble = f"cannot be reached ({type(error).__name__})"
        self._backlog.failed(time.monotonic(), float(asked_pause) if asked_pause.isdecimal() else 0.0)
        if trouble != self._trouble:
            self._trouble = trouble
            self._warn(f"notices are kept and tried again, since their receiver {trouble}")


def _url(text: str) -> URL:
    with suppress(ValueError):
        if (url := URL(text.strip())).scheme in ("http", "https") and url.host:
            return url
    raise BadReceiver(f"the URL for notices (--notify, or {NOTIFY_URL_VARIABLE}) must be like https://HOST/PATH")
