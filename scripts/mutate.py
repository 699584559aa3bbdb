"""Changes the rules of calls and budgets in small ways, with mutmut, and shows each change that no test notices."""

import shutil
import subprocess
import sys
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
# mutmut needs a folder of its own, with the source under src/.
WORK = REPO / ".cache" / "mutate"
RULES = {
    "rules/call": ["admission", "clocks", "endings", "evidence", "explanation", "guard", "lifecycle"],
    "rules/run": ["causes", "condition", "grants", "meter", "run_state", "tallies"],
    "rules/quotas": ["admission", "count", "periods"],
    "controller/quotas": ["decide"],
    "controller/tree": ["child_budgets"],
    "controller": ["edits"],
}
TESTS = [
    *(f"tests/{folder}" for folder in RULES if folder != "controller"),
    "tests/controller/test_edits.py",
]
# Parts of the names of tests that take seconds, which every unnoticed change would wait for.
TOO_SLOW = [
    "100_000",
    "kubelet_cuts",
    "every_sequence",
    "any_order",
    "whoever_lags",
    "two_operators_that",
    "large_answers",
]

CONFIG = f"""
[tool.mutmut]
source_paths = ["src"]
only_mutate = {[f"src/curfew/{folder}/{name}.py" for folder, names in RULES.items() for name in names]}
pytest_add_cli_args_test_selection = {[*TESTS, "-k", " and ".join(f"not {name}" for name in TOO_SLOW)]}
pytest_add_cli_args = ["-p", "no:xdist"]
use_git_change_detection = false
"""

shutil.rmtree(WORK, ignore_errors=True)
for source, target in ("operator", "src"), ("tests", "tests"):
    shutil.copytree(REPO / source, WORK / target, ignore=shutil.ignore_patterns("__pycache__"))
(WORK / "pyproject.toml").write_text((REPO / "pyproject.toml").read_text() + CONFIG)


def mutmut(*arguments: str) -> str:
    return subprocess.run(["mutmut", *arguments], cwd=WORK, check=True, stdout=subprocess.PIPE, text=True).stdout


mutmut("run", *(f"curfew.*.{name}.*" for name in sys.argv[1:]))
results = [line.strip().split(": ") for line in mutmut("results", "--all=true").splitlines()]
tried = [(name, verdict) for name, verdict in results if verdict != "not checked"]
survivors = [name for name, verdict in tried if verdict in ("survived", "no tests")]
for name in survivors:
    print(name, *(line for line in mutmut("show", name).splitlines()[3:] if line.startswith(("-", "+"))), sep="\n")
print(f"{len(survivors)} of {len(tried)} changes went unnoticed.")
