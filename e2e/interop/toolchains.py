"""Others' packages, installed into .cache/ on first use at the versions in pins/."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from tests.support import programs

PINS = Path(__file__).parent / "pins"
# Two environments, since LangChain's adapter needs the first major version of the MCP SDK.
PYTHON_PACKAGES = {
    "mcp1": ["mcp", "langgraph", "langchain-mcp-adapters", "langchain-openai"],
    "mcp2": ["mcp", "openai-agents", "pydantic-ai-slim[mcp,mcp-tasks]", "fastmcp-slim[server]"],
}


@cache
def python(environment: str) -> Path:
    return python_with(PYTHON_PACKAGES[environment], PINS / f"{environment}.txt")


def python_with(packages: list[str], constraints: Path) -> Path:
    return _installed(constraints, partial(_pip_install, packages, constraints)) / "bin/python"


@cache
def node() -> Path:
    return programs.fetch("nodejs=22") / "node"


@cache
def tmux() -> Path:
    return programs.fetch("tmux=3.5a") / "tmux"


@cache
def node_modules() -> Path:
    return _installed(PINS / "package.json", partial(_npm_install, PINS / "package.json")) / "node_modules"


@cache
def coding_agents() -> Path:
    """The node_modules folder that holds them."""
    return _installed(PINS / "agents.json", partial(_npm_install, PINS / "agents.json")) / "node_modules"


def jest() -> Path:
    folder = _installed(PINS / "jest.json", partial(_npm_install, PINS / "jest.json"))
    return folder / "node_modules/jest/bin/jest.js"


def version(pins: str, package: str) -> str:
    """The pinned major and minor version. `pins` is a Python environment, or `npm`."""
    if pins == "npm":
        versions = json.loads((PINS / "package.json").read_text())["dependencies"]
    else:
        versions = dict(line.split("==") for line in (PINS / f"{pins}.txt").read_text().split())
    return ".".join(versions[package].split(".")[:2])


def _installed(pins: Path, install: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256(pins.read_bytes() + sys.version.encode()).hexdigest()[:8]
    folder = programs.CACHE / "interop" / f"{pins.stem}-{digest}"
    with programs.cache_lock(folder.name):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            install(folder)
            (folder / "complete").touch()
    return folder


def _pip_install(packages: list[str], constraints: Path, folder: Path) -> None:
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", "--constraint", constraints, *packages], check=True)


def _npm_install(pins: Path, folder: Path) -> None:
    shutil.copy(pins, folder / "package.json")
    env = os.environ | {"PATH": f"{node().parent}{os.pathsep}{os.environ['PATH']}"}
    options = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
    subprocess.run([node().with_name("npm"), "install", *options], cwd=folder, env=env, check=True)
