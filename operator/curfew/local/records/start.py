"""How a run was started, which is what it takes to resume it."""

import os
from collections.abc import Iterable
from typing import Any

import msgspec

from curfew.api.wire.base import Wire, encode
from curfew.files import replace_file
from curfew.local.environments import Environments
from curfew.local.preparation import Prepared
from curfew.local.records.record import RunRecord

REDACTED = "[secret]"
# A shorter value may be part of other text by chance.
_SHORTEST_SECRET = 8


class Start(Wire, kw_only=True):
    """Secrets are in it by name only. Where a key's value was typed into the command, `REDACTED` stands for it."""

    # As it was written, and what it took from the earlier runs of its chain.
    run: dict[str, Any] = {}
    inherited: dict[str, Any] | None = None
    # The templates, policies and quotas of the files that it was started with.
    others: list[dict[str, Any]] = []
    # What followed `--` in the chain's first run.
    command: list[str] = []
    folder: str = ""
    # Whether its provider was made from the agent's own settings.
    is_made: bool = False
    in_namespaces: bool = True
    # The variable for each NAME/KEY of `--secret`.
    secret_variables: dict[str, str] = {}


def read_start(record: RunRecord) -> Start | None:
    """None once the record is pruned."""
    try:
        return msgspec.json.decode(record.start_file.read_bytes(), type=Start)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def write_start(record: RunRecord, start: Start, prepared: Prepared, environments: Environments) -> None:
    link = prepared.link
    whole = msgspec.structs.replace(
        start,
        run=prepared.written.as_written(),
        inherited=link.inherited.as_json() if link and link.inherited else None,
        command=list(map(_as_text, start.command)),
        folder=link.workspace.path if link else "",
    )
    replace_file(record.start_file, msgspec.Raw(without_secrets(encode(whole), environments.secrets.values())))


def without_secrets(text: bytes, secrets: Iterable[bytes | str]) -> bytes:
    """For plain text, or JSON."""
    for secret in secrets:
        if len(value := _as_text(os.fsdecode(secret)).removeprefix("Bearer ").strip()) >= _SHORTEST_SECRET:
            for form in encode(value)[1:-1], value.encode():
                text = text.replace(form, REDACTED.encode())
    return text


def _as_text(word: str) -> str:
    return os.fsencode(word).decode(errors="replace")
