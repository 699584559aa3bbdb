"""Answers the launcher: reads how the agent is set up, pins it to the gateway, and says what that overrides."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from shlex import join, quote

from aiohttp import web

from curfew.api.codes import OWN_FAILURE, Reason
from curfew.api.text import clip, printable
from curfew.gateway.agent.conversations import Conversations, NoConversation
from curfew.gateway.agent.presets import write_files
from curfew.gateway.agent.presets.preset import Preset
from curfew.gateway.buffers import Buffers
from curfew.gateway.call import Calls
from curfew.gateway.faults import Fault
from curfew.rules.agents.base import Invocation, Settings
from curfew.rules.agents.setup import Unmeterable
from curfew.rules.run.bypass import needs_every_model_call

_MAX_MESSAGE_BYTES = 600


class Launch:
    path = "/agent/launch"

    def __init__(self, preset: Preset, calls: Calls, buffers: Buffers, conversations: Conversations) -> None:
        self._preset, self._calls, self._buffers, self._conversations = preset, calls, buffers, conversations

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """The answer is bash, for `launch.sh` to run."""
        try:
            with self._buffers.lease() as lease:
                invocation, texts = _read(await lease.read(request.content, request.content_length))
        except (ValueError, Fault) as error:
            return _bash(self._refuse(f"the agent's settings cannot be read: {error}"))
        settings = self._preset.settings(invocation)
        if request.path.endswith("/paths"):
            return _bash(f"curfew_paths=({join(map(str, settings.paths()))})")
        try:
            if request.path.endswith("/resume"):
                return _bash(self._conversations.start_within_a_script(settings))
            settings = self._preset.settings(replace(invocation, command=self._conversations.command(settings)))
            settings.read(texts)
            return _bash(self._start(settings))
        except (Unmeterable, NoConversation) as refusal:
            return _bash(self._refuse(str(refusal)))

    def _start(self, settings: Settings) -> str:
        preset = self._preset
        if not preset.provider and needs_every_model_call(preset.plan):
            raise Unmeterable(
                f"spec.modelProviders: has none that {settings.program} can use, so its tokens and dollars cannot be "
                f"metered; add one with `api: {preset.apis[0]}`"
            )
        pin = preset.pin(settings)
        write_files(preset.folder, pin.files)
        if pin.overridden and preset.provider:
            self._calls.warn(
                "SettingsOverridden",
                f"the model calls go to the run's provider {preset.provider.name}, in spite of "
                f"{' and '.join(map(str, pin.overridden))}. To send them where you had, give that provider its url",
            )
        lines = [
            f"unset {name}" if value is None else f"export {name}={quote(value)}" for name, value in pin.env.items()
        ]
        lines += (*preset.launch(), *self._conversations.launch(settings))
        return "\n".join([*lines, f"exec {join(pin.command or settings.invocation.command)}"])

    def _refuse(self, why: str) -> str:
        self._calls.stop(Reason.REJECTED, message := clip(printable(why), _MAX_MESSAGE_BYTES))
        return f"echo {quote(f'Curfew: the agent is not started: {message}.')} >&2; exit {OWN_FAILURE}"


def _read(body: bytes) -> tuple[Invocation, dict[PurePath, str]]:
    """Raises ValueError."""
    fields = _fields(body)
    facts = list(zip(fields, fields, fields, strict=True))
    [folder] = (value for kind, _, value in facts if kind == "folder")
    command = [value for kind, _, value in facts if kind == "word"]
    env = {name: value for kind, name, value in facts if kind == "variable"}
    texts = {PurePath(name): value for kind, name, value in facts if kind == "file"}
    return Invocation(command, env, PurePath(folder)), texts


def _fields(body: bytes) -> Iterator[str]:
    at = 0
    while at < len(body):
        colon = body.index(b":", at)
        at = colon + abs(int(body[at:colon])) + len(":,")
        yield os.fsdecode(body[colon + 1 : at - 1])


def _bash(lines: str) -> web.Response:
    return web.Response(body=os.fsencode(lines))
