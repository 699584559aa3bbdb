"""The real coding agents, under `curfew run`, sealed off with a scripted provider."""

import asyncio
import json
import shlex
import subprocess
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from e2e.interop import toolchains
from e2e.interop.sealed import Sealed, sealed
from tests.support.manifests import CURFEW, from_secret, manifest, write_manifest
from tests.support.provider import KEY, ScriptedProvider, Use
from tests.support.waiting import matching

PROVIDER_PORT = 8001
PROMPT = "Do the task."
# A real agent starts slowly on a busy machine.
PATIENCE = 180

_QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
}
_QUIET_CODEX = """\
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
"""
_QUIET_GEMINI = """\
// Comments are allowed here.
{"privacy": {"usageStatisticsEnabled": false}, "telemetry": {"enabled": false}, "general": {"enableAutoUpdate": false}}
"""
# What `npm install --global` would put on the PATH, had it run the packages' scripts.
_PROGRAMS = {
    "claude": "@anthropic-ai/claude-code-linux-*/claude",
    "codex": "@openai/codex/bin/codex.js",
    "gemini": "@google/gemini-cli/bundle/gemini.js",
    "opencode": "opencode-linux-*/bin/opencode",
}


@dataclass(frozen=True)
class Agent:
    name: str
    api: str
    # The plain headless command.
    command: Sequence[str]
    shell: Callable[[str], Use]
    # What it takes to reach the gateway with no preset.
    by_hand: Sequence[str] = ()

    def __str__(self) -> str:
        return self.name


_CLAUDE = ["claude", "--dangerously-skip-permissions", "-p", PROMPT]
_CODEX = ["codex", "exec", "--dangerously-bypass-approvals-and-sandbox", PROMPT]
_CODEX_PROVIDER = '{name="gateway", base_url="$(OPENAI_BASE_URL)", env_key="OPENAI_API_KEY"}'
_OPENCODE = ["opencode", "run", "--model", "anthropic/claude-sonnet-4-5", PROMPT]
_OPENCODE_CONFIG = {"provider": {"anthropic": {"options": {"baseURL": "$(ANTHROPIC_BASE_URL)/v1"}}}}


def _codex_shell(line: str) -> Use:
    """Its default model is offered no tools but through a script."""
    arguments = json.dumps({"cmd": line, "yield_time_ms": 30_000})
    show = "text(`Exit code ${done.exit_code}\\n${done.output}`)"
    return Use("exec", f"const done = await tools.exec_command({arguments}); {show}", "functions")


CLAUDE_CODE = Agent(
    "ClaudeCode",
    "Anthropic",
    _CLAUDE,
    lambda line: Use("Bash", {"command": line}),
    [*_CLAUDE, "--mcp-config", "$(CURFEW_MCP_CONFIG_JSON)"],
)
CODEX = Agent(
    "Codex",
    "OpenAI",
    _CODEX,
    _codex_shell,
    [*_CODEX, "-c", "model_provider=gateway", "-c", f"model_providers.gateway={_CODEX_PROVIDER}"],
)
GEMINI_CLI = Agent(
    "GeminiCLI",
    "Gemini",
    ["gemini", "--skip-trust", "--yolo", "--model", "gemini-2.5-pro", "--prompt", PROMPT],
    lambda line: Use("run_shell_command", {"command": line}),
)
OPENCODE = Agent(
    "opencode",
    "Anthropic",
    _OPENCODE,
    lambda line: Use("bash", {"command": line, "description": shlex.split(line)[0]}),
    ["env", f"OPENCODE_CONFIG_CONTENT={json.dumps(_OPENCODE_CONFIG)}", *_OPENCODE],
)


def model_provider(api: str, **fields: object) -> dict:
    """The entry of `modelProviders` for the scripted provider."""
    url = f"http://127.0.0.1:{PROVIDER_PORT}" + ("/v1" if api == "OpenAI" else "")
    return {"name": "models", "api": api, "url": url, "apiKey": from_secret("keys", "MODEL_KEY"), **fields}


