"""The real agents with entries for commands, in a wrap-up, in loops of real test runners, and while they wait."""

import asyncio
import itertools
import subprocess
import sys

import pytest
import yaml

from e2e.interop import toolchains
from e2e.interop.coding_agents import CLAUDE_CODE, CODEX, GEMINI_CLI, PROMPT, Run, model_provider
from tests.support import programs
from tests.support.client import has
from tests.support.manifests import ROOT
from tests.support.provider import ScriptedProvider, Turn, Use

AGENTS = [CLAUDE_CODE, CODEX, GEMINI_CLI]
EXAMPLES = {"ClaudeCode": "claude-code.yaml", "Codex": "codex.yaml", "GeminiCLI": "gemini-cli.yaml"}
COMMIT = "git add -A && git commit -m \"$(cat <<'EOF'\nHalf done\nEOF\n)\""
FAILING_TESTS = {
    "test_cart.py": """\
import tempfile, unittest
class Cart(unittest.TestCase):
    def test_total(self):
        self.assertEqual(1 + 1, 3, (object(), tempfile.mkdtemp()))
def test_receipt(tmp_path):
    assert (tmp_path / "receipt").exists()
""",
    "package.json": "{}",
    "a.test.js": "test('adds', () => expect(1 + 1).toBe(3)); test('is quick', () => {});",
    "b.test.js": "test('reads', () => expect(require('fs').mkdtempSync(require('os').tmpdir() + '/cart-')).toBe(3));",
    "go.mod": "module cart\n",
    "cart_test.go": """\
package cart
import ("log"; "testing")
func TestTotal(t *testing.T) { log.Print("adding"); t.Errorf("got 2 in %s", t.TempDir()) }
func TestCrash(t *testing.T) { var prices map[int]int; prices[0] = 1 }
""",
}
GO_SETTINGS = "GOTOOLCHAIN=local CGO_ENABLED=0 GOPROXY=off GOCACHE=$PWD/.go-cache"
# How each is run, and what it says of these tests.
RUNNERS = {
    "unittest": (lambda: f"{sys.executable} -m unittest", "FAILED (failures=1)"),
    "pytest": (lambda: f"{sys.executable} -m pytest --disable-plugin-autoload", "2 failed"),
    "more than the agent shows": (lambda: f"seq 20000; {sys.executable} -m unittest", "123"),
    "jest": (lambda: f"node {toolchains.jest()} --verbose", "2 failed, 1 passed"),
    "go": (lambda: f"{GO_SETTINGS} {programs.fetch('go-nocgo=1.26') / 'go'} test ./...", "--- FAIL"),
}
ON_EVERY_CHANGE = {("ClaudeCode", "pytest"), ("Codex", "unittest"), ("GeminiCLI", "unittest")}

each_agent = pytest.mark.parametrize("agent", AGENTS, ids=str)


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def spec(agent, limits=None, **budget):
    providers = [model_provider(agent.api)]
    return {"agent": {"preset": agent.name, **(limits or {})}, "modelProviders": providers, "budget": budget}


def turns(agent, *lines):
    return [Turn(uses=[agent.shell(line)]) for line in lines]


def git(folder, *arguments):
    env = {"PATH": "/usr/bin:/bin", "HOME": str(folder)}
    return subprocess.check_output(["git", "-C", folder, *arguments], env=env, text=True).strip()


def make_repository(run):
    git(run.folder, "init", "--quiet", "--bare", "remote")
    git(run.project, "init", "--quiet")
    git(run.project, "config", "user.name", "Agent")
    git(run.project, "config", "user.email", "agent@example.com")
    git(run.project, "remote", "add", "origin", run.folder / "remote")
    git(run.project, "commit", "--quiet", "--allow-empty", "--message", "Start")


def endings(run):
    return [line.get("reason", line["outcome"]) for line in run.ledger(event="call.ended", server="@agent")]


