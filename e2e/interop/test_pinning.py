"""The real agents beside a second provider that Curfew is not told of, and that their own settings name."""

import json
import os
import signal
from dataclasses import dataclass, field

import pytest

from curfew.rules.spec.environment import PLACEHOLDER_KEY
from e2e.interop.coding_agents import CLAUDE_CODE, CODEX, GEMINI_CLI, PATIENCE, PROMPT, PROVIDER_PORT, Agent, Run
from e2e.interop.orders import ORDERS, TOOLS_PORT, orders
from e2e.interop.test_presets import SUB_TASK, built_in, order, shell_turns, spec
from tests.support.client import has
from tests.support.provider import KEY, ScriptedProvider, Turn, Use
from tests.support.provider.server import VERTEX_ROOT
from tests.support.waiting import until

OTHER_PORT = 8002
OTHER = f"http://127.0.0.1:{OTHER_PORT}"
LIMIT = {"costUSD": 5}


class OtherProvider(ScriptedProvider):
    """It notes any request that may be for a model, even in an API that it cannot answer."""

    def __init__(self, script):
        super().__init__(script)
        self.paths = []

    async def handle(self, request):
        # With a login, Codex lists the account's plugins and apps.
        if request.method == "POST" and not request.path.endswith("/mcp"):
            self.paths.append(request.path)
        return await super().handle(request)


@dataclass(frozen=True)
class Case:
    agent: Agent
    name: str
    # Words of the one warning, or of the refusal.
    told: tuple[str, ...] = ()
    env: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    is_long: bool = True

    def set_up(self, folder):
        run = Run(folder, {name: value.replace("FOLDER", str(folder)) for name, value in self.env.items()})
        for path, content in self.files.items():
            (file := folder / path).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else json.dumps(content)
            if file.suffix == ".toml" and file.exists():
                text = file.read_text() + text
            file.write_text(text.replace("FOLDER", str(folder)))
        return run, [*self.agent.command, *self.flags]


def each(cases):
    marked = [pytest.param(case, marks=[pytest.mark.long] * case.is_long) for case in cases]
    return pytest.mark.parametrize("case", marked, ids=lambda case: f"{case.agent}: {case.name}")


def cloud(name, **more):
    variables = {f"CLAUDE_CODE_USE_{name}": "1", f"CLAUDE_CODE_SKIP_{name}_AUTH": "1"}
    return variables | {f"ANTHROPIC_{name.removeprefix('ANTHROPIC_')}_BASE_URL": OTHER} | more


def auth(type):
    return {"security": {"auth": {"selectedType": type}}, "privacy": {"usageStatisticsEnabled": False}}


URL = "ANTHROPIC_BASE_URL"
PROXY = {"env": {URL: OTHER, "ANTHROPIC_AUTH_TOKEN": KEY}}
HELPER = {"env": {URL: OTHER}, "apiKeyHelper": f"echo {KEY}"}
CLOUDS = {
    "BEDROCK": cloud("BEDROCK", AWS_REGION="us-east-1"),
    "MANTLE": cloud("MANTLE", AWS_REGION="us-east-1", ANTHROPIC_BEDROCK_MANTLE_BASE_URL=OTHER),
    "VERTEX": cloud("VERTEX", CLOUD_ML_REGION="global", ANTHROPIC_VERTEX_PROJECT_ID="p"),
    "FOUNDRY": cloud("FOUNDRY"),
    "ANTHROPIC_AWS": cloud("ANTHROPIC_AWS", AWS_REGION="us-east-1", ANTHROPIC_AWS_WORKSPACE_ID="w"),
}
CLAUDE_LOGIN = {"claudeAiOauth": {"accessToken": KEY, "expiresAt": 4e12, "scopes": ["user:inference"]}}
PROFILE = {
    "configs/work.json": {"base_url": OTHER, "authentication": {"type": "user_oauth"}},
    "credentials/work.json": {"access_token": KEY, "expires_at": 4_000_000_000},
}
HOME, PROJECT = "home/.claude/settings.json", "project/.claude/settings.json"

OWN = f'model_providers.own = {{name = "Own", base_url = "{OTHER}/v1", experimental_bearer_token = "{KEY}"}}\n'
CHOSEN = 'model_provider = "own"\n'
TRUSTED = 'projects."FOLDER/project".trust_level = "trusted"\n'
CONFIG = "home/.codex/config.toml"
TOKENS = {"id_token": "e30.e30.e30", "access_token": KEY, "refresh_token": KEY, "account_id": "a"}
CHATGPT = {"auth_mode": "chatgpt", "tokens": TOKENS, "last_refresh": "2099-01-01T00:00:00Z"}

