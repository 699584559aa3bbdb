"""The images that the guest gets, from the checkout as it is now."""

import hashlib
import shutil
import sys
import tomllib
from pathlib import Path

from e2e.clusters.vm import debian, dockerfile
from e2e.clusters.vm.dockerfile import Image
from tests.support.programs import REPO, cache_lock

BASE = "localhost/python:e2e"
ARGUMENTS = {"BASE": BASE, "BUSYBOX": BASE, "PIP_OPTIONS": "--no-index --find-links=/mnt/lent"}


def wheels() -> Path:
    """All that the Dockerfiles install, for Debian's Python: a build has no network."""
    project = tomllib.loads((REPO / "pyproject.toml").read_text())
    needs = project["project"]["dependencies"] + project["project"]["optional-dependencies"]["archive"]
    wanted = [*needs, *project["build-system"]["requires"], "mcp"]
    pins = REPO / "constraints.txt"
    folder = debian.FOLDER / f"wheels-{hashlib.sha256(f'{wanted}{pins.read_text()}'.encode()).hexdigest()[:8]}"
    with cache_lock(folder.name):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            options = "--python-version=3.11", "--only-binary=:all:", f"--constraint={pins}", f"--dest={partial}"
            debian.run(sys.executable, "-m", "pip", "download", *options, *wanted)
            partial.rename(folder)
    return folder


def context(work: Path) -> Path:
    """A copy of what .dockerignore lets through."""
    folder = work / "context"
    allowed = {line[1:] for line in (REPO / ".dockerignore").read_text().split() if line.startswith("!")}

    def ignored(parent: str, names: list[str]) -> set[str]:
        return set(names) - allowed if Path(parent) == REPO else {"__pycache__"}

    return shutil.copytree(REPO, folder, ignore=ignored)


def base() -> Image:
    return Image(debian.root(debian.PYTHON))


def curfew(source: Path, work: Path) -> Image:
    return dockerfile.build(REPO / "Dockerfile", source, {BASE: base()}, ARGUMENTS, work, wheels())


def agent(parent: Image, work: Path) -> Image:
    recipe = REPO / "e2e/clusters/workloads/Dockerfile"
    return dockerfile.build(recipe, REPO, {"parent": parent}, ARGUMENTS | {"CURFEW": "parent"}, work, wheels())


def bare(work: Path) -> Image:
    """Nothing but a sleeping busybox: every pod's sandbox, and an image with no shell."""
    (work / "bare").mkdir()
    shutil.copy(base().root / "bin/busybox", work / "bare")
    return Image(work / "bare", entry_point=["/busybox", "sleep", "inf"])
