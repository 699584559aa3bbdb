"""Claude Code's settings. A variable in the `env` of any of them beats the shell's."""

import json
from collections.abc import Iterator
from pathlib import PurePath

from curfew.gateway.agent.settings.base import Layer, Setting, Settings

USE = "CLAUDE_CODE_USE_"
BEDROCK, VERTEX, FOUNDRY = f"{USE}BEDROCK", f"{USE}VERTEX", f"{USE}FOUNDRY"
# Each sends the model calls somewhere other than ANTHROPIC_BASE_URL.
CLOUDS = (
    BEDROCK,
    VERTEX,
    FOUNDRY,
    *(USE + name for name in ("MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY")),
)
SETTINGS_FLAG = "--settings"
_TRUE = ("1", "true", "yes", "on")


class ClaudeCodeSettings(Settings):
    program = "claude"

    def paths(self) -> Iterator[PurePath]:
        home, project = self.home("CLAUDE_CONFIG_DIR", ".claude"), self.invocation.folder / ".claude"
        files = {
            "user": home and home / "settings.json",
            "project": project / "settings.json",
            "local": project / "settings.local.json",
        }
        chosen = self.option("--setting-sources")
        yield from (path for name, path in files.items() if path and (not chosen or name in chosen[-1].split(",")))
        if (given := self._given()) and not given.startswith("{"):
            yield self.invocation.folder / given

    def parse(self, text: str) -> object:
        return json.loads(text)

    def flags(self) -> Iterator[Layer]:
        if (given := self._given()).startswith("{"):
            yield SETTINGS_FLAG, self._tree(given)

    def given_by_flag(self) -> object:
        """All that `--settings` holds or names."""
        places = (SETTINGS_FLAG, str(self.invocation.folder / self._given()))
        return next((tree for place, tree in self._layers if place in places), None)

    def clouds(self) -> dict[str, Setting]:
        """Those that are switched on, by variable."""
        found = {name: self.find("env", name) for name in CLOUDS}
        return {name: one for name, one in found.items() if one and str(one.value).lower() in _TRUE}

    def variables(self) -> set[str]:
        return {name for env in self.find_all("env") if isinstance(env.value, dict) for name in env.value}

    def is_projects(self, variable: str) -> bool:
        """Whether its value comes from the project's files."""
        found = self.find("env", variable)
        return bool(found and PurePath(found.place).parent == self.invocation.folder / ".claude")

    def _given(self) -> str:
        return ["", *self.option(SETTINGS_FLAG)][-1].strip()