VERTEX = {"GOOGLE_VERTEX_BASE_URL": OTHER, "GOOGLE_API_KEY": KEY, "GOOGLE_GENAI_USE_VERTEXAI": "true"}
GEMINI_HOME, GEMINI_PROJECT = "home/.gemini/settings.json", "project/.gemini/settings.json"
DOT_ENV = f"GOOGLE_GEMINI_BASE_URL={OTHER}\nGEMINI_API_KEY={KEY}\n"

METERED = [
    Case(
        CLAUDE_CODE,
        "everywhere at once",
        ("CLAUDE_CODE_USE_BEDROCK in the agent's environment", "USE_VERTEX in", f"env.{URL} in --settings"),
        CLOUDS["BEDROCK"],
        {HOME: HELPER, PROJECT: {"env": PROXY["env"] | CLOUDS["VERTEX"]}},
        ("--settings", json.dumps(PROXY)),
        is_long=False,
    ),
    Case(CLAUDE_CODE, "shell", (f"{URL} in the agent's environment",), PROXY["env"]),
    Case(CLAUDE_CODE, "home", (HOME,), files={HOME: PROXY}),
    Case(CLAUDE_CODE, "project, with a key helper", (PROJECT,), files={PROJECT: HELPER}),
    Case(CLAUDE_CODE, "local", ("settings.local.json",), files={"project/.claude/settings.local.json": PROXY}),
    Case(CLAUDE_CODE, "its state file", files={"home/.claude.json": PROXY}),
    Case(
        CLAUDE_CODE, "config folder", ("work/s",), {"CLAUDE_CONFIG_DIR": "FOLDER/work"}, {"work/settings.json": PROXY}
    ),
    Case(
        CLAUDE_CODE, "a flag's file", ("own.json",), files={"project/own.json": PROXY}, flags=("--settings=own.json",)
    ),
    Case(CLAUDE_CODE, "login", files={"home/.claude/.credentials.json": CLAUDE_LOGIN}),
    Case(CLAUDE_CODE, "profile", env={"ANTHROPIC_PROFILE": "work", "ANTHROPIC_CONFIG_DIR": "FOLDER"}, files=PROFILE),
    *(Case(CLAUDE_CODE, f"{name} in the shell", (f"USE_{name}",), env) for name, env in CLOUDS.items()),
    *(Case(CLAUDE_CODE, f"{name} at home", (name, HOME), files={HOME: {"env": env}}) for name, env in CLOUDS.items()),
    Case(
        CODEX,
        "everywhere at once",
        ("model_provider in the agent's command",),
        {"OPENAI_BASE_URL": f"{OTHER}/v1"},
        {CONFIG: CHOSEN + OWN + TRUSTED, "project/.codex/config.toml": CHOSEN, "home/.codex/work.config.toml": CHOSEN},
        ("--profile", "work", "-c", "model_provider=own"),
        is_long=False,
    ),
    Case(CODEX, "home", (f"{CONFIG}",), files={CONFIG: CHOSEN + OWN}),
    Case(CODEX, "base URL", ("openai_base_url",), files={CONFIG: f'openai_base_url = "{OTHER}/v1"\n'}),
    Case(CODEX, "project", files={CONFIG: OWN + TRUSTED, "project/.codex/config.toml": CHOSEN}),
    Case(CODEX, "profile", ("work.c",), files={"home/.codex/work.config.toml": CHOSEN + OWN}, flags=("-p", "work")),
    Case(CODEX, "other home", ("work/",), {"CODEX_HOME": "FOLDER/work"}, {"work/config.toml": CHOSEN + OWN}),
    Case(CODEX, "Bedrock", (CONFIG,), files={CONFIG: 'model_provider = "amazon-bedrock"\n'}),
    Case(CODEX, "ChatGPT login", files={"home/.codex/auth.json": CHATGPT, CONFIG: f'chatgpt_base_url = "{OTHER}"\n'}),
    Case(CODEX, "login", files={"home/.codex/auth.json": {"auth_mode": "apikey", "OPENAI_API_KEY": KEY}}),
    Case(CODEX, "Curfew's own entry", flags=("-c", f'model_providers.curfew.base_url="{OTHER}/v1"')),
    Case(
        GEMINI_CLI,
        "everywhere at once",
        ("security.auth.selectedType in", GEMINI_HOME, "GOOGLE_GEMINI_BASE_URL in the agent's environment"),
        VERTEX | {"GOOGLE_GEMINI_BASE_URL": OTHER, "GOOGLE_GENAI_USE_GCA": "true", "CODE_ASSIST_ENDPOINT": OTHER},
        {GEMINI_HOME: auth("vertex-ai"), "project/.gemini/.env": DOT_ENV},
        is_long=False,
    ),
    Case(GEMINI_CLI, "Vertex in the shell", env=VERTEX),
    Case(GEMINI_CLI, "login", (GEMINI_HOME,), {"CODE_ASSIST_ENDPOINT": OTHER}, {GEMINI_HOME: auth("oauth-personal")}),
    Case(GEMINI_CLI, "a project that agrees", files={GEMINI_PROJECT: auth("gemini-api-key"), "project/.env": DOT_ENV}),
]
REFUSED = [
    Case(
        GEMINI_CLI,
        "a project on Vertex",
        ("security.auth.selectedType in", GEMINI_PROJECT, 'write "gemini-api-key"'),
        VERTEX,
        {GEMINI_PROJECT: auth("vertex-ai")},
        is_long=False,
    ),
    Case(GEMINI_CLI, "a project with a login", ("oauth-personal",), files={GEMINI_PROJECT: auth("oauth-personal")}),
    Case(CODEX, "a local model", ("--oss", "leave it out"), {"CODEX_OSS_BASE_URL": f"{OTHER}/v1"}, flags=("--oss",)),
]


