"""Gemini CLI's settings: the user's, and above them the project's."""

import json
import re
from collections.abc import Iterator
from io import StringIO
from pathlib import PurePath

from curfew.api.codes import ModelAPI
from curfew.rules.agents.base import Setting, Settings, without_flags
from curfew.rules.agents.setup import ReadFile, Setup, Unmeterable, vertex_url

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
# All that it takes from the `.env` of a folder that the user has not trusted.
_WITHOUT_TRUST = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")


class GeminiCLISettings(Settings):
    program, headless_words = "gemini", frozenset({"-p", "--prompt"})

    def resuming(self, arguments: list[str], session: str, prompt: str, task_at: int | None) -> list[str]:
        if task_at is not None:
            arguments[task_at] = f"--prompt={prompt}" if arguments[task_at].startswith("--prompt=") else prompt
        elif not any(map(self.has_flag, ("-p", "--prompt", "-i", "--prompt-interactive"))):
            arguments.append(prompt)
        return ["--resume", session, *without_flags(arguments, (), ("--session-id", "--resume", "-r"), keep=prompt)]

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

    def setup(self, read: ReadFile) -> Setup:
        self._layers.insert(0, ("a .env file", {"env": self._dotenv(read)}))
        chosen = self.auth() or self.find("env", "GOOGLE_GENAI_USE_GCA")
        kind = chosen.value if chosen else "vertex-ai" if self.variable("GOOGLE_GENAI_USE_VERTEXAI") == "true" else None
        if kind in (None, "gemini-api-key", "gateway", "false"):
            key, url = self.credential("GEMINI_API_KEY"), self.variable("GOOGLE_GEMINI_BASE_URL")
            if not (key or kind == "gemini-api-key"):
                raise Unmeterable("Gemini CLI has no key; set GEMINI_API_KEY, or set it up for Vertex")
            return Setup("gemini", ModelAPI.GEMINI, url or None, key, has_login=not key)
        if kind != "vertex-ai":
            raise Unmeterable(
                f"{chosen} chooses a Google login, and Google's terms forbid using that through other software; "
                'set GEMINI_API_KEY and choose "gemini-api-key", or use Vertex'
            )
        base = (base := self.variable("GOOGLE_VERTEX_BASE_URL").rstrip("/")) and f"{base}/v1beta1"
        if key := self.credential("GOOGLE_API_KEY"):
            return Setup("vertex", ModelAPI.GEMINI, base or "https://aiplatform.googleapis.com", key)
        project, region = self.variable("GOOGLE_CLOUD_PROJECT"), self.variable("GOOGLE_CLOUD_LOCATION")
        if not (project and region):
            raise Unmeterable(
                "Vertex needs GOOGLE_API_KEY, or GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION; set them"
            )
        return Setup("vertex", ModelAPI.GEMINI, vertex_url(base, "v1beta1", project, region), has_login=True)

    def _dotenv(self, read: ReadFile) -> dict[str, str | None]:
        """It reads only the nearest."""
        from dotenv import dotenv_values

        folder, home, is_trusted = self.invocation.folder, self.home("GEMINI_CLI_HOME", ""), self._is_trusted(read)
        names = (".gemini/.env", ".env") if is_trusted else (".env",)
        ignored = self.find("advanced", "ignoreLocalEnv")
        is_ignored = self.has_flag("--ignore-env") or bool(ignored and ignored.value)
        paths = (one / name for one in (folder, *folder.parents, home) if one for name in names)
        texts = (read(path) for path in paths if not is_ignored or path.parent == home or path.parent.name == ".gemini")
        text = next((text for text in texts if text is not None), "")
        values = dotenv_values(stream=StringIO(text.removeprefix("\ufeff")), interpolate=False)
        return {name: value for name, value in values.items() if is_trusted or name in _WITHOUT_TRUST}

    def _is_trusted(self, read: ReadFile) -> bool:
        folder, home = self.invocation.folder, self.home("GEMINI_CLI_HOME", "")
        checks = self.find_all("security", "folderTrust", "enabled")
        is_off = any(one.value is False and one.place != str(self.projects_file) for one in checks)
        if is_off or self.has_flag("--skip-trust") or self.variable("GEMINI_CLI_TRUST_WORKSPACE") == "true":
            return True
        rules = self._json(read, home and home / ".gemini/trustedFolders.json").items()
        verdicts = {PurePath(path).parent if rule == "TRUST_PARENT" else PurePath(path): rule for path, rule in rules}
        nearest = next((verdicts[one] for one in (folder, *folder.parents) if one in verdicts), None)
        return nearest in ("TRUST_FOLDER", "TRUST_PARENT")