@each_agent
async def test_entries_refuse_count_and_time_the_commands_that_they_name(agent, run):
    make_repository(run)
    tools = [
        {"name": "Bash(git push:*)", "maxCalls": 0},
        {"name": "Bash(touch *)", "maxCalls": 1},
        {"name": "Bash(tail -f *)", "timeout": "1s"},
    ]
    lines = ["touch 1 && git -C . push origin HEAD", "touch 2; echo git push", "touch 3", "tail -f /dev/null"]
    provider = ScriptedProvider({PROMPT: turns(agent, *lines)})

    await run.to_its_end(agent.command, provider, spec(agent, {"tools": tools}))

    assert run.exit_code == 0, run.stderr
    assert endings(run) == ["MaxCallsReached", "Completed", "MaxCallsReached", "TotalTimeout"]
    assert git(run.folder / "remote", "branch") == ""
    assert [path.name for path in run.project.glob("[0-9]")] == ["2"]
    assert "the maxCalls of Bash(git push:*) is 0" in provider.results[0]


@each_agent
async def test_with_an_examples_settings_the_work_is_committed_in_the_wrap_up_and_the_run_is_no_success(agent, run):
    make_repository(run)
    (run.project / "work").write_text("half")
    example = yaml.safe_load((ROOT / "examples/coding-agents" / EXAMPLES[agent.name]).read_text())["spec"]
    command = example["template"]["spec"]["containers"][0]["command"]
    commit = "git add -A && git commit -m 'Half done'" if agent is GEMINI_CLI else COMMIT
    script = [*turns(agent, "sleep 600", "git add -A && make", commit), Turn("It is half done.")]
    provider = ScriptedProvider({"Fix the failing tests": script})

    await run.to_its_end(command, provider, spec(agent, example["agent"], timeout="10m", wrapUp="9m54s"))

    assert endings(run) == ["WrapUp", "WrapUp", "Completed"], provider.results
    assert "Bash(git commit *)" in provider.results[1]
    assert git(run.project, "log", "-1", "--format=%s") == "Half done"
    assert run.exit_code == 124
    assert has(run.status, phase="Stopped", reason="WrappedUp", exitCode=0)
    assert run.status["output"].strip() == "It is half done."


@pytest.mark.parametrize(
    ("agent", "runner"),
    [
        pytest.param(agent, runner, marks=() if (agent.name, runner) in ON_EVERY_CHANGE else pytest.mark.long)
        for agent, runner in itertools.product(AGENTS, RUNNERS)
    ],
    ids=str,
)
async def test_an_agent_that_runs_the_same_failing_tests_again_and_again_is_stopped(agent, runner, run):
    for name, text in FAILING_TESTS.items():
        (run.project / name).write_text(text)
    command, verdict = RUNNERS[runner]
    line = await asyncio.to_thread(command)
    if runner == "go":
        # Its first build may take longer than the 30 s that Codex waits for a command.
        home = {"HOME": str(run.folder)}
        await asyncio.to_thread(subprocess.run, line, shell=True, cwd=run.project, env=home, capture_output=True)
    provider = ScriptedProvider({PROMPT: turns(agent, *[line] * 12)})

    await run.to_its_end(agent.command, provider, spec(agent, maxRepeats=2))

    assert verdict in provider.results[1]
    assert has(run.status, phase="Stopped", reason="Looping"), provider.results
    # A runner's first output may differ, as when it fills a cache.
    assert endings(run)[-2:] == ["Looping"] * 2 and len(endings(run)) <= 6, provider.results


@each_agent
async def test_an_agent_is_left_alone_while_it_waits_for_its_own_build_and_no_longer(agent, run):
    build = "until test -e enough; do sleep 0.1; done; touch built"
    start = {
        "ClaudeCode": Use("Bash", {"command": build, "run_in_background": True}),
        "Codex": Use("exec", f"await tools.exec_command({{cmd: '{build}', yield_time_ms: 250}})", "functions"),
        "GeminiCLI": Use("run_shell_command", {"command": build, "is_background": True}),
    }[agent.name]
    poll = "sleep 0.1; test -e built"
    finish = "touch enough; until test -e built; do sleep 0.1; done; sleep 1"
    provider = ScriptedProvider({PROMPT: [Turn(uses=[start]), *turns(agent, *[poll] * 6, finish, *[poll] * 4)]})

    await run.to_its_end(agent.command, provider, spec(agent, maxRepeats=1))

    ended = sorted(run.ledger(event="call.ended", server="@agent"), key=lambda line: line["call"])
    assert [line.get("admitted", True) for line in ended] == [True] * 10 + [False]
    assert has(run.status, reason="Looping")
