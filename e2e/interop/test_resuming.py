"""The real coding agents, ended halfway and resumed, judged by the provider's own record."""

import json
import shlex
import shutil
import signal
from decimal import Decimal

import pytest

from e2e.interop.coding_agents import CLAUDE_CODE, CODEX, GEMINI_CLI, PATIENCE, PROMPT, Run, model_provider
from tests.support.provider import KEY, Price, ScriptedProvider, Turn
from tests.support.provider.seen import argument_pieces
from tests.support.waiting import until

AGENTS = pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX, GEMINI_CLI], ids=str)
PRICES = {"*": Price(1, 1, 1, 1)}
RATES = ("input", "output", "cacheRead", "cacheWrite")
OWN_PRICES = [{"model": "*", **{f"{rate}USDPerMillionTokens": 1 for rate in RATES}}]
HANGS = "echo second >> log; touch hanging; sleep 600"


def spec_for(agent):
    return {
        "agent": {"preset": agent.name},
        "modelProviders": [model_provider(agent.api, prices=OWN_PRICES, maxOutputTokens=1000)],
        "budget": {"costUSD": 5, "gracePeriod": "5s"},
    }


def task(agent):
    return [
        Turn("Step one.", [agent.shell("echo first >> log; echo one-is-$((6 * 7))")]),
        Turn("Step two.", [agent.shell(HANGS)]),
        Turn("Step three.", [agent.shell("echo third >> log")]),
        Turn("All done."),
    ]


def turns_of(provider):
    return [seen for seen in provider.requests if seen.conversation]


def suggested(status):
    """The arguments of the command in a status's message, after `curfew resume`."""
    return shlex.split(status["message"].partition("curfew resume ")[2])


async def stopped_halfway(run, command, provider, spec):
    async with run.started(command, provider, spec):
        await until((run.project / "hanging").exists, timeout=PATIENCE)
        run.sealed.process.send_signal(signal.SIGINT)
    return run.status


async def lower_once_it_hangs(run, timeout=600, dollars=5):
    """An agent may take any time to start, and any prompt. So a limit is lowered to end it in the middle of a call."""
    await until((run.project / "hanging").exists, timeout=PATIENCE)
    [gateway] = run.home.glob(".local/state/curfew/live/*/gateway")
    limits = {"generation": 2, "timeout": timeout, "ceilings": {"costUSD": dollars}}
    (gateway / "orders").write_text(f"curfew.dev/budget={json.dumps(json.dumps({'limits': limits}))}\n")


def assert_it_went_on(run, provider, earlier):
    assert run.exit_code == 0 and "All done." in run.stdout, run.stderr[-3000:]
    assert (run.project / "log").read_text() == "first\nsecond\nthird\n"
    # One request for each turn: a task that began afresh would have none of the earlier ones in it.
    _, _, resumed, _ = turns_of(provider)
    for said in PROMPT, "Step one.", "one-is-42", "Step two.", f"ended ({earlier['reason']})":
        assert said.encode() in resumed.raw, said
    assert resumed.raw.count(PROMPT.encode()) == turns_of(provider)[1].raw.count(PROMPT.encode())
    chain = run.status["chain"]
    assert (chain["first"], chain["runs"], "warnings" in run.status) == (earlier["chain"]["first"], 2, False)
    assert (Decimal(str(chain["usage"]["costUSD"])), chain["usage"]["tokens"]) == (provider.cost_usd, provider.tokens)


@AGENTS
async def test_after_a_stop(agent, tmp_path):
    run, provider = Run(tmp_path), ScriptedProvider({PROMPT: task(agent)}, PRICES)
    earlier = await stopped_halfway(run, agent.command, provider, spec_for(agent))

    await run.resume(provider, *suggested(earlier), "--input", "-n is fine, carry on")

    assert_it_went_on(run, provider, earlier)
    assert b"-n is fine, carry on" in turns_of(provider)[2].raw
    assert b"may have taken effect" in turns_of(provider)[2].raw
    assert run.status["budget"]["costUSD"] == pytest.approx(5 - earlier["usage"]["costUSD"])


@AGENTS
async def test_after_the_deadline(agent, tmp_path):
    run, provider = Run(tmp_path), ScriptedProvider({PROMPT: task(agent)}, PRICES)
    async with run.started(agent.command, provider, spec_for(agent)):
        await lower_once_it_hangs(run, timeout=0.001)
    earlier = run.status
    assert (earlier["reason"], earlier["unresolvedCalls"][0]["outcome"]) == ("DeadlineExceeded", "TimedOut")

    await run.resume(provider, "test", "--timeout", "10m")

    assert_it_went_on(run, provider, earlier)


