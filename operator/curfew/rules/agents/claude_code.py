"""Claude Code's settings. A variable in the `env` of any of them beats the shell's."""

import json
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from curfew.api.codes import ModelAPI
from curfew.rules.agents.base import Layer, Setting, Settings, without_flags
from curfew.rules.agents.setup import ReadFile, Setup, Unmeterable, vertex_url
from curfew.rules.dialects.reading import as_object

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
_LOGIN_VARIABLES = ("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR")
# No path of a file is among them: a project's settings could name one that runs a program.
_AWS_VARIABLES = ("PROFILE", "REGION", "DEFAULT_REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")
_TRUE = ("1", "true", "yes", "on")


def skip_auth(cloud: str) -> str:
    """The variable with which it looks for no credentials of that cloud's."""
    return f"CLAUDE_CODE_SKIP_{cloud.removeprefix(USE)}_AUTH"


class ClaudeCodeSettings(Settings):
    program, headless_words = "claude", frozenset({"-p", "--print"})

    def resuming(self, arguments: list[str], session: str, prompt: str, task_at: int | None) -> list[str]:
        if task_at is None:
            arguments += [prompt] if "--" in arguments else ["--", prompt]
        else:
            arguments[task_at] = prompt
        plain, valued = ("--continue", "-c", "--fork-session"), ("--session-id", "--resume", "-r")
        return ["--resume", session, *without_flags(arguments, plain, valued, keep=prompt)]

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
        folder = self.invocation.folder / ".claude"
        return bool(found and PurePath(found.place).parent == folder != self.home("CLAUDE_CONFIG_DIR", ".claude"))

    def setup(self, read: ReadFile) -> Setup:
        home = self.home("CLAUDE_CONFIG_DIR", "")
        state = self._json(read, home and home / ".claude.json")
        self._layers.insert(1, (f"{home}/.claude.json", {"env": state.get("env")}))
        self._refuse_an_untrusted_project(state)
        cloud, setting = next(iter(self.clouds().items()), ("", self.find("env", "ANTHROPIC_UNIX_SOCKET")))
        if cloud == BEDROCK:
            return self._on_bedrock()
        if cloud == VERTEX:
            return self._on_vertex()
        if cloud == FOUNDRY:
            resource = f"https://{self.variable('ANTHROPIC_FOUNDRY_RESOURCE')}.services.ai.azure.com/anthropic"
            url, key = self.variable("ANTHROPIC_FOUNDRY_BASE_URL"), self.credential("ANTHROPIC_FOUNDRY_API_KEY")
            return Setup("foundry", ModelAPI.ANTHROPIC, url or resource, key, has_login=not key)
        key, token = self.credential("ANTHROPIC_API_KEY"), self.credential("ANTHROPIC_AUTH_TOKEN", is_bearer=True)
        # In its terminal interface it asks once whether to use a key, and keeps the answer.
        declined = as_object(state.get("customApiKeyResponses")).get("rejected") or ()
        key = None if key and not self._is_headless and key.value[-20:] in declined else key
        if setting := setting or (None if key or token else self.find("env", "ANTHROPIC_PROFILE")):
            raise Unmeterable(
                f"{setting} sends the model calls where Curfew cannot follow; unset it, or write a manifest"
            )
        folder = self.home("CLAUDE_CONFIG_DIR", ".claude")
        is_signed_in = "oauthAccount" in state or "primaryApiKey" in state or self.variable(*_LOGIN_VARIABLES)
        has_login = is_signed_in or self.find("apiKeyHelper") or (folder and read(folder / ".credentials.json"))
        url, headers = self.variable("ANTHROPIC_BASE_URL"), {"Authorization": token} if token else {}
        return Setup(
            "anthropic", ModelAPI.ANTHROPIC, url or None, key, headers, has_login=bool(has_login and not (key or token))
        )

    def _on_bedrock(self) -> Setup:
        url = self.variable("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
        aws = {f"AWS_{name}": value for name in _AWS_VARIABLES if (value := self.variable(f"AWS_{name}"))}
        key, skips = self.credential("AWS_BEARER_TOKEN_BEDROCK"), self._skips_auth(BEDROCK)
        if not (key or skips):
            return Setup("bedrock", ModelAPI.BEDROCK, url or None, aws=aws)
        region = self.variable("AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1"
        key = key or self.credential("ANTHROPIC_AUTH_TOKEN")
        url = url or f"https://bedrock-runtime.{region}.amazonaws.com"
        return Setup("bedrock", ModelAPI.BEDROCK, url, key, has_login=not key)

    def _on_vertex(self) -> Setup:
        region = self.variable("CLOUD_ML_REGION") or "us-east5"
        for name in sorted(self.variables()):
            if name.startswith("VERTEX_REGION_") and self.variable(name) not in ("", region):
                raise Unmeterable(
                    f"{self.find('env', name)} is not CLOUD_ML_REGION, and a provider has one region; unset it"
                )
        if not (project := self.variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT")):
            raise Unmeterable(f"{self.clouds()[VERTEX]} is set, but no project; set ANTHROPIC_VERTEX_PROJECT_ID")
        url = vertex_url(self.variable("ANTHROPIC_VERTEX_BASE_URL"), "v1", project, region)
        key = self.credential("ANTHROPIC_AUTH_TOKEN") if self._skips_auth(VERTEX) else None
        return Setup("vertex", ModelAPI.ANTHROPIC, url, key, has_login=not key)

    def _skips_auth(self, cloud: str) -> bool:
        return self.variable(skip_auth(cloud)).lower() in _TRUE

    @property
    def _is_headless(self) -> bool:
        return self.has_flag("-p") or self.has_flag("--print")

    def _refuse_an_untrusted_project(self, state: dict[str, Any]) -> None:
        """Its terminal interface takes no URL from a project until the user has trusted that."""
        folder, projects = self.invocation.folder, as_object(state.get("projects"))
        accepted = (
            as_object(projects.get(str(one))).get("hasTrustDialogAccepted") for one in (folder, *folder.parents)
        )
        if self._is_headless or any(accepted):
            return
        for name in sorted(self.variables()):
            if (
                name in CLOUDS or name.endswith(("_BASE_URL", "_RESOURCE", "_RUNTIME", "_REGION"))
            ) and self.is_projects(name):
                raise Unmeterable(
                    f"{self.find('env', name)} chooses who gets your credentials, and you have not trusted this "
                    "folder; start `claude` here once, and answer its question"
                )

    def _given(self) -> str:
        return ["", *self.option(SETTINGS_FLAG)][-1].strip()