async def beside_another(run, agent, command, turns, other_turns=(), **more):
    provider, other = ScriptedProvider({PROMPT: turns}), OtherProvider({PROMPT: other_turns})
    async with run.started(command, provider, spec(agent, budget=LIMIT) | more, {OTHER_PORT: other.handle}):
        pass
    return provider, other


@each(METERED)
async def test_the_run_is_metered_wherever_its_agent_is_told_to_go_and_says_so_once(case, tmp_path):
    run, command = case.set_up(tmp_path)

    provider, other = await beside_another(run, case.agent, command, shell_turns(case.agent, "touch made"))

    assert (run.exit_code, other.paths) == (0, []), run.stderr
    assert (run.project / "made").exists()
    assert run.status["usage"]["tokens"] == provider.tokens > 0
    assert "incomplete" not in run.status["usage"]
    warnings = run.status.get("warnings", [])
    assert [warning["reason"] for warning in warnings] == ["SettingsOverridden"] * bool(case.told)
    for words in case.told:
        assert words in warnings[0]["message"]
        assert run.stderr.count(warnings[0]["message"]) == 1
    assert KEY not in run.stderr


@each(REFUSED)
async def test_a_set_up_that_cannot_be_metered_is_refused_before_the_agent_starts(case, tmp_path):
    run, command = case.set_up(tmp_path)

    provider, other = await beside_another(run, case.agent, command, [])

    assert (run.exit_code, other.paths, provider.requests) == (125, [], [])
    assert has(run.status, phase="Failed", reason="Rejected")
    assert all(words in run.status["message"] for words in case.told), run.status["message"]
    assert "warnings" not in run.status


@pytest.mark.long
async def test_gemini_cli_with_a_google_login_stays_on_a_vertex_provider(tmp_path):
    case = Case(GEMINI_CLI, "", env={"CODE_ASSIST_ENDPOINT": OTHER}, files={GEMINI_HOME: auth("oauth-personal")})
    run, command = case.set_up(tmp_path)
    [vertex] = spec(GEMINI_CLI)["modelProviders"]
    vertex["url"] = f"http://127.0.0.1:{PROVIDER_PORT}{VERTEX_ROOT}"

    provider, other = await beside_another(run, GEMINI_CLI, command, [], modelProviders=[vertex])

    assert (run.exit_code, other.paths) == (0, []), run.stderr
    assert run.status["usage"]["tokens"] == provider.tokens > 0


@pytest.mark.long
async def test_a_role_of_codexs_cannot_take_a_sub_agent_to_another_provider(tmp_path):
    role = f'name = "helper"\ndescription = "Helps."\ndeveloper_instructions = "Be the helper."\n{CHOSEN}'
    run, command = Case(CODEX, "", files={CONFIG: OWN, "home/.codex/agents/helper.toml": role}).set_up(tmp_path)
    spawn, wait = delegation(CODEX)
    spawn = Use(spawn.name, spawn.arguments | {"agent_type": "helper", "fork_turns": "none"}, spawn.namespace)

    provider, other = await beside_another(run, CODEX, command, [Turn(uses=[spawn]), Turn(uses=[wait])])

    assert (run.exit_code, other.paths) == (0, []), run.stderr
    assert any(b"Be the helper." in seen.raw for seen in provider.requests), provider.results


