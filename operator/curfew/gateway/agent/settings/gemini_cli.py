"""Gemini CLI's settings: the user's, and above them the project's."""

import json
import re
from collections.abc import Iterator
from pathlib import PurePath

from curfew.gateway.agent.settings.base import Setting, Settings

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)


class GeminiCLISettings(Settings):
    program = "gemini"

    @property
    def projects_file(self) -> PurePath:
        return self.invocation.folder / ".gemini/settings.json"

    def paths(self) -> Iterator[PurePath]:
        if home := self.home("GEMINI_CLI_HOME", ""):
            yield home / ".gemini/settings.json"
        yield self.projects_file

    def parse(self, text: str) -> object:
        return json.loads(_STRING_OR_COMMENT.sub(lambda found: found[1] or "", text))

    def auth(self, key: str = "selectedType") -> Setting | None:
        """Such as `gemini-api-key`, `vertex-ai` or, for a Google login, `oauth-personal`."""
        return self.find("security", "auth", key)
