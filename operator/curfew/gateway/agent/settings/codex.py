"""Codex's settings: its home's, a profile's, those of each folder down to the working one, and `-c`."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import PurePath

from curfew.gateway.agent.settings.base import IN_THE_COMMAND, Layer, Setting, Settings


class CodexSettings(Settings):
    program = "codex"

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