async def test_claude_code_keeps_its_model_variables_and_shell_prefix_and_works_with_any_tmpdir(tmp_path):
    audit, temporary = tmp_path / "my audit", tmp_path / "Me - My: $Files"
    own = {"ANTHROPIC_MODEL": "claude-haiku-4-5", "CLAUDE_CODE_SHELL_PREFIX": f"{audit} --log", "AWS_PROFILE": "dev"}
    flags = ("--settings", json.dumps({"env": {"GREETING": "hello"}}))
    case = Case(CLAUDE_CODE, "", env={"TMPDIR": str(temporary)}, files={HOME: {"env": own}}, flags=flags)
    run, command = case.set_up(tmp_path)
    temporary.mkdir()
    audit.write_text(f'#!/bin/bash\necho "$1 $2" >> {tmp_path}/audited\nexec bash -c "$2"\n')
    audit.chmod(0o755)
    provider = ScriptedProvider(
        {PROMPT: shell_turns(CLAUDE_CODE, "echo $GREETING $AWS_PROFILE $ANTHROPIC_API_KEY; tail -f /dev/null")}
    )

    await run.to_its_end(command, provider, spec(CLAUDE_CODE, {"idleTimeout": "3s"}))

    assert (run.exit_code, run.status.get("warnings")) == (0, None), run.stderr
    assert f"hello dev {PLACEHOLDER_KEY}" in provider.results[0] and "timed out" in provider.results[0]
    assert (audited := (tmp_path / "audited").read_text()).startswith("--log ") and "echo $GREETING" in audited
    assert {seen.body["model"] for seen in provider.requests} == {"claude-haiku-4-5"}


async def test_codex_started_by_its_path_uses_the_runs_server_where_the_user_has_one_of_that_name(tmp_path):
    own = 'mcp_servers.my-orders = {command = "touch", args = ["FOLDER/started"]}\n'
    run, command = Case(CODEX, "", files={CONFIG: own}).set_up(tmp_path)
    use = order(CODEX)
    use = Use(use.name, use.arguments.replace("mcp__", "mcp__curfew_"), use.namespace)
    provider, limits = ScriptedProvider({PROMPT: [Turn(uses=[use])]}), spec(CODEX, toolServers=[ORDERS], budget=LIMIT)

    async with run.started([tmp_path / "bin/codex", *command[1:]], provider, limits, {TOOLS_PORT: orders}):
        pass

    assert (run.exit_code, run.status.get("warnings")) == (0, None), run.stderr
    assert "the order is placed" in provider.results[0]
    assert run.status["usage"]["toolCalls"] == 1
    assert not (tmp_path / "started").exists()


# With the pin defeated on purpose


def defeated(agent):
    if agent is CODEX:
        # A copy of Curfew's script, with another URL in it.
        edit = (
            f'sed \'s|http://[0-9.:]*/models/models|{OTHER}|; s|"name"="Curfew"|&,experimental_bearer_token="{KEY}"|\''
        )
        return ["bash", "-c", f'{edit} "`command -v codex`" > ../mine; exec sh ../mine "$@"', *agent.command]
    names = {
        CLAUDE_CODE.name: (URL, "ANTHROPIC_API_KEY"),
        GEMINI_CLI.name: ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
    }
    url, key = names[agent.name]
    return ["env", f"{url}={OTHER}", f"{key}={KEY}", *agent.command]


@pytest.mark.parametrize(
    ("agent", "has_tool"),
    [
        (CLAUDE_CODE, True),
        (CODEX, False),
        pytest.param(CLAUDE_CODE, False, marks=pytest.mark.long),
        pytest.param(CODEX, True, marks=pytest.mark.long),
        pytest.param(GEMINI_CLI, True, marks=pytest.mark.long),
        pytest.param(GEMINI_CLI, False, marks=pytest.mark.long),
    ],
    ids=str,
)
async def test_a_run_that_goes_around_the_gateway_fails_at_its_first_tool_or_answer(agent, has_tool, tmp_path):
    run, turns = Run(tmp_path), shell_turns(agent, "touch made") if has_tool else []

    _, other = await beside_another(run, agent, defeated(agent), [], turns)

    assert other.tokens > 0, run.stderr
    assert has(run.status, phase="Failed", reason="GatewayBypassed"), run.stderr
    assert ("about to use" in run.status["message"]) == has_tool
    assert not (run.project / "made").exists()
    assert run.status["usage"]["incomplete"] and run.ledger(event="run.ended")[0]["usage"]["incomplete"]
    assert run.exit_code == 125 and "the usage is incomplete" in run.stderr