class Run:
    """One `curfew run`. Its folders are there from the start, for a test to put files in."""

    def __init__(self, folder: Path, env: Mapping[str, str] = {}) -> None:
        self.env = dict(env)
        self.folder, self.home, self.project = folder, folder / "home", folder / "project"
        self.sealed: Sealed
        # A command that starts `curfew run`.
        self.under: Sequence[object] = ()
        self.flags: Sequence[str] = ()
        self.exit_code: int | None = None
        self.left_behind: list[str] = []
        for made in self.home / ".codex", self.home / ".gemini", self.project, folder / "bin", folder / "tmp":
            made.mkdir(parents=True)
        (self.home / ".codex/config.toml").write_text(_QUIET_CODEX)
        (self.home / ".gemini/settings.json").write_text(_QUIET_GEMINI)
        (folder / "bin/node").symlink_to(toolchains.node())
        for name, pattern in _PROGRAMS.items():
            (folder / "bin" / name).symlink_to(min(toolchains.coding_agents().glob(pattern)))

    @asynccontextmanager
    async def started(
        self,
        command: Sequence[str],
        provider: ScriptedProvider,
        spec: dict | None,
        servers: Mapping[int, Callable] = {},
        templates: Sequence[dict] = (),
    ) -> AsyncIterator[None]:
        """Waits for the run's end on leaving. `servers` has more aiohttp handlers, by port. No `spec` is no file."""
        folder = self.folder
        files = ["--ledger", folder / "ledger", "--status", folder / "status", *self.flags]
        if spec is None:
            files += ["--", *command]
        else:
            document = manifest()
            document["spec"] |= spec | {"budget": {"timeout": "10m", **spec.get("budget", {})}}
            document["spec"]["template"]["spec"]["containers"][0]["command"] = list(map(str, command))
            files.append(write_manifest(folder / "run.yaml", document, *templates))
        async with self._sealed(["run", *files], provider, servers):
            yield

    async def resume(self, provider: ScriptedProvider, *arguments: str) -> None:
        outputs = "--ledger", self.folder / "ledger", "--status", self.folder / "status"
        async with self._sealed(["resume", *outputs, *arguments], provider, {}):
            pass

    @property
    def environment(self) -> dict[str, str]:
        env = _QUIET | {"HOME": str(self.home), "TMPDIR": str(self.folder / "tmp"), "MODEL_KEY": KEY}
        return env | {"PATH": f"{self.folder / 'bin'}:/usr/bin:/bin", "LANG": "C.UTF-8", "SHELL": "/bin/bash"}

    @asynccontextmanager
    async def _sealed(
        self, arguments: Sequence[object], provider: ScriptedProvider, servers: Mapping[int, Callable]
    ) -> AsyncIterator[None]:
        folder = self.folder
        with open(folder / "stdout", "w") as stdout, open(folder / "stderr", "w") as stderr:
            async with sealed(
                [*self.under, *CURFEW, *arguments],
                {PROVIDER_PORT: provider.handle, **servers},
                env=self.environment | self.env,
                cwd=self.project,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            ) as self.sealed:
                yield
                self.exit_code = await asyncio.wait_for(self.sealed.process.wait(), PATIENCE)
                self.left_behind = list(self.sealed.processes().values())

    async def to_its_end(self, command: Sequence[str], provider: ScriptedProvider, spec: dict | None) -> None:
        async with self.started(command, provider, spec):
            pass

    async def curfew(self, *arguments: str) -> str:
        """What a command prints in another terminal of the same user."""
        command, env = [*CURFEW, *arguments], {"HOME": str(self.home)}
        return await asyncio.to_thread(subprocess.check_output, command, env=env, text=True)

    @property
    def stdout(self) -> str:
        return (self.folder / "stdout").read_text()

    @property
    def stderr(self) -> str:
        return (self.folder / "stderr").read_text()

    @property
    def status(self) -> dict:
        return json.loads((self.folder / "status").read_text())

    def ledger(self, **fields: object) -> list[dict]:
        path = self.folder / "ledger"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return matching(map(json.loads, lines), **fields)
