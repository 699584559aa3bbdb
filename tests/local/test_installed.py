"""The command works where there is no checkout."""

import shutil
import subprocess
import sys

import pytest

from tests.support.manifests import BARE_ENV, ROOT, manifest, write_manifest


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def as_wheel(source, folder):
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation", "-w", folder, source)
    return next(folder.glob("curfew-*.whl"))


def as_git_url(source, folder):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        run(*git, *step)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("packaged", [as_wheel, as_git_url])
def test_every_subcommand_loads_and_a_run_finishes(tmp_path, packaged):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "operator", source / "operator", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "charts", source / "charts")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    pip_install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--no-compile"]
    run(*pip_install, "--target", site, packaged(source, tmp_path))
    shutil.rmtree(source)

    # Dependencies are this environment's, and the package is only the installed one.
    outside = {"cwd": tmp_path, "env": BARE_ENV | {"PYTHONPATH": str(site)}}
    assert str(site) in run(sys.executable, "-c", "import curfew; print(curfew.__file__)", **outside)
    shipped = {path.relative_to(site) for path in (site / "curfew").rglob("*.*") if path.suffix != ".pyc"}
    written = {
        path.relative_to(ROOT / "operator") for path in (ROOT / "operator").rglob("*.*") if path.suffix != ".pyc"
    }
    assert shipped == written

    curfew, file = site / "bin/curfew", write_manifest(tmp_path / "run.yaml", manifest())
    assert all(name in run(curfew, "--help", **outside) for name in ("operator", "gateway", "submit", "timeline"))
    assert "AgentRun test: valid" in run(curfew, "check", file, **outside)
    assert run(curfew, "run", file, "--", "printenv", "CURFEW_RUN", **outside) == "test\n"

    preset = manifest(agent_field={"preset": "ClaudeCode", "idleTimeout": "500ms"})
    stand_in = [sys.executable, ROOT / "tests/support/workloads/coding_agent.py", "sleep 600"]
    read = run(curfew, "run", write_manifest(file, preset), "--", *stand_in, **outside)
    assert "Curfew: call 1 (Bash) timed out" in read