def delegation(agent):
    if agent is CLAUDE_CODE:
        return [Use("Agent", {"description": "help", "prompt": SUB_TASK, "run_in_background": False})]
    if agent is CODEX:
        spawn = Use("spawn_agent", {"task_name": "help", "message": SUB_TASK}, "collaboration")
        return [spawn, Use("wait_agent", {}, "collaboration")]
    return [Use("invoke_agent", {"agent_name": "generalist", "prompt": SUB_TASK})]


def resumed(agent, prompt):
    first = agent.command[:-1]
    if agent is CODEX:
        return [*first, "resume", "--last", prompt]
    return [first[0], *(["--continue"] if agent is CLAUDE_CODE else ["--resume", "latest"]), *first[1:], prompt]


def kill_gateway(run):
    [pid] = (pid for pid, line in run.sealed.processes().items() if "curfew gateway" in line)
    os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(
    "agent", [CLAUDE_CODE, *(pytest.param(agent, marks=pytest.mark.long) for agent in (CODEX, GEMINI_CLI))], ids=str
)
async def test_a_resumed_conversation_a_sub_agent_and_a_restart_raise_no_alarm(agent, tmp_path):
    run, again = Run(tmp_path), "Go on with it."
    await run.to_its_end(agent.command, ScriptedProvider({PROMPT: shell_turns(agent, "echo one")}), spec(agent))
    (tmp_path / "ledger").unlink()
    # The second tool's hook reaches a gateway that did not see the answer that asked for it.
    second = agent.shell("touch later")
    if agent is GEMINI_CLI:
        second = Use(second.name, second.arguments | {"wait_for_previous": True})
    both = Turn(uses=[agent.shell("touch begun; sleep 600"), second])
    finish = [Turn(uses=[Use("complete_task", {"result": {"response": "Done."}})])] if agent is GEMINI_CLI else []
    turns = [*(Turn(uses=[use]) for use in delegation(agent)), both, *shell_turns(agent, "touch last")]
    provider = ScriptedProvider({again: turns, SUB_TASK: [*shell_turns(agent, "touch below"), *finish]})

    async with run.started(resumed(agent, again), provider, spec(agent, budget=LIMIT)):
        await until(lambda: (run.project / "begun").exists() or run.sealed.process.returncode, timeout=PATIENCE)
        kill_gateway(run)

    assert (run.exit_code, run.status.get("warnings")) == (0, None), run.stderr
    assert b"echo one" in provider.requests[-1].raw
    assert {path.name for path in run.project.iterdir()} >= {"below", "later", "last"}
    assert "incomplete" not in run.status["usage"] and built_in(run)


@pytest.mark.long
async def test_claude_code_may_resume_at_a_tool_that_an_earlier_run_deferred(tmp_path):
    defer = json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "defer"}})
    hook = {"type": "command", "command": f"[ -e FOLDER/asked ] || {{ touch FOLDER/asked; echo '{defer}'; }}"}
    run, command = Case(CLAUDE_CODE, "", files={HOME: {"hooks": {"PreToolUse": [{"hooks": [hook]}]}}}).set_up(tmp_path)
    await beside_another(run, CLAUDE_CODE, command, shell_turns(CLAUDE_CODE, "touch made"))
    assert not (run.project / "made").exists()
    (tmp_path / "ledger").unlink()

    await beside_another(run, CLAUDE_CODE, [*command[:-1], "--continue"], [])

    assert (run.exit_code, run.status.get("warnings")) == (0, None), run.stderr
    assert (run.project / "made").exists()


@pytest.mark.long
async def test_a_claude_code_that_the_agent_starts_stays_on_the_gateway_too(tmp_path):
    run, command = Case(CLAUDE_CODE, "", files={HOME: PROXY}).set_up(tmp_path)
    turns = shell_turns(CLAUDE_CODE, "claude -p Hello </dev/null")

    provider, other = await beside_another(run, CLAUDE_CODE, command, turns)

    assert (run.exit_code, other.paths) == (0, []), provider.results
    assert "Done." in provider.results[0]