@AGENTS
async def test_after_its_dollars_ran_out_and_from_inside_a_script(agent, tmp_path):
    run, provider = Run(tmp_path), ScriptedProvider({PROMPT: task(agent)}, PRICES)
    command = ["bash", "-c", f"{agent.command[0]} --version && exec {shlex.join(agent.command)}"]
    async with run.started(command, provider, spec_for(agent)):
        await lower_once_it_hangs(run, dollars=0.001)
    earlier = run.status
    assert (earlier["reason"], earlier["unresolvedCalls"][0]["outcome"]) == ("CostExhausted", "Cancelled")

    await run.resume(provider, "test")
    assert (run.exit_code, "has spent its costUSD" in run.stderr) == (125, True)
    await run.resume(provider, *suggested(earlier))

    assert_it_went_on(run, provider, earlier)


@AGENTS
async def test_after_a_model_call_did_not_fit_and_with_nothing_left_of_its_home(agent, tmp_path):
    """As in a pod, where only the conversations are on the volume."""
    first, second, *rest = task(agent)
    quick = agent.shell(f"echo second >> log # {second.text}")

    def spends_the_rest(seen):
        return Turn(uses=[quick], output=seen.cap - sum(tokens for _, tokens in argument_pieces(quick.text)), word=".")

    run, spec = Run(tmp_path, {"CURFEW_CONVERSATIONS": str(tmp_path / "kept")}), spec_for(agent)
    provider = ScriptedProvider({PROMPT: [first, spends_the_rest, *rest]}, {"*": Price(0, 20_000, 0, 0)})
    spec["modelProviders"][0]["prices"] = [
        {"model": "*", "inputUSDPerMillionTokens": 0, "outputUSDPerMillionTokens": 20_000}
    ]
    (tmp_path / "kept").mkdir()
    shutil.copytree(run.home, tmp_path / "new-home")
    await run.to_its_end(agent.command, provider, spec)
    earlier = run.status
    assert earlier["reason"] == "CostExhausted", run.stderr
    (run.home / ".local").rename(tmp_path / "new-home/.local")
    shutil.rmtree(run.home)
    (tmp_path / "new-home").rename(run.home)

    await run.resume(provider, *suggested(earlier))

    assert_it_went_on(run, provider, earlier)


@AGENTS
async def test_a_conversation_that_is_gone_is_not_begun_afresh(agent, tmp_path):
    run, provider = Run(tmp_path), ScriptedProvider({PROMPT: task(agent)}, PRICES)
    await stopped_halfway(run, agent.command, provider, spec_for(agent))
    for kept in (".claude/projects", ".codex/sessions", ".gemini/tmp"):
        if (run.home / kept).exists():
            (run.home / kept).rename(tmp_path / kept.replace("/", "-"))

    await run.resume(provider, "test")

    assert run.status["phase"] == "Failed" and len(turns_of(provider)) == 2, run.stderr
    assert (run.project / "log").read_text() == "first\nsecond\n"


async def test_a_script_that_hides_the_agent_from_curfew_is_stopped_before_it_pays_again(tmp_path):
    run, provider = Run(tmp_path), ScriptedProvider({PROMPT: task(CLAUDE_CODE)}, PRICES)
    by_its_path = shlex.join([str(tmp_path / "bin/claude"), *CLAUDE_CODE.command[1:]])
    await stopped_halfway(run, ["bash", "-c", f"exec {by_its_path}"], provider, spec_for(CLAUDE_CODE))

    await run.resume(provider, "test")

    assert (run.status["reason"], len(turns_of(provider))) == ("Rejected", 2)
    assert "began a new conversation" in run.status["message"]


async def test_one_line_is_resumed_with_its_own_key_after_a_look_at_its_files(tmp_path):
    provider = ScriptedProvider({PROMPT: task(CLAUDE_CODE)}, PRICES)
    run = Run(tmp_path)
    own = {"ANTHROPIC_BASE_URL": model_provider("Anthropic")["url"], "ANTHROPIC_API_KEY": KEY}
    (run.home / ".claude").mkdir()
    (run.home / ".claude/settings.json").write_text(json.dumps({"env": own}))
    earlier = await stopped_halfway(run, CLAUDE_CODE.command, provider, None)

    await run.resume(provider, *suggested(earlier), "--", "cat", "log")
    assert (run.exit_code, run.stdout, "warnings" in run.status) == (0, "first\nsecond\n", False)
    await run.resume(provider, json.loads(await run.curfew("list", "-o", "json"))[-1]["metadata"]["name"])

    assert run.exit_code == 0 and (run.project / "log").read_text() == "first\nsecond\nthird\n", run.stderr
    assert b"ended (StopRequested)" in turns_of(provider)[2].raw and len(turns_of(provider)) == 4
    assert (run.status["chain"]["runs"], run.status["chain"]["usage"]["tokens"]) == (3, provider.tokens)
