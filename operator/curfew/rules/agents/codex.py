"""Codex's settings: its home's, a profile's, those of each folder down to the working one, and `-c`."""

import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any
from urllib.parse import urlencode

from curfew.api.codes import ModelAPI
from curfew.rules.agents.base import IN_THE_COMMAND, Layer, Setting, Settings
from curfew.rules.agents.setup import Credential, ReadFile, Setup, Unmeterable
from curfew.rules.dialects.openai import CHATGPT_PATH
from curfew.rules.dialects.reading import as_object

_SESSION = re.compile(r"[0-9a-f]{8}(-[0-9a-f]+){4}")


class CodexSettings(Settings):
    program, headless_words = "codex", frozenset({"exec", "e"})

    def resuming(self, arguments: list[str], session: str, prompt: str, task_at: int | None) -> list[str]:
        """`resume` is a subcommand that takes fewer options than `exec`, so it goes last."""
        words = [word for at, word in enumerate(arguments) if at != task_at and word not in ("-", "--", "--last")]
        if "resume" not in words:
            return [*words, "resume", session, prompt]
        at = words.index("resume") + 1
        return [*words[:at], *(word for word in words[at:] if not _SESSION.fullmatch(word)), session, prompt]

    def paths(self) -> Iterator[PurePath]:
        own = self._users_files()
        yield from own
        working = self.invocation.folder.joinpath(*self.option("--cd", "-C")[-1:])
        in_project = (folder / ".codex/config.toml" for folder in (*reversed(working.parents), working))
        yield from (path for path in in_project if path not in own)

    def route(self, *keys: str) -> Setting | None:
        """For a setting that chooses the provider. Codex takes none of those from a project."""
        places = (IN_THE_COMMAND, *map(str, self._users_files()))
        return next((setting for setting in self.find_all(*keys) if setting.place in places), None)

    def own_provider(self) -> dict[str, Any]:
        """The table of the provider that the user has chosen, from all layers. Empty for a built-in one."""
        chosen = self.route("model_provider")
        tables = (one.value for one in self.find_all("model_providers", str(chosen.value))) if chosen else ()
        found = (
            self.route("model_providers", str(chosen.value), key)
            for table in tables
            for key in as_object(table)
            if chosen
        )
        return {one.name.rpartition(".")[2]: one.value for one in found if one}

    def setup(self, read: ReadFile) -> Setup:
        chosen, own = self.route("model_provider"), self.own_provider()
        if chosen and chosen.value != "openai" and "base_url" not in own and not own.get("requires_openai_auth"):
            raise Unmeterable(f"{chosen} names no provider with a base_url; give it one, or write a manifest")
        if not own:
            given = self.route("openai_base_url")
            return self._at_openai(read, str(given.value) if given else None, {})
        url, query = own.get("base_url"), urlencode(as_object(own.get("query_params")))
        url = f"{url}?{query}" if url and query else url
        written = as_object(own.get("http_headers")).items()
        headers = {name: Credential(f"CODEX_HEADER_{at}", str(value)) for at, (name, value) in enumerate(written, 1)}
        for name, variable in as_object(own.get("env_http_headers")).items():
            headers |= {name: found} if (found := self.credential(str(variable))) else {}
        key = None
        if "env_key" in own and not (key := self.credential(str(own["env_key"]))):
            raise Unmeterable(f"the env_key of {chosen} is {own['env_key']}, which is not set; set it")
        if token := own.get("experimental_bearer_token"):
            key = key or Credential("CODEX_API_KEY", str(token))
        if own.get("requires_openai_auth") and not key:
            return self._at_openai(read, url, headers)
        return Setup("openai", ModelAPI.OPENAI, url, key, headers, has_login=not key and "auth" in own)

    def _at_openai(self, read: ReadFile, url: str | None, headers: dict[str, Credential]) -> Setup:
        home = self.home("CODEX_HOME", ".codex")
        login = self._json(read, home and home / "auth.json")
        if key := self.credential("CODEX_API_KEY"):
            return Setup("openai", ModelAPI.OPENAI, url, key, headers)
        if login.get("tokens") or login.get("OPENAI_API_KEY"):
            is_chatgpt = login.get("auth_mode") != "apikey" and login.get("tokens")
            url = url or (f"https://chatgpt.com{CHATGPT_PATH}" if is_chatgpt else None)
            return Setup("openai", ModelAPI.OPENAI, url, None, headers, has_login=True)
        if key := self.credential("OPENAI_API_KEY"):
            # Codex itself reads neither, but the key is for the server that stands beside it.
            return Setup("openai", ModelAPI.OPENAI, url or self.variable("OPENAI_BASE_URL") or None, key, headers)
        raise Unmeterable(
            "Codex has no key, and no login in its auth.json; set CODEX_API_KEY, or run `codex login` with "
            'cli_auth_credentials_store = "file"'
        )

    def _users_files(self) -> list[PurePath]:
        if not (home := self.home("CODEX_HOME", ".codex")) or self.has_flag("--ignore-user-config"):
            return []
        return [home / "config.toml", *(home / f"{name}.config.toml" for name in self.option("--profile", "-p"))]

    def parse(self, text: str) -> object:
        return tomllib.loads(text)

    def flags(self) -> Iterator[Layer]:
        for override in self.option("--config", "-c"):
            key, _, value = override.partition("=")
            # A value that is not TOML is taken as text.
            yield IN_THE_COMMAND, self._tree(override) or self._tree(f"{key}={json.dumps(value.strip())}")
