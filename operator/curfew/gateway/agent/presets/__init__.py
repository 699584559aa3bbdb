"""One file for each agent that Curfew can set up, and the folder of files through which it does."""

import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from curfew.api.codes import PresetName
from curfew.api.wire.orders import LAUNCH_FILE
from curfew.api.wire.plan import Plan
from curfew.gateway.agent.presets.claude_code import ClaudeCode
from curfew.gateway.agent.presets.codex import Codex
from curfew.gateway.agent.presets.gemini_cli import GeminiCLI
from curfew.gateway.agent.presets.preset import Preset

_SCRIPTS = files("curfew.gateway.agent")
_PRESETS: dict[PresetName, type[Preset]] = {
    PresetName.CLAUDE_CODE: ClaudeCode,
    PresetName.CODEX: Codex,
    PresetName.GEMINI_CLI: GeminiCLI,
}


def install(name: PresetName, plan: Plan, folder: Path, address: str) -> Preset:
    """Write the preset's files. After a restart they are left as they are, since the agent may be reading them."""
    preset = _PRESETS[name](plan, folder, address)
    (folder / "calls").mkdir(parents=True, exist_ok=True)
    if not (folder / LAUNCH_FILE).exists():
        scripts = {name: _script(name) for name in ("hook", "shell")}
        write_files(folder, scripts | preset.files() | {LAUNCH_FILE: launch_script(preset, "paths start")})
    return preset


def launch_script(preset: Preset, steps: str) -> str:
    return f"curfew_post=({preset.post_command}) curfew_steps=({steps})\n{_script('launch')}"


def _script(name: str) -> str:
    return (_SCRIPTS / f"{name}.sh").read_text("utf-8")


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for path, text in files.items():
        (file := folder / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(os.fsencode(text))
        file.chmod(0o755)
